"""Run the checker on the files of one mypy build, and remember what it said until a file changes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from typing import NamedTuple

from typeddev._checker import source
from typeddev._checker.report import PRESENT, BrokenStub, FileReport, Finding, Hint, Problem, Span
from typeddev._codes import UNPROVED
from typeddev._config import settings as _settings
from typeddev._config.digests import Digests
from typeddev._config.ignore_comments import IgnoreComments
from typeddev._config.settings import SettingsError
from typeddev._mypy import configuration as _configuration
from typeddev._mypy import fingerprint, strict_tier
from typeddev._mypy.checking import Checker
from typeddev._mypy.configuration import Configuration


class Entry(NamedTuple):
    finding: Finding
    is_shown: bool  # by typeddev's settings
    strict_extent: Span | None  # set if the tensors may be of the strict tier
    is_ignored: bool  # by a `# type: ignore`
    is_ignored_by_code: bool  # by one that is not bare


class FileAnalysis(NamedTuple):
    """What there is to say about one file, before mypy's own options and comments apply."""

    findings: tuple[Entry, ...] = ()
    reveals: tuple[Hint, ...] = ()
    failures: tuple[Problem, ...] = ()  # what could not be checked
    broken_stubs: tuple[BrokenStub, ...] = ()
    wants_proof: bool = False  # by typeddev's settings


class _Nested(NamedTuple):
    """The settings that `typeddev check` gives a folder, where they are not those of this run."""

    configuration: Configuration | SettingsError | None
    inputs: Mapping[str, str]


class Analysis:
    """Paths are absolute."""

    def __init__(self, configuration: Configuration, checker: Checker) -> None:
        self.checker = checker
        self._settings = configuration.settings
        self._configuration = configuration
        self._nested: dict[str, _Nested] = {}  # by folder
        self._overlays = checker.overlays
        self._results: dict[str, FileAnalysis] = {}
        self._read: set[tuple[str, str]] = set()  # what the checker has seen, each with the digest that it had then
        self._reports: dict[str, FileReport] = {}
        self._digests = Digests()

    def result(self, path: str) -> FileAnalysis:
        """Never raises."""
        if path not in self._results:
            try:
                self._results[path] = self._result(path)
            except Exception as error:
                self._results[path] = FileAnalysis(failures=(_failure(error),))
        return self._results[path]

    def digest(self, path: str) -> str:
        """Hash all that a file's result rests on, apart from its own text, which mypy watches. Never raises.

        mypy takes this for a part of the module's interface, so it stays the same when lines only move.
        """
        report = self._report(path)
        prover = self._prover(path)
        rules = prover if isinstance(prover, SettingsError) else prover is self._configuration or prover.identity
        said: object = (report.findings, report.reveals)
        try:
            if report.findings or report.reveals:
                lines = source.decode(self._bytes(path)).split("\n")
                said = _anchored(said, path, lines), self._sees_strict_tier(report)
        except source.UnreadableError:
            said = None
        return fingerprint.of(said, report.unreadable, report.internal_errors, report.broken_stubs, rules)

    def has_result(self, path: str) -> bool:
        return path in self._results

    def forget_changes(self) -> None:
        """Drop each result that depends on a file that has changed since."""
        inputs = {path: self._inputs(report) for path, report in self._reports.items()}
        self._read.update(each for read in inputs.values() for each in read.items())
        stale = {each for each in self._read if not self._is_current(*each)}
        self._read -= stale
        changed = {path for path, _ in stale}
        self._nested = {folder: each for folder, each in self._nested.items() if changed.isdisjoint(each.inputs)}
        for path in changed:
            self.checker.forget(path)
        self._reports = {path: each for path, each in self._reports.items() if changed.isdisjoint(inputs[path])}
        self._results = {path: each for path, each in self._results.items() if path in self._reports}

    def _inputs(self, report: FileReport) -> dict[str, str]:
        """Return the file and all that its result depends on, with their digests."""
        settings_files = self._nested_settings(os.path.dirname(report.path)).inputs
        found = dict.fromkeys(report.found, PRESENT)
        return {**found, **report.dependencies, **settings_files, report.path: report.digest}

    def _is_current(self, path: str, digest: str) -> bool:
        return os.path.lexists(path) if digest == PRESENT else self._digest(path) == digest

    def _report(self, path: str) -> FileReport:
        if path not in self._reports:
            try:
                report = FileReport(path) if self._settings.excludes(path) else self.checker.report(path)
            except Exception as error:
                self.checker.restart()  # it may have been left half updated
                report = FileReport(path, internal_errors=[_failure(error)])
            report.digest = report.digest or self._digest(path)
            self._reports[path] = report
        return self._reports[path]

    def _prover(self, path: str) -> Configuration | SettingsError:
        """The run has one set of settings, but a part of the project that asks for the proof still gets it."""
        nested = self._nested_settings(os.path.dirname(path)).configuration
        if isinstance(nested, SettingsError) or (nested and _wants_proof(nested, path)):
            return nested
        return self._configuration

    def _result(self, path: str) -> FileAnalysis:
        report = self._report(path)
        if self._settings.excludes(path):
            return FileAnalysis()
        if isinstance(prover := self._prover(path), SettingsError):
            return FileAnalysis(failures=(Problem(1, str(prover)),))
        return self._selected(report, prover)._replace(broken_stubs=tuple(report.broken_stubs))

    def _nested_settings(self, folder: str) -> _Nested:
        if folder not in self._nested:
            between = itertools.takewhile(lambda each: each != self._settings.root, _settings.upwards(folder))
            files = [os.path.join(each, name) for each in between for name in _settings.FILE_NAMES]
            found: Configuration | SettingsError | None = None
            try:
                settings = _settings.load(folder)
                if settings.file in files:
                    files += filter(None, [settings.baseline])
                    found = _configuration.of(settings)
            except SettingsError as error:
                found = error if any(map(os.path.isfile, files)) else None
            self._nested[folder] = _Nested(found, {file: self._digest(file) for file in files})
        return self._nested[folder]

    def _selected(self, report: FileReport, prover: Configuration) -> FileAnalysis:
        """`prover` decides which gaps in proofs are shown."""
        path = report.path
        if report.unreadable is not None:
            line, reason = report.unreadable
            return FileAnalysis(failures=(Problem(line, f"Devices are not checked in this file. {reason}"),))
        if not (report.findings or report.reveals or report.internal_errors):
            return FileAnalysis()
        text = source.decode(self._bytes(path))
        ours, by_code = IgnoreComments(text, tools=("typeddev",)), IgnoreComments(text, for_proof=True)
        is_whole, comments = _is_ignored_whole(text), IgnoreComments(text)
        kept = [each for each in report.findings if not ours.silence(each)]
        # One under an ignore for its code is in no baseline, and must reach mypy for its comment to count as used.
        new = sorted((each for each in kept if not by_code.silence(each)), key=comments.silence)
        for baseline in dict.fromkeys(filter(None, (self._configuration.baseline, prover.baseline))):
            new = baseline.new(new, path, text.split("\n"))
        kept = [each for each in kept if by_code.silence(each) or each in new]
        is_strict = self._sees_strict_tier(report)
        tree = source.parse(text) if is_strict else None
        entries = tuple(
            Entry(
                each,
                (prover.settings if each.code == UNPROVED.name else self._settings).shows(each, path),
                strict_tier.extent(each.span, tree) if tree else None,
                is_whole or comments.silence(each),
                by_code.silence(each),
            )
            for each in kept
        )
        failures = tuple(each for each in report.internal_errors if not ours.excuse(each))
        return FileAnalysis(
            entries, () if is_whole else tuple(report.reveals), failures, (), _wants_proof(prover, path)
        )

    def _sees_strict_tier(self, report: FileReport) -> bool:
        """Judged by the file's own inputs, since the modules that mypy has loaded differ from run to run."""
        paths = (report.path, *(path for path, digest in report.dependencies.items() if digest))
        has_errors = any(not each.opt_in for each in report.findings)
        return has_errors and any(strict_tier.is_imported(self._bytes(path)) for path in paths)

    def _bytes(self, path: str) -> bytes:
        return self._overlays[path] if path in self._overlays else source.read(path)

    def _digest(self, path: str) -> str:
        return source.digest(self._overlays[path]) if path in self._overlays else self._digests.of(path)


def _failure(error: Exception) -> Problem:
    return Problem(1, f"typeddev failed on this file, so its devices are not checked ({error!r})")


def _anchored(value: object, path: str, lines: list[str]) -> object:
    """Put in place of each line number in this file the line's text, and how often that text stands above it."""
    if isinstance(value, Span) and value.path == path and 0 < value.line <= len(lines):
        text = lines[value.line - 1]
        return text, lines[: value.line].count(text), value.column, value.end_line - value.line, value.end_column
    return [_anchored(each, path, lines) for each in value] if isinstance(value, (tuple, list)) else value


def _wants_proof(configuration: Configuration, path: str) -> bool:
    settings = configuration.settings
    return bool(settings.choice(UNPROVED.name, path)) and not settings.excludes(path)


def _is_ignored_whole(text: str) -> bool:
    """mypy takes a `# type: ignore` above all code to cover the file, and then skips it rather than its errors."""
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#"):
            return False
        if line.replace(" ", "").startswith("#type:ignore"):
            return True
    return False
