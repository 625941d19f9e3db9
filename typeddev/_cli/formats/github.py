"""GitHub Actions' workflow commands, which become annotations on a pull request."""

from __future__ import annotations

import os
from collections.abc import Iterator

from typeddev._cli.workspace.display import printable, relative
from typeddev._cli.workspace.document import Place
from typeddev._cli.workspace.outcome import Outcome


def render(outcome: Outcome) -> Iterator[str]:
    for place, message in outcome.failures:
        yield _command("error", place, "typeddev", [message])
    for place, notes, finding in outcome.diagnostics:
        lines = [finding.message, *(note.message for note in notes)]
        yield _command("error", place, f"typeddev ({finding.code})", lines)
    for shortfall in outcome.shortfalls:
        yield f"::error title=typeddev::{_escape(shortfall.message)}"
    yield from outcome.summary()


def _command(level: str, place: Place, title: str, lines: list[str]) -> str:
    # GitHub resolves a file from the top of the checkout, whatever the step's working directory.
    top = os.path.join(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), "")
    file = place.path.removeprefix(top) if place.path.startswith(top) else relative(place.path)
    properties: dict[str, object] = {"title": title, "file": file.replace(os.sep, "/")}
    if place.cell is None:  # a cell's lines are not the lines of the notebook's file
        properties |= {"line": place.line, "endLine": place.end_line or place.line}
        if place.end_line == place.line:  # GitHub refuses columns on an annotation of several lines
            properties |= {"col": place.column, "endColumn": place.end_column}
    # The log shows only the message, so the place is repeated there.
    message = "\n".join(map(printable, [f"{place.file_and_line}: {lines[0]}", *lines[1:]]))
    listed = ",".join(f"{key}={_escape(str(value), ':,')}" for key, value in properties.items())
    return f"::{level} {listed}::{_escape(message)}"


def _escape(text: str, also: str = "") -> str:
    for character in f"%\r\n{also}":
        text = text.replace(character, f"%{ord(character):02X}")
    return printable(text)
