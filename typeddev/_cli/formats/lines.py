"""mypy's format: a line for each error, and for each of its notes."""

from __future__ import annotations

from collections.abc import Iterator

from typeddev._cli.workspace.display import printable
from typeddev._cli.workspace.document import Place
from typeddev._cli.workspace.outcome import Outcome


def render(outcome: Outcome, *, notes: bool = True) -> Iterator[str]:
    for place, message in outcome.failures:
        yield printable(f"{place.file_and_line}: error: {message}")
    entries: list[tuple[Place, str]] = [(place, f"note: {message}") for place, message in outcome.reveals]
    for place, remarks, finding in outcome.diagnostics:
        entries.append((place, f"error: {finding.message}  [{finding.code}]"))
        entries += ((place, f"note: {remark.message}") for remark in remarks if notes)
    order = {path: index for index, path in enumerate(outcome.reports)}
    entries.sort(key=lambda entry: (order.get(entry[0].path, 0), entry[0].cell or 0, entry[0].line))
    for place, text in entries:
        yield printable(f"{place.file_and_line}:{place.column}: {text}")
    yield from outcome.summary()
