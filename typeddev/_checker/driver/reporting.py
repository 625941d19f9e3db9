"""One file's report, from its checks on all the backends."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from functools import cache, partial

from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.engine.run import Engine
from typeddev._checker.report import WHOLE, FileReport, Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS, Definition
from typeddev._checker.symbols.memo import Read
from typeddev._checker.verdicts import coverage, duplicates
from typeddev._checker.verdicts.findings import Candidate, Fault


def report(
    engine: Engine, file: ParsedFile, targets: Sequence[str], hints_wanted: bool, load: Callable[[str], ParsedFile]
) -> tuple[FileReport, list[Fault | None]]:
    """Return a file's report, and what each of its findings rests on.

    `load` parses another file, into which a finding's calls may lead.
    """
    first = FileCheck(engine, file, targets, hints_wanted)
    found: dict[tuple[Span, str], tuple[Candidate, list[str]]] = {}
    for backend in targets:
        # Code that never asks which GPU there is takes the same course on each, and needs only judging again.
        checked = FileCheck(engine, file, [backend]) if backend != targets[0] and first.check.asked_backend else first
        for kept in duplicates.distinct(checked.candidates[backend], partial(_shown_in, engine, load, backend)):
            found.setdefault((kept.finding.span, kept.finding.code), (kept, []))[1].append(backend)
    scopes = _Scopes(file)
    result = FileReport(file.path, internal_errors=first.internal_errors)
    faults = []
    for _, (kept, where) in sorted(found.items(), key=lambda item: item[0]):
        finding = kept.finding
        faults.append(kept.fault)
        suffix = f" (on {' and '.join(where)})" if len(where) < len(targets) else ""
        result.findings.append(finding._replace(message=finding.message + suffix, scope=scopes.at(finding.span.line)))
    coverage.add(result, first.obligations)
    result.reveals = list(first.check.reveals.values())
    result.hints = sorted((first.check.hints or {}).values())
    return result, faults


def _shown_in(engine: Engine, load: Callable[[str], ParsedFile], backend: str, path: str) -> Sequence[Candidate]:
    def compute() -> Sequence[Candidate]:
        file = load(path)
        engine.symbols.memo.note(Read(path, file.digest, WHOLE))
        return FileCheck(engine, file, [backend]).candidates[backend]

    return engine.symbols.memo.get(("candidates", path, backend), compute, ())


class _Scopes:
    """The qualified names of the functions and classes around lines."""

    def __init__(self, file: ParsedFile) -> None:
        self._body = file.tree.body
        self._inside = cache(self._definitions)

    def _definitions(self, outer: Definition | None) -> list[Definition]:
        return [s for s in syntax.statements(outer.body if outer else self._body) if isinstance(s, DEFINITIONS)]

    def at(self, line: int) -> str:
        around: list[Definition] = []
        while True:
            inner = self._inside(around[-1] if around else None)
            position = bisect.bisect(inner, line, key=lambda definition: definition.lineno)
            if not position or line > (inner[position - 1].end_lineno or 0):
                return ".".join(definition.name for definition in around)
            around.append(inner[position - 1])
