"""The options of `pytest --as-gpu-user`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pytest

_FORMATS = ("text", "concise", "json", "github", "sarif")
_NOT_LIBRARIES = ("torch", "typeddev", "pytest")


def add_to(group: pytest.OptionGroup) -> None:
    add = group.addoption
    add(
        "--as-gpu-user",
        metavar="PACKAGE[,PACKAGE]",
        help="put what the tests make on a simulated GPU, and report where these packages would fail",
    )
    add(
        "--gpu-user-budget",
        type=float,
        metavar="SECONDS",
        help="CPU time for replaying calls in td.devicecheck's scenarios (default: a fifth of the run's)",
    )
    add("--gpu-user-format", choices=_FORMATS, help="how --as-gpu-user prints its findings (default: text)")
    add("--gpu-user-output", metavar="FILE", help="write them to FILE in that format, and to the terminal as text")
    add("--gpu-user-baseline", metavar="FILE", help="report only findings that are not in FILE")
    add("--gpu-user-no-baseline", action="store_true", help="report everything, though the settings name a baseline")
    add("--gpu-user-write-baseline", metavar="FILE", help="add the findings to the baseline in FILE")


class Options(NamedTuple):
    packages: tuple[str, ...]
    format: str
    output: str | None  # absolute, since a test may change the working directory
    baseline: str | None
    no_baseline: bool
    write_baseline: str | None
    budget: float | None


def read(given: Mapping[str, Any]) -> Options | None:
    """None unless the mode is asked for."""
    if given.get("as_gpu_user") is None:
        for name, value in given.items():
            if name.startswith("gpu_user_") and value:
                raise pytest.UsageError(f"--{name.replace('_', '-')} needs --as-gpu-user=PACKAGE")
        return None
    packages = tuple(dict.fromkeys(name.strip() for name in given["as_gpu_user"].split(",") if name.strip()))
    if not packages:
        raise pytest.UsageError("--as-gpu-user needs the name of a package, as in --as-gpu-user=mylibrary")
    for name in packages:
        if not all(part.isidentifier() for part in name.split(".")):
            raise pytest.UsageError(f'--as-gpu-user: {name!r} is not a package. Give the name that follows "import"')
        if name.partition(".")[0] in _NOT_LIBRARIES:
            raise pytest.UsageError(f'--as-gpu-user: "{name}" runs the check itself. Name the library under test')
    output, baseline, write_baseline = (
        os.path.abspath(path) if (path := given.get(f"gpu_user_{name}")) else None
        for name in ("output", "baseline", "write_baseline")
    )
    no_baseline = bool(given.get("gpu_user_no_baseline"))
    budget, style = given.get("gpu_user_budget"), given.get("gpu_user_format") or "text"
    if budget is not None and not budget >= 0:
        raise pytest.UsageError(f"--gpu-user-budget must be 0 or more seconds, not {budget:g}")
    return Options(packages, style, output, baseline, no_baseline, write_baseline, budget)
