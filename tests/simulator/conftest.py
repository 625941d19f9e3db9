import os
import subprocess
import sys
import textwrap

import pytest

import typeddev as td


@pytest.fixture
def gpus():
    with td.simulate(gpus=2):
        yield


@pytest.fixture
def python(tmp_path):
    """Run Python in a folder that holds `main.py`."""

    def run(*arguments, source=""):
        (tmp_path / "main.py").write_text(textwrap.dedent(source).lstrip())
        loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **loopback}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180)

    return run
