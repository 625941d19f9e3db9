"""These tests need no GPU: "meta" serves as the second device, and the oracle stands in where indices matter."""

import subprocess
import sys

import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("torchscript") and not hasattr(torch.jit, "script"):
        pytest.skip("This torch has no TorchScript")


@pytest.fixture(autouse=True)
def _checks_on(monkeypatch):
    monkeypatch.delenv("TYPEDDEV_CHECKS", raising=False)


@pytest.fixture
def python(tmp_path):
    """Run a program in a fresh interpreter, and return what it printed."""

    def run(source):
        done = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
