"""The GitHub Action's check, run as it is written. Its other step installs typeddev, which needs the network."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
pytestmark = pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")


def act(inputs):
    values = {f"inputs.{name}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()}
    values["steps.install.outputs.python"] = sys.executable
    step = ACTION["runs"]["steps"][-1]
    variables = {name: values[expression.strip("${} ")] for name, expression in step["env"].items()}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(("source", "status"), [("fixed", 0), ("bug", 1), ("unreadable", 2)])
def test_only_a_check_that_could_finish_leaves_a_report(project, source, status):
    project.write("a.py", getattr(project, source, "def ("))
    done = act({"sarif-file": "reports/a b.sarif"})
    assert (done.returncode, ",file=a.py," in done.stdout) == (status, status > 0)
    if status == 2:
        assert not os.path.exists("reports/a b.sarif")
    else:
        assert len(json.loads(project.read("reports/a b.sarif"))["runs"][0]["results"]) == status


def test_inputs_stay_text(project):
    names = ["$(touch ran).py", "-x.py", "my models/a.py"]
    for name in (*names, "my models/old.py", "other.py"):
        project.write(name, project.bug)
    done = act({"paths": "$(touch ran).py\n-x.py\n\nmy models\n", "options": "--no-cache\n--exclude o*.py"})
    assert re.findall(r",file=([^,]*)", done.stdout) == names
    assert not os.path.exists("ran")
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])


def test_the_manual_names_each_input():
    assert [
        name for name in ACTION["inputs"] if f"| `{name}` |" not in (ROOT / "docs/integrations.md").read_text()
    ] == []
