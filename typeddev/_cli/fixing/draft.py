"""A file with edits applied, and the way back to bytes that differ from the old ones only in those edits."""

from __future__ import annotations

import codecs
import io
import json
import re
import tokenize
from dataclasses import dataclass
from itertools import groupby

from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace import notebook
from typeddev._cli.workspace.document import Document

_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')


@dataclass(frozen=True)
class Draft:
    original: Document
    lines: tuple[str, ...]
    origins: tuple[int, ...]  # for each line, the original line that it came from

    @classmethod
    def of(cls, document: Document) -> Draft:
        return cls(document, tuple(document.lines), tuple(range(1, len(document.lines) + 1)))

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def edited(self, edits: list[Edit]) -> Draft:
        lines, origins = list(self.lines), list(self.origins)
        for line, start, end, text in sorted(edits, reverse=True):
            pieces = (lines[line - 1][:start] + text + lines[line - 1][end:]).split("\n")
            lines[line - 1 : line] = pieces
            origins[line - 1 : line] = [origins[line - 1]] * len(pieces)
        return Draft(self.original, tuple(lines), tuple(origins))

    def changes(self) -> dict[int, list[str]]:
        """What stands in place of each original line that changed."""
        grouped = groupby(zip(self.origins, self.lines, strict=True), lambda pair: pair[0])
        replaced = {number: [line for _, line in pairs] for number, pairs in grouped}
        return {number: lines for number, lines in replaced.items() if lines != [self.original.line(number)]}

    def encode(self, old: bytes) -> bytes:
        """The new content of the file that held `old`. Raises `ValueError` if it cannot be written faithfully."""
        if self.original.notebook is not None:
            return self._encode_notebook(old, self.original.notebook)
        lines = old.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        head = b"\n".join(old.splitlines()[:2]).decode("ascii", "ignore")  # `tokenize` refuses other bytes here
        encoding, _ = tokenize.detect_encoding(io.BytesIO(head.encode()).readline)
        for number, replacement in self.changes().items():
            ending = _ending(lines[number - 1])
            between = ending or _ending(lines[0]) or b"\n"
            encoded = (line.encode(encoding.removesuffix("-sig")) for line in replacement)
            lines[number - 1] = between.join(encoded) + ending
        return (codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b"") + b"".join(lines)

    def _encode_notebook(self, old: bytes, converted: notebook.Notebook) -> bytes:
        """Only the changed cells' "source" is spelled anew, so outputs and the file's layout stay byte for byte."""
        try:
            text = old.decode("utf-8")
        except UnicodeDecodeError:
            raise ValueError("Jupyter's notebooks are UTF-8, and this one is not") from None
        changed: dict[int, dict[int, list[str]]] = {}
        for number, (first, *rest) in self.changes().items():
            cell, line = converted.origins[number - 1]
            written, code = converted.lines[number - 1], self.original.line(number).lstrip()
            if not written.endswith(code):
                raise ValueError("the line to change holds a magic")
            cut = written[: converted.shifts.get(number, 0)]
            lines = [written.removesuffix(code) + first.lstrip(), *(cut * cut.isspace() + each for each in rest)]
            changed.setdefault(cell, {})[line] = lines
        position = 0
        for number, cell_data in enumerate(json.loads(text.removeprefix("\ufeff"))["cells"], 1):
            if "source" in cell_data:
                start, position = _find_source(text, position, cell_data["source"])
                if number in changed:
                    spelled = _respell(text[start:position], changed[number], ascii_only=text.isascii())
                    text, position = text[:start] + spelled + text[position:], start + len(spelled)
        return text.encode("utf-8")


def _ending(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def _find_source(text: str, position: int, wanted: object) -> tuple[int, int]:
    for key in _SOURCE_KEY.finditer(text, position):
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        if value == wanted:
            return key.end(), end
    raise ValueError("a cell's source is not where it should be")


def _respell(spelled: str, changes: dict[int, list[str]], *, ascii_only: bool) -> str:
    value = json.loads(spelled)
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", "".join(value))
    for number, replacement in sorted(changes.items(), reverse=True):
        ending = lines[number - 1][len(lines[number - 1].rstrip("\r\n")) :]
        lines[number - 1 : number] = [*(each + (ending or "\n") for each in replacement[:-1]), replacement[-1] + ending]
    if isinstance(value, str):
        return json.dumps("".join(lines), ensure_ascii=ascii_only)
    opening, closing = spelled[: spelled.index('"')], spelled[spelled.rindex('"') + 1 :]
    items = (json.dumps(each, ensure_ascii=ascii_only) for each in lines)
    return opening + f",{opening[1:] or ' '}".join(items) + closing
