"""Compare the findings of the plain code with those of the annotated code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from typeddev import _codes
from typeddev._checker.report import FileReport, Finding, Span
from typeddev._cli.fixing.draft import Draft

_NO_FAULTS = (_codes.UNPROVED.name, _codes.REQUIRED.name, _codes.HARD_CODED.name)


def surplus(findings: Sequence[Finding], others: Sequence[Finding]) -> Iterator[Finding]:
    """Yield findings of each function that has more of them than it has `others`.

    An error can stand for an opt-in finding, but not the reverse. Gaps in proofs and matters of style do not count.
    """

    def weight(finding: Finding) -> list[tuple[str, bool]]:
        return [] if finding.code in _NO_FAULTS else [(finding.scope, each) for each in {False, not finding.opt_in}]

    ours, theirs = (Counter(key for finding in each for key in weight(finding)) for each in (findings, others))
    more = ours - theirs
    return (each for each in findings if any(more[key] for key in weight(each)))


def lost(
    before: Mapping[str, FileReport],
    after: Mapping[str, FileReport],
    drafts: Mapping[str, Draft],
    is_settled: Callable[[Finding], bool],
) -> Iterator[Finding]:
    """Yield the findings that are gone, apart from those that a new one restates, and those that are settled."""

    def lines(spans: Iterable[Span]) -> set[tuple[str, int]]:
        return {(s.path, drafts[s.path].origins[s.line - 1] if s.path in drafts else s.line) for s in spans}

    new = [each for path in after for each in surplus(after[path].findings, before[path].findings)]
    restated = [(lines(places(each)), each.opt_in) for each in new]
    for path, report in after.items():
        for finding in surplus(before[path].findings, report.findings):
            sides = {(each.path, each.line) for each in places(finding)[1:][-2:] or places(finding)}  # not the calls
            is_restated = any(sides <= found and opt_in <= finding.opt_in for found, opt_in in restated)
            if not is_restated and not is_settled(finding):
                yield finding
        old = before[path]
        if len(report.internal_errors) > len(old.internal_errors) or (report.unreadable and not old.unreadable):
            for problem in report.internal_errors or filter(None, [report.unreadable]):
                line = drafts[path].origins[problem.line - 1]
                yield Finding(Span(path, line, 0, line, 0), "", problem.message)  # all its findings may be gone


def places(finding: Finding) -> list[Span]:
    return [finding.span, *(note.place for note in finding.notes if note.place)]
