"""Reports kept between runs. One is used only while its file, and what it used of other files, is the same."""

from __future__ import annotations

import contextlib
import json
import os
import sys

import typeddev
from typeddev._checker.report import WHOLE, FileReport
from typeddev._checker.source import digest
from typeddev._cli.workspace import atomic, document, report_codec
from typeddev._cli.workspace.scope import Scope
from typeddev._config.digests import Digests

FOLDER = ".typeddev_cache"
_VERSION = 1
_PACKAGE = os.path.dirname(os.path.abspath(typeddev.__file__))
_SOURCES = ("_checker", "_rules", "_codes.py", "_cli/workspace")
_MARKERS = {".gitignore": b"*\n", "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n"}

_Input = tuple[str, str]  # a path, and its digest at the time


class Cache:
    """One file for each scope: a line with a seal, then JSON. Any fault in it just means checking again.

    The seal covers the content, the scope, the checker's own source and the Python whose parser it used.
    Fingerprints, uses and reports stay JSON text until they are needed, which most never are.
    """

    def __init__(self, folder: str, scope: Scope) -> None:
        identity = repr((tuple(scope), sys.version_info[:2])).encode()
        self._path = os.path.join(folder, digest(identity))
        self._maker = identity + _checker_digest().encode()
        self._digests = Digests(document.read)
        self._numbers: dict[_Input, int] = {}  # each once, since most files share their imports
        self._inputs: list[_Input] = []
        self._fingerprints: dict[str, str] = {}  # by the digest of the file
        # path -> (the numbers of its inputs, its own first; the names that it used of each; its report)
        self._entries: dict[str, tuple[list[int], str, str]] = {}
        self._now: dict[str, str] = {}
        self._changes: dict[_Input, set[str]] = {}
        self._is_changed = False
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            if os.path.isfile(self._path):  # reading a pipe would never end
                self._load()

    def _seal(self, body: bytes) -> bytes:
        return f"typeddev cache {_VERSION} {digest(self._maker + body)}".encode()

    def _load(self) -> None:
        with open(self._path, "rb") as file:
            seal, body = file.readline().rstrip(b"\n"), file.read()
        if seal == self._seal(body):
            self._digests.known, inputs, self._fingerprints, self._entries = json.loads(body)
            self._inputs = [(path, each) for path, each in inputs]
            self._numbers = {each: number for number, each in enumerate(self._inputs)}

    def _digest(self, path: str) -> str:
        if path not in self._now:
            self._now[path] = self._digests.of(path)
        return self._now[path]

    def _number(self, key: _Input) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._inputs)
            self._inputs.append(key)
        return self._numbers[key]

    def knows(self, path: str) -> bool:
        """Whether the file was checked as it is now. Ask before a check, so that `put` can tell a change under it."""
        now = self._digest(path)
        return path in self._entries and self._inputs[self._entries[path][0][0]][1] == now

    def get(self, path: str) -> FileReport | None:
        """`put` the files that it does not know first: their fingerprints tell which importers are affected."""
        if not self.knows(path):
            return None
        numbers, uses, text = self._entries[path]
        inputs = list(map(self._inputs.__getitem__, numbers))
        if edited := [index for index, (each, then) in enumerate(inputs) if self._digest(each) != then]:
            used = json.loads(uses)
            for index in edited:
                if used[index] is None or not self._changed(inputs[index]).isdisjoint([WHOLE, *used[index]]):
                    return None
            inputs = [(each, self._now[each]) for each, _ in inputs]
            self._entries[path], self._is_changed = (list(map(self._number, inputs)), uses, text), True
        report = report_codec.loads(path, text)
        report.dependencies = dict(inputs[1:])
        return report

    def _changed(self, key: _Input) -> set[str]:
        """The global names that are bound otherwise than they were."""
        if key not in self._changes:
            then, now = (json.loads(self._fingerprints.get(each, "{}")) for each in (key[1], self._now[key[0]]))
            self._changes[key] = {name for name, _ in then.items() ^ now.items()} if then and now else {WHOLE}
        return self._changes[key]

    def put(self, path: str, report: FileReport) -> None:
        # A failure to read may pass without the content changing, as when a permission is granted.
        if report.unreadable is not None or self._digest(path) != self._digests.of(path):
            return
        inputs, text = {path: self._now[path], **report.dependencies}, report_codec.dumps(report)
        # Any edit may move a place that the report names.
        uses = [report.uses[each] if each in report.uses and json.dumps(each) not in text else None for each in inputs]
        self._entries[path] = (list(map(self._number, inputs.items())), _compact(uses), text)
        self._fingerprints[self._now[path]] = _compact(report.fingerprint)
        self._is_changed = True

    def save(self) -> None:
        """A cache that cannot be written is no error."""
        if not (self._is_changed or self._digests.learned):
            return
        kept: dict[int, int] = {}  # old number -> new number
        entries = {
            path: ([kept.setdefault(each, len(kept)) for each in numbers], *rest)
            for path, (numbers, *rest) in self._entries.items()
            if path in self._now or os.path.exists(path)
        }
        inputs = [self._inputs[number] for number in kept]
        known = {path: self._digests.known[path] for path, _ in inputs if path in self._digests.known}
        fingerprints = {each: self._fingerprints[each] for _, each in inputs if each in self._fingerprints}
        body = _compact([known, inputs, fingerprints, entries]).encode()
        with contextlib.suppress(OSError):
            make_folder(os.path.dirname(self._path))
            atomic.overwrite(self._path, self._seal(body) + b"\n" + body)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def make_folder(folder: str) -> None:
    """Only a new folder is marked as a cache: one that the user named may hold their own files."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        for name, content in _MARKERS.items():
            atomic.overwrite(os.path.join(folder, name), content)


def _checker_digest() -> str:
    files = []
    for name in _SOURCES:
        top = os.path.join(_PACKAGE, name)
        files += [top] if os.path.isfile(top) else []
        for folder, _, names in os.walk(top):
            if os.path.basename(folder) != "__pycache__":
                files += [os.path.join(folder, each) for each in names]
    digests = Digests()
    return digest(" ".join(digests.of(file) for file in sorted(files)).encode())
