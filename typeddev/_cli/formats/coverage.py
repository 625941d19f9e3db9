"""`--coverage`: where devices are unknown, and which annotation would buy the most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from typeddev._cli.workspace.display import count, printable, relative
from typeddev._cli.workspace.outcome import Outcome

_SOURCES_PER_FILE = 3
_BEST = 5


def render(outcome: Outcome) -> Iterator[str]:
    """Every unchecked operation, and then a table in which the files with the most of them come first."""
    reports = [report for report in outcome.reports.values() if report.operations]
    if not reports:
        return
    for report in reports:
        for span, reason in report.unchecked:
            at = outcome.library.place(span)
            why = reason or "the device of an operand is unknown"
            line = printable(f"{at.file_and_line}:{at.column}: note: Not checked: {why}")
            yield f"./{line}" if line.lstrip().startswith("::") else line  # GitHub would take that name for a command
    if outcome.checked < outcome.operations:
        yield ""
    yield "Checked  Operations  File"
    for report in sorted(reports, key=lambda each: each.checked - each.operations):
        share = 100 * report.checked // report.operations
        yield f"{share:>6}%  {f'{report.checked}/{report.operations}':>10}  {printable(relative(report.path))}"
        for source in report.unknown_sources[:_SOURCES_PER_FILE]:
            place = outcome.library.place(source.span).file_and_line
            yield printable(f"{'':>23}{source.operations} unchecked after {source.subject} at {place}")
    gains = Counter[tuple[str, str]]()
    for report in reports:
        for source in report.unknown_sources:
            gains[outcome.library.place(source.span).file_and_line, source.subject] += source.operations
    if gains:
        yield ""
        yield 'An annotation such as "Tensor[Dev]" would buy the most on:'
        for (place, subject), operations in gains.most_common(_BEST):
            yield printable(f"  {subject} at {place}: {count(operations, 'operation')}")
    yield ""
