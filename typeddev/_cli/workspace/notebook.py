"""Read a Jupyter notebook as one Python module, line for line, so that each finding maps back to its cell."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass
from itertools import chain
from typing import Any

from typeddev._checker import source
from typeddev._checker.source import UnreadableError

# Outputs make up most of a notebook, so the limit is on the file; the checker's own limit applies to its code.
MAX_BYTES = 500_000_000
# The body of these cell magics is Python that runs in the notebook's namespace.
_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "typeddev"})
_MODULE_SUFFIX = "-ipynb.py"
_ESCAPE = re.compile(r"\s*([%!?]|[\w.*]+\?{1,2}\s*$)")
_CAPTURE = re.compile(r"(\s*[\w.,()\[\] ]+=\s*)(!|%[A-Za-z])")
_TIMED = re.compile(r"\s*%time\s+(?=[^\s-])")
_AUTOMAGIC = re.compile(r"\s*(pip|conda|mamba|uv|cd|ls|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib)\s+[^\s=(]")


@dataclass(frozen=True)
class Notebook:
    text: str  # the module that the checker sees
    lines: list[str]  # as the user wrote them, one for each line of `text`
    origins: list[tuple[int, int]]  # for each line, its cell (from 1, among all cells) and its line in the cell
    shifts: dict[int, int]  # for a line that lost a prefix or an indentation, by how many characters


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def is_module_path(path: str) -> bool:
    return path.endswith(_MODULE_SUFFIX)


def module_path(path: str) -> str:
    """Where the checker is told that the notebook's code lies: beside it, under a name that no import can reach."""
    return path.removesuffix(".ipynb") + _MODULE_SUFFIX if is_notebook(path) else path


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
    for number, written in cells(data):
        for index, (line, shift) in enumerate(_python(written)):
            code.append(line)
            origins.append((number, index + 1))
            if shift:
                shifts[len(code)] = shift
        lines += written
    text = "".join(f"{line}\n" for line in code)
    if len(text) > source.MAX_BYTES:
        raise UnreadableError(1, f"The notebook's code is larger than the limit of {source.MAX_BYTES:,} bytes")
    return Notebook(text, lines, origins, shifts)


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


def _python(written: list[str]) -> list[tuple[str, int]]:
    """Each line as plain Python, with the number of characters that were cut from its start."""
    lines = list(written)
    for index, line in enumerate(lines):
        if line.lstrip().startswith("%%"):
            if "".join(line.lstrip()[2:].split()[:1]) not in _PYTHON_CELL_MAGICS:
                return [("", 0)] * len(lines)
            lines[index] = ""
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    # IPython runs a cell that is indented as a whole.
    dedented = textwrap.dedent("\n".join(lines)).split("\n")
    shifts = [len(old) - len(new) if new else 0 for old, new in zip(lines, dedented, strict=True)]
    lines = dedented
    # Only a line that Python refuses is taken for a magic, so "%" and "!=" in strings and brackets stay as they are.
    while (failed := _first_error(lines)) is not None:
        suspects = chain((failed, max(failed - 1, 0)), range(len(lines)))
        magic = next((each for each in suspects if _is_magic(lines[each])), None)
        if magic is None:
            break  # a real syntax error, which the checker reports
        shifts[magic] += _replace_magic(lines, magic)
    return list(zip(lines, shifts, strict=True))


def _first_error(lines: list[str]) -> int | None:
    try:
        source.parse("\n".join(lines))
    except UnreadableError as error:
        return min(error.problem.line, len(lines)) - 1
    return None


def _is_magic(line: str) -> bool:
    return bool(_ESCAPE.match(line) or _CAPTURE.match(line) or (_AUTOMAGIC.match(line) and not _parses(line)))


def _parses(line: str) -> bool:
    return _first_error([line.strip()]) is None


def _replace_magic(lines: list[str], index: int) -> int:
    line = lines[index]
    indent = line[: len(line) - len(line.lstrip())]
    if (timed := _TIMED.match(line)) and _parses(line[timed.end() :]):
        lines[index] = indent + line[timed.end() :]
        return timed.end() - len(indent)
    captured = _CAPTURE.match(line)
    lines[index] = f"{captured[1]}get_ipython()" if captured else f"{indent}pass"
    while line.endswith("\\") and index + 1 < len(lines):
        index += 1
        line, lines[index] = lines[index], ""
    return 0
