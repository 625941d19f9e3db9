"""For a terminal: each error with its source, and each origin that its notes name labelled in place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from typeddev._cli.workspace.display import printable
from typeddev._cli.workspace.document import Document, Place
from typeddev._cli.workspace.outcome import Diagnostic, Outcome

_ERROR, _ORIGIN, _FRAME = "bold red", "cyan", "bold blue"


class _Label(NamedTuple):
    place: Place
    text: str
    style: str


def show(outcome: Outcome, *, color: bool) -> None:
    # Only `Text` objects are printed, so that nothing in a name or a line of source is read as rich's markup.
    console = Console(force_terminal=True, color_system="standard" if color else None, no_color=not color)
    for line in _render(outcome, console):
        console.print(line, soft_wrap=True)


def _render(outcome: Outcome, console: Console) -> Iterator[Text]:
    for label, style, notices in (("error", _ERROR, outcome.failures), ("note", _ORIGIN, outcome.reveals)):
        for place, message in notices:
            yield Text.assemble((label, style), printable(f": {place.file_and_line}: {message}"))
        if notices:
            yield Text()
    for diagnostic in outcome.diagnostics:
        yield from _diagnostic(diagnostic, outcome, console)
        yield Text()
    first, *rest = outcome.summary()
    yield Text(first, _ERROR if outcome.status else "bold green")
    yield from map(Text, rest)


def _diagnostic(diagnostic: Diagnostic, outcome: Outcome, console: Console) -> Iterator[Text]:
    place, notes, finding = diagnostic
    yield Text.assemble((f"error[{finding.code}]", _ERROR), (f": {printable(finding.message)}", "bold"))
    labels = [_Label(place, "", _ERROR)]
    for remark, note in zip(notes, finding.notes, strict=True):
        if remark.place:  # the label stands at the place, and need not name it
            labels.append(_Label(remark.place, re.sub(r"(?:(?: there)? at)? \{place\}", " here", note.text), _ORIGIN))
    margin = " " * max(len(str(label.place.line)) for label in labels)
    for path, cell in dict.fromkeys((label.place.path, label.place.cell) for label in labels):
        here = [label for label in labels if (label.place.path, label.place.cell) == (path, cell)]
        first = here[0].place
        yield Text.assemble((f"{margin}--> ", _FRAME), printable(f"{first.file_and_line}:{first.column}"))
        yield from _snippet(outcome.library[path], here, margin, console)
    for remark in notes:
        if remark.place is None:
            yield from _wrapped(Text(f"{margin} = ", _FRAME), Text(printable(remark.message)), console)


def _snippet(document: Document, labels: list[_Label], margin: str, console: Console) -> Iterator[Text]:
    bar = Text(f"{margin} | ", _FRAME)
    yield bar
    previous = None
    for number, on_line in groupby(sorted(labels, key=lambda label: label.place.line), lambda label: label.place.line):
        here = list(on_line)
        line = document.written(number, here[0].place.cell) or ""
        if previous is not None and number > previous + 1:
            yield Text(f"{margin} :", _FRAME)
        previous = number
        # A long line is shown from shortly before its first label.
        room = max(console.width - len(bar), 20)
        start = min(label.place.column for label in here) - 1
        cut = max(start - 20, 0) if len(_shown(line)) > room else 0
        source = Text(("..." if line[:cut].strip() else "") + _shown(line[cut:]))
        lead = len(source) - len(_shown(line[cut:]))
        source.truncate(room, overflow="ellipsis")
        yield Text.assemble((f"{number:>{len(margin)}} | ", _FRAME), source)
        for place, text, style in here:
            end = place.end_column - 1 if place.end_line == number else len(line)
            indent = min(lead + cell_len(_shown(line[cut : place.column - 1])), room - 1)
            width = min(max(cell_len(_shown(line[place.column - 1 : end])), 1), room - indent)
            marks = Text.assemble(bar, " " * indent, (("^" if style == _ERROR else "-") * width, style))
            label = Text(printable(text), style)
            if len(marks) + 1 + label.cell_len <= console.width or not text:
                yield Text.assemble(marks, " " if text else "", label)
            else:
                yield marks
                yield from _wrapped(Text.assemble(bar, " " * min(indent, room // 3)), label, console, repeat=True)
    yield bar


def _shown(source: str) -> str:
    return printable(source.replace("\t", "    "))


def _wrapped(prefix: Text, text: Text, console: Console, *, repeat: bool = False) -> Iterator[Text]:
    for index, line in enumerate(text.wrap(console, max(console.width - len(prefix), 20))):
        line.rstrip()
        yield Text.assemble(prefix if repeat or index == 0 else " " * len(prefix), line)
