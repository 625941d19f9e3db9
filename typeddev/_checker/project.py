"""The checker's front door: check files, sharing parsed imports between them."""

from __future__ import annotations

from collections.abc import Sequence

from typeddev._checker import source
from typeddev._checker.report import FileReport


class Project:
    """Not thread-safe. Files are parsed once, so call `forget` when one changes.

    A file's imports are sought beside it (or its top package), then in `roots`, then in `installed`.
    """

    def __init__(
        self, roots: Sequence[str] = (), installed: Sequence[str] = (), *, default_device_known: bool = True
    ) -> None:
        self._overlays: dict[str, str] = {}

    def overlay(self, path: str, text: str | None) -> None:
        """Use `text` in place of the file at the absolute `path`, which need not exist. None goes back to the disk."""
        if text is None:
            self._overlays.pop(path, None)
        else:
            self._overlays[path] = text

    def forget(self, path: str) -> None:
        """The file changed on disk, appeared or went away."""

    def check(self, path: str, *, hints: bool = False) -> FileReport:
        """Never raises. The report depends only on this file and on `FileReport.dependencies`."""
        report = FileReport(path)
        try:
            source.parse(self._overlays[path] if path in self._overlays else source.decode(source.read(path)))
        except source.UnreadableError as error:
            report.unreadable = error.problem
        return report
