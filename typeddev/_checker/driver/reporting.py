"""One file's report, from its checks on all the backends."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from typeddev import _codes
from typeddev._checker.domain.values import Function
from typeddev._checker.driver import wait_check
from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.driver.tally import Tally
from typeddev._checker.engine.run import Engine
from typeddev._checker.report import WHOLE, FileReport, Finding, Note, Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols import overloads
from typeddev._checker.symbols.memo import Read
from typeddev._checker.verdicts import coverage, duplicates
from typeddev._checker.verdicts.findings import Candidate, Fault

_READ_IT = (
    'If an import is not found, install its package or add its folder to "source-roots"; '
    "if the type is a container, use a list, tuple, dict or dataclass"
)


def report(
    engine: Engine,
    file: ParsedFile,
    targets: Sequence[str],
    hints_wanted: bool,
    load: Callable[[str], ParsedFile],
    first: FileCheck | None = None,
    finds_waits: bool = False,
) -> tuple[FileReport, list[Fault | None]]:
    """Return a file's report, and what each of its findings rests on.

    `load` parses another file, into which a finding's calls may lead. `first` is the file's check, if it is made.
    Waits under a guard are always sought, and the others if `finds_waits`.
    """
    first = first or _own_check(engine, file, targets, hints_wanted)
    found: dict[tuple[Span, str], tuple[Candidate, list[str]]] = {}
    for backend in targets:
        # Code that never asks which GPU there is takes the same course on each, and needs only judging again.
        checked = FileCheck(engine, file, [backend]) if backend != targets[0] and first.check.asked_backend else first
        for kept in duplicates.distinct(checked.candidates[backend], partial(_told_in, engine, load, backend)):
            found.setdefault((kept.finding.span, kept.finding.code), (kept, []))[1].append(backend)
    unread = [] if first.internal_errors else list(_unreached(engine, file, first.tally))
    unread += (
        _gap(file.span(node), f"this annotation is not read, since {reason}", _READ_IT)
        for node, reason in engine.symbols.unread.get(file, {}).items()
    )
    found.update({(gap.span, gap.code): (Candidate(gap, (gap.span,)), list(targets)) for gap in unread})
    waits, problems = wait_check.check(engine, file, targets[0], finds_waits)
    found.update({(wait.span, wait.code): (Candidate(wait, (wait.span,)), list(targets)) for wait in waits})
    result = FileReport(file.path, internal_errors=first.internal_errors or problems)
    faults = []
    for _, (kept, where) in sorted(found.items(), key=lambda item: item[0]):
        finding = kept.finding
        faults.append(kept.fault)
        suffix = f" (on {' and '.join(where)})" if len(where) < len(targets) else ""
        scope = ".".join(each.name for each in engine.symbols.names.nesting.around(file, finding.span.line))
        result.findings.append(finding._replace(message=finding.message + suffix, scope=scope))
    coverage.add(result, first.obligations)
    for line in (*(node.lineno for node in engine.symbols.invalid.get(file, ())), *(gap.span.line for gap in unread)):
        for definition in engine.symbols.names.nesting.around(file, line)[-1:]:
            first.tally.add_unread(definition)
    first.tally.write(result)
    result.reveals = list(first.check.reveals.values())
    result.hints = sorted((first.check.hints or {}).values())
    return result, faults


def _gap(span: Span, message: str, cure: str) -> Finding:
    return Finding(span, _codes.UNPROVED.name, f"Not proved: {message}", (Note(cure),), opt_in=True)


def _unreached(engine: Engine, file: ParsedFile, tally: Tally) -> Iterator[Finding]:
    """Yield a gap for each annotated function that is defined on a path which the interpreter did not take."""
    scope = engine.symbols.names.scope(file)
    for node in syntax.statements(file.tree.body, deep=True):
        if not isinstance(node, FUNCTIONS) or node.lineno in tally.followed or overloads.is_signature(node):
            continue
        if engine.symbols.info(Function(node, scope)).has_contract:
            heading = file.span(node)._replace(end_line=node.lineno, end_column=node.col_offset + len("def"))
            message = f'"{node.name}" is not checked, since no path that was followed defines it'
            yield _gap(heading, message, "Define it outside the branch, or at the top level")


@dataclass
class _Shared:
    """A file's check, which its own report and those of its callers both need. Whichever comes first makes it."""

    told: duplicates.Told
    check: FileCheck | None  # until the file's own report takes it


def _shared(engine: Engine, file: ParsedFile, backend: str) -> _Shared:
    def compute() -> _Shared:
        engine.symbols.memo.note(Read(file.path, file.digest, WHOLE))
        check = FileCheck(engine, file, [backend])
        return _Shared(duplicates.told_by(check.candidates[backend]), check)

    return engine.symbols.memo.get(("check", file.path, backend), compute, _Shared(set(), None))


def _own_check(engine: Engine, file: ParsedFile, targets: Sequence[str], hints_wanted: bool) -> FileCheck:
    check = None
    if len(targets) == 1 and not hints_wanted:
        shared = _shared(engine, file, targets[0])
        check, shared.check = shared.check, None
    return check or FileCheck(engine, file, targets, hints_wanted)


def _told_in(engine: Engine, load: Callable[[str], ParsedFile], backend: str, path: str) -> duplicates.Told:
    return _shared(engine, load(path), backend).told
