"""CI must not pass by skipping the tests that need the oracle."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="No oracle here")


@pytest.mark.parametrize("status", [0, 1])
def test_ci_ends_as_the_oracles_set_up_does(tmp_path, status):
    steps = ["scripts/demo", "scripts/test", "bin/ruff", "bin/lint-imports", "bin/mypy", "bin/python"]
    bodies = dict.fromkeys(steps, "exit 0") | {"conformance/oracle/setup": f"exit {status}", "scripts/environment": ""}
    for name, body in bodies.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    environment = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run([tmp_path / ".ci/run"], cwd=tmp_path, env=environment).returncode == status


def test_the_set_up_names_the_programs_that_it_lacks(tmp_path):
    environment = {"PATH": str(tmp_path), "ORACLE_HOME": str(tmp_path / "oracle")}
    command = [sys.executable, ROOT / "conformance/oracle/setup"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("The oracle needs gcc and nm")
    assert not (tmp_path / "oracle").exists()
