"""Run the checker on the files of one mypy build, and remember what it said until a file changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker import source
from typeddev._checker.report import BrokenStub, FileReport, Finding, Hint, Problem, Span
from typeddev._config.digests import Digests
from typeddev._config.ignore_comments import IgnoreComments
from typeddev._mypy import fingerprint, strict_tier
from typeddev._mypy.configuration import Configuration

if TYPE_CHECKING:
    from typeddev._checker.project import Project


class SearchPath(NamedTuple):
    roots: tuple[str, ...]
    installed: tuple[str, ...]
    stub_paths: tuple[str, ...]


class Entry(NamedTuple):
    finding: Finding
    is_shown: bool  # by typeddev's settings
    strict_extent: Span | None  # set if the tensors may be of the strict tier


class Result(NamedTuple):
    """What there is to say about one file, before mypy's own options and comments apply."""

    findings: tuple[Entry, ...] = ()
    reveals: tuple[Hint, ...] = ()
    warnings: tuple[Problem, ...] = ()
    broken_stubs: tuple[BrokenStub, ...] = ()
    inputs: Mapping[str, str] = {}  # the file and all that it depends on, with their digests

    @property
    def digest(self) -> str:
        return fingerprint.of(self.findings, self.reveals, self.warnings, self.broken_stubs)


class Analysis:
    """Paths are absolute. `overlays` holds the bytes that stand in for some of them."""

    def __init__(self, configuration: Configuration, search_path: SearchPath, overlays: Mapping[str, bytes]) -> None:
        self.search_path = search_path
        self._settings = configuration.settings
        self._baseline = configuration.baseline
        self._overlays = overlays
        self._project: Project | None = None
        self._results: dict[str, Result] = {}
        self._read: dict[str, str] = {}  # what the project has parsed, with the digest that it had then
        self._digests = Digests()

    def result(self, path: str) -> Result:
        """Never raises."""
        if path not in self._results:
            try:
                self._results[path] = self._check(path)
            except Exception as error:
                self._project = None  # it may have been left half updated
                message = f"typeddev failed on this file, so its devices are not checked ({error!r})"
                self._results[path] = Result(warnings=(Problem(1, message),), inputs={path: self._digest(path)})
            self._read.update(self._results[path].inputs)
        return self._results[path]

    def has_result(self, path: str) -> bool:
        return path in self._results

    def is_current(self, inputs: Mapping[str, str]) -> bool:
        return all(self._digest(path) == digest for path, digest in inputs.items())

    def forget_changes(self) -> None:
        """Drop each result that depends on a file that has changed since."""
        changed = {path for path, digest in self._read.items() if self._digest(path) != digest}
        for path in changed:
            del self._read[path]
            if self._project is not None:
                self._project.forget(path)
        self._results = {path: each for path, each in self._results.items() if changed.isdisjoint(each.inputs)}

    def _check(self, path: str) -> Result:
        digest = self._digest(path)
        if self._settings.excludes(path):
            return Result(inputs={path: digest})
        report = self._open_project().check(path)
        inputs = {**report.dependencies, path: digest}
        if report.unreadable is not None:
            line, reason = report.unreadable
            return Result(warnings=(Problem(line, f"Devices are not checked in this file. {reason}"),), inputs=inputs)
        return self._selected(report)._replace(broken_stubs=tuple(report.broken_stubs), inputs=inputs)

    def _selected(self, report: FileReport) -> Result:
        if not (report.findings or report.reveals or report.internal_errors):
            return Result()
        text = source.decode(self._bytes(report.path))
        if _is_ignored_whole(text):
            return Result()
        comments = IgnoreComments(text, tools=("typeddev",))
        kept = self._beyond_baseline(
            [each for each in report.findings if not comments.silence(each)], report.path, text
        )
        is_strict = any(not each.opt_in for each in kept) and self._sees_strict_tier(report)
        tree = source.parse(text) if is_strict else None
        entries = tuple(
            Entry(each, self._settings.shows(each, report.path), strict_tier.extent(each.span, tree) if tree else None)
            for each in kept
        )
        return Result(entries, tuple(report.reveals), tuple(report.internal_errors))

    def _beyond_baseline(self, findings: list[Finding], path: str, text: str) -> list[Finding]:
        """One under `# type: ignore` is in no baseline, and must reach mypy for its comment to count as used."""
        if self._baseline is None:
            return findings
        is_ignored = IgnoreComments(text).silence
        new = self._baseline.new((each for each in findings if not is_ignored(each)), path, text.split("\n"))
        return [each for each in findings if is_ignored(each) or each in new]

    def _sees_strict_tier(self, report: FileReport) -> bool:
        """Judged by the file's own inputs, since the modules that mypy has loaded differ from run to run."""
        paths = (report.path, *(path for path, digest in report.dependencies.items() if digest))
        return any(strict_tier.is_imported(self._bytes(path)) for path in paths)

    def _open_project(self) -> Project:
        if self._project is None:
            # A run that is served from the cache never pays for this import.
            from typeddev._checker.project import Project

            self._project = Project(
                self.search_path.roots,
                self.search_path.installed,
                default_device_known=self._settings.default_device_known,
                stub_paths=self.search_path.stub_paths,
                backends=self._settings.backends,
            )
            for path, data in self._overlays.items():
                self._project.overlay(path, source.decode(data))
        return self._project

    def _bytes(self, path: str) -> bytes:
        return self._overlays[path] if path in self._overlays else source.read(path)

    def _digest(self, path: str) -> str:
        return source.digest(self._overlays[path]) if path in self._overlays else self._digests.of(path)


def _is_ignored_whole(text: str) -> bool:
    """mypy takes a `# type: ignore` above all code to cover the file, and then skips it rather than its errors."""
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#"):
            return False
        if line.replace(" ", "").startswith("#type:ignore"):
            return True
    return False
