"""One file's report, from its checks on all the backends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from typeddev import _codes
from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.engine.run import Engine
from typeddev._checker.report import WHOLE, FileReport, Finding, Note, Span
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.symbols.memo import Read
from typeddev._checker.verdicts import coverage, duplicates
from typeddev._checker.verdicts.findings import Candidate, Fault

_READ_IT = (
    'If an import is not found, install its package or add its folder to "source-roots"; '
    "if the type is a container, use a list, tuple, dict or dataclass"
)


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
    for node, reason in engine.symbols.unread.get(file, {}).items():
        span, message = file.span(node), f"Not proved: this annotation is not read, since {reason}"
        gap = Finding(span, _codes.UNPROVED.name, message, (Note(_READ_IT),), opt_in=True)
        found[span, gap.code] = Candidate(gap, (span,)), list(targets)
    result = FileReport(file.path, internal_errors=first.internal_errors)
    faults = []
    for _, (kept, where) in sorted(found.items(), key=lambda item: item[0]):
        finding = kept.finding
        faults.append(kept.fault)
        suffix = f" (on {' and '.join(where)})" if len(where) < len(targets) else ""
        scope = ".".join(each.name for each in engine.symbols.names.nesting.around(file, finding.span.line))
        result.findings.append(finding._replace(message=finding.message + suffix, scope=scope))
    coverage.add(result, first.obligations)
    for node in (*engine.symbols.invalid.get(file, ()), *engine.symbols.unread.get(file, ())):
        for definition in engine.symbols.names.nesting.around(file, node.lineno)[-1:]:
            first.tally.add_unread(definition)
    first.tally.write(result)
    result.reveals = list(first.check.reveals.values())
    result.hints = sorted((first.check.hints or {}).values())
    return result, faults


def _shown_in(engine: Engine, load: Callable[[str], ParsedFile], backend: str, path: str) -> Sequence[Candidate]:
    def compute() -> Sequence[Candidate]:
        file = load(path)
        engine.symbols.memo.note(Read(path, file.digest, WHOLE))
        return FileCheck(engine, file, [backend]).candidates[backend]

    return engine.symbols.memo.get(("candidates", path, backend), compute, ())
