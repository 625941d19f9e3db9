"""The code scanning workflow in docs/ci.md reaches its upload when there are findings."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

PAGE = Path(__file__).resolve().parents[2] / "docs/ci.md"


@pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")
@pytest.mark.parametrize(("source", "status"), [("fixed", 0), ("bug", 1), ("unreadable", 2)])
def test_only_a_check_that_could_not_finish_stops_the_job(project, source, status):
    (workflow,) = (text for text in re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL) if "sarif" in text)
    (script,) = (step["run"] for step in yaml.safe_load(workflow)["jobs"]["scan"]["steps"] if step.get("id"))
    project.write("a.py", getattr(project, source, "def ("))
    command = ["bash", "-e", "-c", f'typeddev() {{ "$0" -m typeddev "$@"; }}\n{script}', sys.executable]
    done = subprocess.run(command, env={**os.environ, "GITHUB_OUTPUT": "outputs"}, capture_output=True, check=False)
    assert (done.returncode != 0, b"Syntax error" in done.stdout) == (status == 2, status == 2)
    assert project.read("outputs") == f"status={status}\n"
    assert len(json.loads(project.read("typeddev.sarif"))["runs"][0]["results"]) == (status == 1)
