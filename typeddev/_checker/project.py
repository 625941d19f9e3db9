"""The checker's front door: check files, sharing what is known of their imports between them."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from typeddev._checker import deep_recursion
from typeddev._checker.cache.reports import Cache
from typeddev._checker.report import PRESENT, WHOLE, BrokenStub, FileReport, Finding, Problem
from typeddev._checker.source.reading import UnreadableError
from typeddev._checker.source.store import Store

if TYPE_CHECKING:
    from typeddev._checker.driver.inference.facts import Inference
    from typeddev._checker.engine.run import Engine
    from typeddev._checker.symbols.memo import Read

# A tree takes some 35 times the memory of its source, so this keeps them under about 300 MB between checks.
MAX_KEPT_CHARACTERS = 8_000_000
MAX_FORGOTTEN_CHARACTERS = 1_000_000  # an engine holds on to the trees of files as they were


class Project:
    """A set of files that are checked with shared imports. It is not thread-safe.

    Files are parsed once, so call `forget` when one changes.

    A file's imports are sought beside it (or its top package), then in `roots`, then in `installed`.
    If it `remembers`, it checks a file again only once that, or a name that it used from another, has changed.
    """

    def __init__(
        self,
        roots: Sequence[str] = (),
        installed: Sequence[str] = (),
        *,
        default_device_known: bool = True,
        stub_paths: Sequence[str | os.PathLike[str]] = (),
        backends: Sequence[str] = ("cuda",),
        remembers: bool = False,
        finds_waits: bool = False,
    ) -> None:
        self._finds_waits = finds_waits  # outside guards too
        self._folders = [[os.path.abspath(folder) for folder in each] for each in (roots, installed, stub_paths)]
        self._backends = tuple(dict.fromkeys(backends))
        self._default_device_known = default_device_known
        self._store = Store()
        self._cache = Cache(store=self._store) if remembers else None
        self._engine: Engine | None = None
        self._forgotten = 0  # characters, since the engine was made

    def overlay(self, path: str, text: str | None) -> None:
        """Use `text` in place of the file at the absolute `path`, which need not exist. None goes back to the disk."""
        if text is None:
            self._store.overlays.pop(path, None)
        else:
            self._store.overlays[path] = text
        self.forget(path)

    def forget(self, path: str) -> None:
        """Forget a file that changed on disk, appeared or went away."""
        if old := self._store.kept(path):
            self._forgotten += old.size
        if self._cache:
            self._cache.forget(path)
        self._store.forget(path)
        if self._forgotten > MAX_FORGOTTEN_CHARACTERS:
            self._engine, self._forgotten = None, 0
        if self._engine is None:
            return
        symbols = self._engine.symbols
        # Faults in annotations are noted as those are read, so the files that have any are read again.
        changed = {path, *(file.path for file in (*symbols.invalid, *symbols.unread))}
        symbols.invalid.clear()
        symbols.unread.clear()

        def is_stale(read: Read) -> bool:
            if read.digest == PRESENT or not (read.digest or read.name is not None):
                return self._store.exists(read.path) != bool(read.digest)
            return read.path in changed

        symbols.memo.forget([*changed, *map(str, PurePath(path).parents)], is_stale)

    def check(
        self,
        path: str,
        *,
        hints: bool = False,
        fingerprint: bool = False,
        fixes: Callable[[Finding], bool] | None = None,
    ) -> FileReport:
        """Check one file. It never raises.

        The report depends only on this file and on `FileReport.dependencies` and `found`.

        Only the findings that `fixes` accepts are given a fix.
        """
        if self._cache is None or fixes or fingerprint:
            return self._check(path, hints, fingerprint, fixes)
        if (report := self._cache.get(path, hints)) is None:
            self._cache.put(report := self._check(path, hints, False, None), hints)
        return report

    def _check(self, path: str, hints: bool, fingerprint: bool, fixes: Callable[[Finding], bool] | None) -> FileReport:
        # Imported only once a file needs checking, so that a run which finds everything cached starts quickly.
        from typeddev._checker.driver import reporting

        engine = self._current_engine()

        def check() -> FileReport:
            file = self._store.parsed(path)
            result, faults = reporting.report(
                engine, file, self._backends, hints, self._store.parsed, finds_waits=self._finds_waits
            )
            if fixes:
                from typeddev._checker.fixes.proposals import propose

                result.findings = [
                    finding._replace(fix=propose(fault)) if fault and fixes(finding) else finding
                    for finding, fault in zip(result.findings, faults, strict=True)
                ]
            result.digest = file.digest
            result.fingerprint = file.fingerprint() if fingerprint else {}
            return result

        try:
            result = deep_recursion.run(check)
        except UnreadableError as error:
            result = FileReport(path, unreadable=error.problem)
        except RecursionError:
            limit = deep_recursion.MAX_NESTING
            message = f"The code is nested past the limit of {limit:,} levels; split the longest expression"
            result = FileReport(path, unreadable=Problem(1, message))
        _add_reads(result, engine.symbols.memo.take_reads())
        result.broken_stubs = list(self._broken_stubs(result.dependencies))
        return result

    def _broken_stubs(self, sought: Iterable[str]) -> Iterator[BrokenStub]:
        folders = tuple(os.path.join(folder, "") for folder in self._folders[2])
        for path in sought if folders else ():
            if path.endswith(".pyi") and path.startswith(folders) and self._store.exists(path):
                try:
                    self._store.parsed(path)
                except UnreadableError as error:
                    yield BrokenStub(path, error.problem)

    def infer(self, path: str) -> Inference:
        """Check a file, and summarise what its functions do with their parameters. It never raises."""
        from typeddev._checker.driver import reporting
        from typeddev._checker.driver.inference import facts, summaries, usage

        engine = self._current_engine()

        def infer() -> Inference:
            file = self._store.parsed(path)
            watched = usage.WatchedCheck(engine, file, self._backends)
            report, _ = reporting.report(engine, file, self._backends, False, self._store.parsed, watched)
            return facts.Inference(report, list(summaries.of_file(watched, report)))

        try:
            return deep_recursion.run(infer)
        except (UnreadableError, RecursionError):
            return facts.Inference(self.check(path), [])
        finally:
            engine.symbols.memo.take_reads()

    def _current_engine(self) -> Engine:
        from typeddev._checker.driver import assembly
        from typeddev._checker.symbols.imports import SearchPath

        if self._store.characters > MAX_KEPT_CHARACTERS:
            self._store.forget()
            self._engine = None
            gc.collect()
        engine = self._engine or assembly.engine(self._store, SearchPath(*self._folders), self._default_device_known)
        self._engine = engine
        return engine


def _add_reads(report: FileReport, reads: Iterable[Read]) -> None:
    digests: dict[str, str] = {}
    used: dict[str, set[str]] = {}
    found = set()
    for path, digest, name in reads:
        if digest == PRESENT:
            found.add(path)
        elif path != report.path:
            if digests.setdefault(path, digest) != digest:
                digests[path] = "changing"  # between two reads, so it matches no file
            if digest:
                used.setdefault(path, set()).update(() if name is None else (name,))
    report.dependencies = dict(sorted(digests.items()))
    report.found = sorted(path for path in found if not digests.get(path) and path != report.path)
    report.uses = {path: sorted(names) for path, names in used.items() if WHOLE not in names}
