"""`pytest --typeddev-packages`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator

import pytest

import typeddev

_PACKAGES = pytest.StashKey[list[str]]()
_SAW_GPU = "typeddev_checks_saw_gpu"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("typeddev").addoption(
        "--typeddev-packages",
        metavar="A,B",
        help="check the device annotations of these packages while the tests run",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This early, because a conftest.py may import the packages.
    value = getattr(early_config.known_args_namespace, "typeddev_packages", None) or ""
    packages = [name.strip() for name in value.split(",") if name.strip()]
    if not packages:
        return
    try:
        hook = typeddev.install_import_hook(packages)
    except (ImportError, RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"--typeddev-packages: {error}") from None
    early_config.add_cleanup(hook.uninstall)
    early_config.stash[_PACKAGES] = packages


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and _are_checks_on():
        vars(report)[_SAW_GPU] = _may_have_seen_gpu()  # on the report, since that is what an xdist worker sends back
    return report


def _are_checks_on() -> bool:
    """Whether `td.checked` or the import hook is in use, and not switched off."""
    decorator = sys.modules.get("typeddev._runtime.checking.decorator")
    with contextlib.suppress(ValueError):  # each check reports a bad switch itself
        return decorator is not None and decorator.mode() != "off"
    return False


def _may_have_seen_gpu() -> bool:
    import torch

    memory = sys.modules.get("typeddev._simulator.core.memory")
    # A Mac does not tell whether its GPU has been used.
    is_real = any(vars(each).get("_initialized") for each in (torch.cuda, torch.xpu)) or torch._C._has_mps
    return bool(is_real or (memory and memory.ever_allocated()))


def _note_cpu_only(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    reports = [report for kind in ("passed", "failed") for report in terminalreporter.stats.get(kind, ())]
    saw_gpu = [getattr(report, _SAW_GPU) for report in reports if hasattr(report, _SAW_GPU)]
    if saw_gpu and not any(saw_gpu) and not config.getoption("as_gpu_user", None):
        packages = ",".join(config.stash.get(_PACKAGES, ["PACKAGE"]))
        message = f"typeddev: the runtime checks only ever saw the CPU. Add --as-gpu-user={packages} to try a GPU"
        terminalreporter.write_line(message, yellow=True)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    """Neither a misspelt name nor a run on the CPU alone must pass for a clean run."""
    _note_cpu_only(terminalreporter, config)
    if config.pluginmanager.has_plugin("dsession"):  # under xdist, only the workers import anything
        return
    for name in config.stash.get(_PACKAGES, []):
        if name not in sys.modules:
            message = f'--typeddev-packages: "{name}" was never imported, so nothing in it was checked'
            terminalreporter.write_line(message, yellow=True)
