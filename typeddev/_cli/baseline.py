"""The findings that a project has accepted for now. They are known by their code's text, never by their line."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from typeddev import _settings
from typeddev._checker.report import Finding
from typeddev._checker.source import digest
from typeddev._cli import atomic
from typeddev._cli.display import relative
from typeddev._cli.document import Document
from typeddev._cli.errors import CommandError

_VERSION = 1
_TOOL = "typeddev"
_REWRITE = "write it again with --write-baseline"


class Entry(NamedTuple):
    path: str  # from the project's root, with "/"
    scope: str
    code: str
    source: str


class _DamagedError(CommandError):
    pass


def entry(finding: Finding, document: Document, root: str) -> Entry:
    """The source is spelled so that a formatter, a comment or a new indentation leaves it the same."""
    text = re.sub(r"#[^\n]*|\\\n|\s", "", document.segment(finding.span)).replace('"', "'")
    text = re.sub(r",(?=[)\]}])", "", text)
    if len(text) > 100:
        text = f"{text[:80]}...{digest(text.encode(errors='replace'))[:12]}"
    return Entry(_name(document.path, root), finding.scope, finding.code, text)


def _name(path: str, root: str) -> str:
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path


class Baseline:
    def __init__(self, file: str, root: str) -> None:
        self._root = root
        self._entries = read(file)

    def accepts(self, finding: Finding, document: Document) -> bool:
        """Each entry accepts as many findings as it counted, so one more copy of an old bug is new."""
        key = entry(finding, document, self._root)
        self._entries[key] -= 1
        return self._entries[key] >= 0

    def unused(self, paths: Iterable[str]) -> int:
        names = {_name(path, self._root) for path in paths}
        return sum(number for key, number in self._entries.items() if number > 0 and key.path in names)


def read(file: str) -> Counter[Entry]:
    name = relative(file)
    try:
        with open(file, "rb") as stream:
            text = _settings.decode(stream.read())
    except FileNotFoundError:
        raise CommandError(f"{name}: There is no such baseline; create it with --write-baseline {name}") from None
    except OSError as error:
        raise CommandError(f"{name}: Cannot read the baseline: {error.strerror}") from None
    if not text.strip():
        raise _DamagedError(f"{name}: The baseline is empty; {_REWRITE}")
    foreign = CommandError(f"{name}: The file is not a baseline of typeddev's; name another file")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if not re.search(rf'"tool"\s*:\s*"{_TOOL}"', text):
            raise foreign from None
        cause = "holds a merge conflict" if "\n<<<<<<< " in text else f"is not valid JSON ({error})"
        raise _DamagedError(f"{name}: The baseline {cause}; {_REWRITE}") from None
    if not isinstance(document, dict) or document.get("tool") != _TOOL:
        raise foreign
    version, findings = document.get("version"), document.get("findings")
    if isinstance(version, int) and version > _VERSION:
        raise CommandError(f"{name}: The baseline has version {version}, and this typeddev reads {_VERSION}; upgrade")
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


def write(file: str, root: str, found: Iterable[Entry], checked: Collection[str]) -> int:
    """Entries for files that exist and were not checked stay, so a partial run loses nothing. Returns the total."""
    try:
        old = read(file) if os.path.exists(file) else Counter()
    except _DamagedError:
        old = Counter()
    names = {_name(path, root) for path in checked}
    entries = Counter(found)
    for key, number in old.items():
        if key.path not in names and os.path.exists(os.path.join(root, key.path)):
            entries[key] = number
    # One finding to a line keeps diffs and merges readable.
    rows = ",\n".join(f"    {json.dumps({**key._asdict(), 'count': n})}" for key, n in sorted(entries.items()))
    findings = f"[\n{rows}\n  ]" if rows else "[]"
    text = f'{{\n  "tool": "{_TOOL}",\n  "version": {_VERSION},\n  "findings": {findings}\n}}\n'
    try:
        os.makedirs(os.path.dirname(file), exist_ok=True)
        atomic.write(file, text.encode())
    except OSError as error:
        raise CommandError(f"{relative(file)}: Cannot write the baseline: {error.strerror}") from None
    return entries.total()
