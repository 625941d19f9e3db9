import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import _pytest.pytester
import pytest

ROOT = Path(__file__).resolve().parents[1]


def pytest_collection_modifyitems(items):
    """The files that use the oracle are the slowest. They go first, so that no worker is left alone with one."""
    slow = {item.path for item in items if "oracle" in getattr(item, "fixturenames", ())}
    items.sort(key=lambda item: item.path not in slow)


def _is_installed(name):
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "typeddev" or package in sys.stdlib_module_names or file.startswith(sys.prefix)


@pytest.fixture(autouse=True, scope="session")
def _pytester_keeps_libraries():
    """pytester forgets each module that a run imports, so a later test would get a second typeddev or torch."""
    snapshot = _pytest.pytester.SysModulesSnapshot
    with mock.patch.object(_pytest.pytester, "SysModulesSnapshot", lambda preserve: snapshot(_is_installed)):
        yield


@pytest.fixture(scope="session")
def oracle():
    """Run Python on PyTorch's CUDA build. Skips the test unless `conformance/oracle/setup` has been run."""
    home = Path(os.environ.get("ORACLE_HOME", Path.home() / ".cache/typeddev-oracle"))
    if not (home / "lib").is_dir() or not (home / f"site/torch/_C{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        pytest.skip("The oracle is not set up for this Python: run conformance/oracle/setup")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*args, values=False, cwd=None):
        command = [ROOT / "conformance/oracle/python", *(["--values"] if values else []), *args]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)

    return run
