"""The findings that a project has accepted for now. They are known by their code's text, never by their line."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from typeddev._checker.report import Finding
from typeddev._checker.source import digest
from typeddev._config.settings import SettingsError

_VERSION = 1
_TOOL = "typeddev"
_REWRITE = "write it again with typeddev check --write-baseline"


class Entry(NamedTuple):
    path: str  # from the project's root, with "/"
    scope: str
    code: str
    source: str


class _DamagedError(SettingsError):
    pass


def entry(finding: Finding, path: str, lines: Sequence[str], root: str) -> Entry:
    """The source is spelled so that a formatter, a comment or a new indentation leaves it the same."""
    span = finding.span
    rows = [line.encode(errors="replace") for line in lines[span.line - 1 : span.end_line]] or [b""]
    rows[-1] = rows[-1][: span.end_column]
    segment = b"\n".join(rows)[span.column :].decode(errors="ignore")
    text = re.sub(r"#[^\n]*|\\\n|\s", "", segment).replace('"', "'")
    text = re.sub(r",(?=[)\]}])", "", text)
    if len(text) > 100:
        text = f"{text[:80]}...{digest(text.encode(errors='replace'))[:12]}"
    return Entry(_name(path, root), finding.scope, finding.code, text)


def _name(path: str, root: str) -> str:
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path


class Baseline:
    """Raises `SettingsError` if the file cannot be used."""

    def __init__(self, file: str, root: str) -> None:
        self._root = root
        self._entries = _read(file)
        self._counts = Counter[str]()
        for key, number in self._entries.items():
            self._counts[key.path] += number

    def new(self, findings: Iterable[Finding], path: str, lines: Sequence[str]) -> list[Finding]:
        """Of a file's findings. An entry accepts as many as it counted, so one more copy of an old bug is new."""
        seen = Counter[Entry]()
        found = []
        for finding in findings:
            key = entry(finding, path, lines, self._root)
            seen[key] += 1
            if seen[key] > self._entries[key]:
                found.append(finding)
        return found

    def count(self, path: str) -> int:
        """How many findings are accepted in the file."""
        return self._counts[_name(path, self._root)]


def _read(file: str) -> Counter[Entry]:
    name = file.removeprefix(os.path.join(os.getcwd(), ""))
    try:
        with open(file, "rb") as stream:
            data = stream.read()
    except FileNotFoundError:
        raise SettingsError(f"{name}: There is no such baseline; run typeddev check --write-baseline {name}") from None
    except OSError as error:
        raise SettingsError(f"{name}: Cannot read the baseline: {error.strerror}") from None
    if not data.strip():
        raise _DamagedError(f"{name}: The baseline is empty; {_REWRITE}")
    foreign = SettingsError(f"{name}: The file is not a baseline of typeddev's; name another file")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        if not re.search(rf'"tool"\s*:\s*"{_TOOL}"'.encode(), data):
            raise foreign from None
        cause = "holds a merge conflict" if b"\n<<<<<<< " in data else f"is not valid JSON ({error})"
        raise _DamagedError(f"{name}: The baseline {cause}; {_REWRITE}") from None
    if not isinstance(document, dict) or document.get("tool") != _TOOL:
        raise foreign
    version, findings = document.get("version"), document.get("findings")
    if isinstance(version, int) and version > _VERSION:
        raise SettingsError(f"{name}: The baseline has version {version}, and this typeddev reads {_VERSION}; upgrade")
    if version != _VERSION or not isinstance(findings, list):
        raise _DamagedError(f'{name}: The baseline needs "version": {_VERSION} and a list of "findings"; {_REWRITE}')
    entries: Counter[Entry] = Counter()
    for position, item in enumerate(findings, 1):
        fields = item if isinstance(item, dict) else {}
        number = fields.get("count", 1)
        if type(number) is not int or not all(isinstance(fields.get(key), str) for key in Entry._fields):
            needs = f"the strings {', '.join(Entry._fields)} and a whole count"
            raise _DamagedError(f"{name}: Finding {position} of the baseline needs {needs}; {_REWRITE}")
        key = Entry(*(fields[key] for key in Entry._fields))
        entries[key._replace(path=key.path.replace("\\", "/"))] += number
    return entries


def updated(file: str, root: str, found: Iterable[Entry], checked: Collection[str]) -> tuple[str, int]:
    """The file's new text, and its total. Entries of files that were not checked stay, so a partial run loses none."""
    try:
        old = _read(file) if os.path.exists(file) else Counter()
    except _DamagedError:
        old = Counter()
    names = {_name(path, root) for path in checked}
    entries = Counter(found)
    for key, number in old.items():
        if key.path not in names and os.path.exists(os.path.join(root, key.path)):
            entries[key] = max(entries[key], number)
    # One finding to a line keeps diffs and merges readable.
    rows = ",\n".join(f"    {json.dumps({**key._asdict(), 'count': n})}" for key, n in sorted(entries.items()))
    findings = f"[\n{rows}\n  ]" if rows else "[]"
    return f'{{\n  "tool": "{_TOOL}",\n  "version": {_VERSION},\n  "findings": {findings}\n}}\n', entries.total()
