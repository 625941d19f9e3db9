"""Get the checker's report on a file, from the cache where that holds. Nothing here imports mypy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker import source
from typeddev._checker.cache.log import Log
from typeddev._checker.cache.reports import Cache
from typeddev._checker.report import FileReport
from typeddev._checker.source.store import Store

if TYPE_CHECKING:
    from typeddev._checker.project import Project


class MypyPaths(NamedTuple):
    roots: tuple[str, ...]
    installed: tuple[str, ...]
    stub_paths: tuple[str, ...]


class Job(NamedTuple):
    """All that a process needs to make the same reports as another, and to share them."""

    search_path: MypyPaths
    default_device_known: bool
    backends: tuple[str, ...]
    cache_folder: str | None
    run: str  # the fingerprint of typeddev and its settings
    finds_waits: bool = False


class Checker:
    """Paths are absolute. `overlays` holds the bytes that stand in for some of them."""

    def __init__(self, job: Job, overlays: Mapping[str, bytes]) -> None:
        self.job = job
        self.overlays = overlays
        self._project: Project | None = None
        self._store = Store()
        for path, data in overlays.items():
            try:
                self._store.overlays[path] = source.decode(data)
            except source.UnreadableError:
                self._store.overlays[path] = "\0"  # which does not parse either
        log = Log(job.cache_folder, job.search_path, job.run) if job.cache_folder else None
        self.cache = Cache(log, store=self._store, is_shared=True)

    def report(self, path: str) -> FileReport:
        if (report := self.cache.get(path)) is None:
            report = self._open_project().check(path, fingerprint=True)
            report.unchecked, report.unknown_sources = [], []  # mypy shows no coverage, and it is most of a report
            self.cache.put(report)
        return report

    def forget(self, path: str) -> None:
        self.cache.forget(path)
        if self._project is not None:
            self._project.forget(path)

    def restart(self) -> None:
        self._project = None

    def _open_project(self) -> Project:
        if self._project is None:
            # A run that is served from the cache never pays for this import.
            from typeddev._checker.project import Project

            self._project = Project(
                self.job.search_path.roots,
                self.job.search_path.installed,
                default_device_known=self.job.default_device_known,
                stub_paths=self.job.search_path.stub_paths,
                backends=self.job.backends,
                finds_waits=self.job.finds_waits,
            )
            for path, text in self._store.overlays.items():
                self._project.overlay(path, text)
        return self._project
