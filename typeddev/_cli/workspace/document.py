"""A checked file's text, and the step from the checker's byte offsets to the places that people see."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from typeddev._checker import source
from typeddev._checker.report import Span
from typeddev._cli.workspace import notebook
from typeddev._cli.workspace.display import relative


class Place(NamedTuple):
    """Lines and character columns count from 1, and the end is exclusive. In a notebook, lines count within `cell`."""

    path: str
    line: int
    column: int = 1
    end_line: int = 0
    end_column: int = 0
    cell: int | None = None

    @property
    def file_and_line(self) -> str:
        return f"{relative(self.path)}:{'' if self.cell is None else f'cell {self.cell}:'}{self.line}"


@dataclass(frozen=True)
class Document:
    path: str
    text: str  # what the checker saw
    lines: list[str]
    notebook: notebook.Notebook | None = None

    @classmethod
    def of_text(cls, path: str, text: str) -> Document:
        return cls(path, text, text.split("\n"))

    @classmethod
    def of_bytes(cls, path: str, data: bytes) -> Document:
        """Raises `UnreadableError`."""
        if not notebook.is_notebook(path):
            return cls.of_text(path, source.decode(data))
        converted = notebook.convert(data)
        return cls(path, converted.text, converted.text.split("\n"), converted)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def characters(self, line: int, offset: int) -> int:
        """How many characters stand before a UTF-8 offset."""
        text = self.line(line)
        return offset if text.isascii() else len(text.encode(errors="replace")[:offset].decode(errors="ignore"))

    def place(self, span: Span) -> Place:
        start = self.characters(span.line, span.column) + 1
        end = self.characters(span.end_line, span.end_column) + 1
        if self.notebook is None or not 0 < span.line <= span.end_line <= len(self.notebook.origins):
            return Place(self.path, span.line, start, span.end_line, end)
        (cell, line), shifts = self.notebook.origins[span.line - 1], self.notebook.shifts
        start, end = start + shifts.get(span.line, 0), end + shifts.get(span.end_line, 0)
        return Place(self.path, line, start, line + span.end_line - span.line, end, cell)

    def written(self, line: int, cell: int | None) -> str | None:
        """The line as its author sees it, or None if there is no such line."""
        if self.notebook is None:
            return self.lines[line - 1] if 0 < line <= len(self.lines) else None
        origins = self.notebook.origins
        return self.notebook.lines[origins.index((cell, line))] if cell and (cell, line) in origins else None


def read(path: str) -> bytes:
    return notebook.read(path) if notebook.is_notebook(path) else source.read(path)


class Library:
    """Documents by the checker's path for them, each read when first needed."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._notebooks = {notebook.module_path(path): path for path in paths if notebook.is_notebook(path)}
        self._documents: dict[str, Document] = {}

    def add(self, document: Document) -> None:
        self._documents[document.path] = document

    def __getitem__(self, path: str) -> Document:
        path = self._notebooks.get(path, path)
        if path not in self._documents:
            try:
                self.add(Document.of_bytes(path, read(path)))
            except source.UnreadableError:  # it changed since the check; a place without its text still helps
                self.add(Document.of_text(path, ""))
        return self._documents[path]

    def place(self, span: Span) -> Place:
        return self[span.path].place(span)
