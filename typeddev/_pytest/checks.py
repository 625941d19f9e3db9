"""`pytest --typeddev-packages`."""

from __future__ import annotations

import sys

import pytest

import typeddev

_PACKAGES = pytest.StashKey[list[str]]()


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


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    """A misspelt name must not pass for a clean run."""
    if config.pluginmanager.has_plugin("dsession"):  # under xdist, only the workers import anything
        return
    for name in config.stash.get(_PACKAGES, []):
        if name not in sys.modules:
            message = f'--typeddev-packages: "{name}" was never imported, so nothing in it was checked'
            terminalreporter.write_line(message, yellow=True)
