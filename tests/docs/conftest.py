import os
import shlex
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Run a command line of the manual with the tools of this environment."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MYPY", "PYTEST"))}
    environment["MYPY_CACHE_DIR"] = str(tmp_path_factory.mktemp("mypy"))  # so that torch is read less often

    def run(line):
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run
