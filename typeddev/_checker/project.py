"""The checker's front door: check files, sharing parsed imports between them."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from typeddev._checker import source
from typeddev._checker.files import Files
from typeddev._checker.imports import Imports
from typeddev._checker.report import FileReport, Problem, Span

if TYPE_CHECKING:
    from typeddev._checker.check import Check

MAX_NESTING = 1000
_FRAMES_PER_LEVEL = 6
# Each registers its handlers and models as it is imported.
_PARTS = """check variables statements expressions operators branches loops calls builtin_functions factories places
loaders optimizers distributions arrays packing reflection"""


class Project:
    """Not thread-safe. Files are parsed once, so call `forget` when one changes.

    A file's imports are sought beside it (or its top package), then in `roots`, then in `installed`.
    """

    def __init__(
        self,
        roots: Sequence[str] = (),
        installed: Sequence[str] = (),
        *,
        default_device_known: bool = True,
        stub_paths: Sequence[str | os.PathLike[str]] = (),
        backends: Sequence[str] = ("cuda",),
    ) -> None:
        self._stub_paths = [os.path.abspath(folder) for folder in stub_paths]
        self._backends = tuple(backends)
        self._roots = [os.path.abspath(root) for root in roots]
        self._installed = [os.path.abspath(folder) for folder in installed]
        self._default_device_known = default_device_known
        self._files = Files()

    def overlay(self, path: str, text: str | None) -> None:
        """Use `text` in place of the file at the absolute `path`, which need not exist. None goes back to the disk."""
        if text is None:
            self._files.overlays.pop(path, None)
        else:
            self._files.overlays[path] = text
        self._files.forget(path)

    def forget(self, path: str) -> None:
        """The file changed on disk, appeared or went away."""
        self._files.forget(path)

    def check(self, path: str, *, hints: bool = False, fingerprint: bool = False) -> FileReport:
        """Never raises. The report depends only on this file and on `FileReport.dependencies`."""
        imports = Imports(self._files, self._roots, self._installed)

        @cache
        def shown_elsewhere(other: str) -> set[tuple[Span, ...]]:
            return {fault.path for fault in self._follow(other, imports).faults if not fault.finding.opt_in}

        try:
            with _room_to_nest(), _one_collection():
                report = self._follow(path, imports, hints).report(shown_elsewhere)
                report.fingerprint = self._files.unit(path).fingerprint() if fingerprint else {}
        except source.UnreadableError as error:
            report = FileReport(path, unreadable=error.problem)
        except RecursionError:
            message = f"The code is nested past the limit of {MAX_NESTING:,} levels; split the longest expression"
            report = FileReport(path, unreadable=Problem(1, message))
        report.dependencies = {other: digest for other, digest in imports.dependencies.items() if other != path}
        report.uses = imports.uses()
        return report

    def _follow(self, path: str, imports: Imports, hints: bool = False) -> Check:
        unit = self._files.unit(path)
        unit.is_installed = False
        imports.keep(unit)
        check = _interpreter()(unit, imports, self._default_device_known, hints)
        check.follow()
        return check


@cache
def _interpreter() -> type[Check]:
    """Imported only once a file needs checking, so that a run which finds everything cached starts quickly."""
    first, *_ = [importlib.import_module(f"{__package__}.{part}") for part in _PARTS.split()]
    check: type[Check] = first.Check
    return check


@contextmanager
def _room_to_nest() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 1000 + MAX_NESTING * _FRAMES_PER_LEVEL))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@contextmanager
def _one_collection() -> Iterator[None]:
    """A check leaves cycles that hold on to trees. One young collection frees them, and scans each tree once."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()
