"""From the steps that wait to findings: one for each line of the checked file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.report import Finding, Note, Span
from typeddev._checker.waits.watching import Sighting
from typeddev._rules.waits import Cause

_EXPLANATIONS = {
    Cause.READ: ("reads a value from the GPU", 'Keep it as a tensor, and choose with "torch.where" instead of "if"'),
    Cause.MASK: (
        "counts a mask's true elements",
        'Use "torch.where" or "masked_fill", whose results have a fixed size',
    ),
    Cause.UPLOAD: (
        "copies from the CPU",
        'Make the data on the GPU, keep it in a buffer, or move it with "non_blocking=True"',
    ),
    Cause.DOWNLOAD: ("copies to the CPU", "Keep the data on the GPU, or copy it once, after the work is queued"),
    Cause.KERNEL: (
        "depends on its input's values",
        'Give the size where it takes one, or use a form that needs no answer, such as "linalg.inv_ex"',
    ),
    Cause.REQUEST: ("asks for that", "Order the work with streams and events instead"),
}


class Wait(NamedTuple):
    sighting: Sighting
    cause: Cause
    entry: str  # the name of the function that it was reached from


def of(waits: Iterable[Wait], path: str) -> list[Finding]:
    """Word the findings. A wait in another file is shown at the last call in this one, with a note that leads to it."""
    by_line: dict[int, list[tuple[Span, Wait]]] = {}
    for wait in sorted(waits, key=lambda each: (each.sighting.guard is None, len(each.sighting.path))):
        if own := [span for span in wait.sighting.path if span.path == path]:
            by_line.setdefault(own[-1].line, []).append((own[-1], wait))
    return [_finding(*found[0], [wait for _, wait in found]) for found in by_line.values()]


def _finding(span: Span, first: Wait, waits: Iterable[Wait]) -> Finding:
    sighting, (reason, advice) = first.sighting, _EXPLANATIONS[first.cause]
    steps = (each.sighting.path[-1] for each in waits)
    elsewhere = {(step.path, step.line): step for step in steps if step.path != span.path}
    notes = [Note("The host waits at {place}", step) for step in elsewhere.values()]
    if sighting.guard:
        notes.append(Note("The guard at {place} objects to that", sighting.guard))
    elif sighting.path[0] != span:
        notes.append(Note(f'"{first.entry}" leads here from {{place}}', sighting.path[0]))
    message = f"{sighting.what} makes the host wait for the GPU, as it {reason}"
    return Finding(span, _codes.SYNC.name, message, (*notes, Note(advice)), opt_in=sighting.guard is None)
