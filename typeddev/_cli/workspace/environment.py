"""Find the installed packages of the Python environment that the checked code runs in. Nothing in it is run."""

from __future__ import annotations

import glob
import os
import site
import sys
from collections.abc import Sequence

from typeddev._cli.workspace.errors import CommandError


def installed_folders(roots: Sequence[str], python: str | None = None) -> list[str]:
    """From `python` if given, else the active environment, the first `.venv` in `roots`, or typeddev's own."""
    if python is not None:
        # An interpreter lies in the environment's bin/ or Scripts/, or at its top under conda on Windows.
        path = os.path.abspath(python)
        prefixes = [os.path.dirname(os.path.dirname(path)), os.path.dirname(path)] if os.path.isfile(path) else [path]
    else:
        own = [os.path.join(root, ".venv") for root in roots]
        prefixes = [os.environ.get("VIRTUAL_ENV", ""), *own, os.environ.get("CONDA_PREFIX", "")]
        if sys.prefix != sys.base_prefix and os.environ.get("CONDA_DEFAULT_ENV") == "base":
            prefixes.pop()  # conda's base is active in every shell, whatever the project uses
        if os.environ.get("PRE_COMMIT"):
            prefixes.append(prefixes.pop(0))  # pre-commit activates the hook's own, empty environment
    folders = next(filter(None, map(_site_packages, filter(None, prefixes))), None)
    if folders is None:
        if python is not None:
            raise CommandError(f'"{python}" is not a Python environment: name its folder or its interpreter')
        folders = list(filter(os.path.isdir, [*site.getsitepackages(), site.getusersitepackages()]))
    return list(dict.fromkeys([*folders, *(path for folder in folders for path in _editable(folder))]))


def _site_packages(prefix: str) -> list[str]:
    patterns = ("lib/python3*/site-packages", "lib/python3*/dist-packages", "Lib/site-packages")
    return [path for pattern in patterns for path in sorted(glob.glob(os.path.join(glob.escape(prefix), pattern)))]


def _editable(folder: str) -> list[str]:
    """The folders that .pth files add, as editable installs do."""
    found: list[str] = []
    for file in sorted(glob.glob(os.path.join(glob.escape(folder), "*.pth"))):
        try:
            with open(file, encoding="utf-8-sig", errors="replace") as stream:
                lines = [line.strip() for line in stream]
        except OSError:
            continue
        paths = (os.path.join(folder, line) for line in lines if line and not line.startswith(("#", "import ")))
        found.extend(map(os.path.normpath, filter(os.path.isdir, paths)))
    return found
