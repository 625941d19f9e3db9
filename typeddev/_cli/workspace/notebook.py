"""Read a Jupyter notebook as one Python module, with the way back from each of its lines to its cell."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from typeddev._checker import source
from typeddev._checker.report import Problem
from typeddev._checker.source import UnreadableError
from typeddev._cli.workspace import magics

# Outputs make up most of a notebook, so the limit is on the file; the checker's own limit applies to its code.
MAX_BYTES = 500_000_000
_MODULE_SUFFIX = "-ipynb.py"


@dataclass(frozen=True)
class Notebook:
    text: str  # the module that the checker sees
    lines: list[str]  # as the user wrote them, one for each line of `text`
    origins: list[tuple[int, int]]  # for each line, its cell (from 1, among all cells) and its line in the cell
    shifts: dict[int, int]  # for a line that lost a prefix or an indentation, by how many characters
    unparsed: list[Problem]  # a syntax error for each cell that was left blank


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_module_path(path: str) -> bool:
    return path.endswith(_MODULE_SUFFIX)


def module_path(path: str) -> str:
    """Where the checker is told that the notebook's code lies: beside it, under a name that no import can reach."""
    return path.rpartition(".")[0] + _MODULE_SUFFIX if is_notebook(path) else path


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(1, f"Cannot read the file: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UnreadableError(1, f"The notebook is larger than the limit of {MAX_BYTES:,} bytes; clear its outputs")
    return data


def convert(data: bytes) -> Notebook:
    code: list[str] = []
    lines: list[str] = []
    origins: list[tuple[int, int]] = []
    shifts: dict[int, int] = {}
    unparsed: list[Problem] = []
    translator = magics.MagicsReader()
    for number, written in cells(data):
        python, problem = translator.cell(written)
        if problem is not None:
            unparsed.append(problem._replace(line=len(code) + problem.line))
        for line in python:
            code.append(line.text)
            lines.append(written[line.number - 1])
            origins.append((number, line.number))
            if line.shift:
                shifts[len(code)] = line.shift
    text = "".join(f"{line}\n" for line in code)
    if len(text) > source.MAX_BYTES:
        raise UnreadableError(1, f"The notebook's code is larger than the limit of {source.MAX_BYTES:,} bytes")
    return Notebook(text, lines, origins, shifts, unparsed)


def cells(data: bytes) -> list[tuple[int, list[str]]]:
    """The number and the lines of each Python cell."""
    if not data.strip():  # as editors leave a notebook that was created and never saved
        return []
    document = _document(data)
    if _language(document.get("metadata")) not in ("", "python", "python3", "ipython", "ipython3"):
        return []
    found = []
    for number, cell in enumerate(document["cells"], 1):
        if not isinstance(cell, dict) or cell.get("cell_type") not in ("code", "markdown", "raw", "heading"):
            raise UnreadableError(1, f'Cell {number} has no valid "cell_type"; open and save the notebook in Jupyter')
        if cell["cell_type"] != "code" or _inner(cell, "metadata", "vscode", "languageId") not in (None, "python"):
            continue
        written = cell.get("source")
        if isinstance(written, list) and all(isinstance(part, str) for part in written):
            written = "".join(written)
        if not isinstance(written, str):
            raise UnreadableError(1, f'Cell {number} has no valid "source"; open and save the notebook in Jupyter')
        found.append((number, re.split(r"\r\n|\r|\n", written)))
    return found


def _document(data: bytes) -> dict[str, Any]:
    if data.startswith(b"version https://git-lfs"):
        raise UnreadableError(1, 'The notebook is a Git LFS pointer; run "git lfs pull", or exclude it')
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        conflict = re.search(rb"^<{7} ", data, re.MULTILINE)
        cause = "it holds an unresolved merge conflict" if conflict else f"{error.msg} (column {error.colno})"
        raise UnreadableError(error.lineno, f"The notebook is not valid JSON: {cause}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableError(line, "The notebook is not valid UTF-8; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise UnreadableError(1, "The notebook's JSON is nested too deeply, or holds too long a number") from None
    version = _inner(document, "nbformat")
    if isinstance(version, int | float) and version < 4:
        raise UnreadableError(1, f"The notebook has the old format {version}; save it again in Jupyter to get format 4")
    if isinstance(version, int | float) and version >= 5:
        raise UnreadableError(1, f"The notebook has format {version}, and this typeddev reads 4; upgrade typeddev")
    if not isinstance(document, dict) or not isinstance(document.get("cells"), list):
        raise UnreadableError(1, 'The file is not a notebook: it has no list of "cells"')
    return document


def _inner(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _language(metadata: object) -> str:
    named = _inner(metadata, "language_info", "name") or _inner(metadata, "kernelspec", "language")
    return named.strip().lower() if isinstance(named, str) else ""
