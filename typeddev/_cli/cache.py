"""Reports kept between runs. One is used only while its file and all that it depended on have the same content."""

from __future__ import annotations

import contextlib
import json
import os
import sys

from typeddev._checker.report import FileReport
from typeddev._checker.source import digest
from typeddev._cli import atomic, report_codec
from typeddev._cli.digests import Digests
from typeddev._cli.scope import Scope

FOLDER = ".typeddev_cache"
_VERSION = 1
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_SOURCES = ("_checker", "_rules", "_codes.py", "_cli/notebook.py", "_cli/report_codec.py", "_cli/scope.py")
_MARKERS = {".gitignore": b"*\n", "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n"}


class Cache:
    """One file for each scope: a line with a seal, then JSON. Any fault in it just means checking again.

    The seal covers the content, the scope, the checker's own source and the Python whose parser it used.
    """

    def __init__(self, folder: str, scope: Scope) -> None:
        identity = repr((tuple(scope), sys.version_info[:2])).encode()
        self._path = os.path.join(folder, digest(identity))
        self._maker = identity + _checker_digest().encode()
        self._digests = Digests()
        self._inputs: list[tuple[str, str]] = []  # each (path, digest) once, since most files share their imports
        self._entries: dict[str, tuple[list[int], str]] = {}  # path -> (indices into the inputs, report)
        self._now: dict[str, str] = {}
        self._fresh: dict[str, FileReport] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            self._load()

    def _seal(self, body: bytes) -> bytes:
        return f"typeddev cache {_VERSION} {digest(self._maker + body)}".encode()

    def _load(self) -> None:
        with open(self._path, "rb") as file:
            seal, body = file.readline().rstrip(b"\n"), file.read()
        if seal == self._seal(body):
            known, inputs, self._entries = json.loads(body)
            self._digests, self._inputs = Digests(known), [(path, each) for path, each in inputs]

    def _digest(self, path: str) -> str:
        if path not in self._now:
            self._now[path] = self._digests.of(path)
        return self._now[path]

    def get(self, path: str) -> FileReport | None:
        self._digest(path)  # taken before the check, so that `put` can tell if the file changed under it
        if path not in self._entries:
            return None
        indices, text = self._entries[path]
        inputs = dict(map(self._inputs.__getitem__, indices))
        if any(self._digest(each) != then for each, then in inputs.items()):
            return None
        report = report_codec.loads(path, text)
        del inputs[path]
        report.dependencies = inputs
        return report

    def put(self, path: str, report: FileReport) -> None:
        # A failure to read may pass without the content changing, as when a permission is granted.
        if report.unreadable is None and self._digest(path) == self._digests.of(path):
            self._fresh[path] = report

    def save(self) -> None:
        """A cache that cannot be written is no error."""
        if not (self._fresh or self._digests.learned):
            return
        numbers: dict[tuple[str, str], int] = {}
        entries = {}
        for path, (indices, text) in self._entries.items():
            if path not in self._fresh and (path in self._now or os.path.exists(path)):
                entries[path] = ([numbers.setdefault(self._inputs[each], len(numbers)) for each in indices], text)
        for path, report in self._fresh.items():
            inputs = {**report.dependencies, path: self._now[path]}.items()
            entries[path] = ([numbers.setdefault(each, len(numbers)) for each in inputs], report_codec.dumps(report))
        known = {path: self._digests.known[path] for path, _ in numbers if path in self._digests.known}
        body = json.dumps([known, list(numbers), entries], separators=(",", ":")).encode()
        with contextlib.suppress(OSError):
            _make_folder(os.path.dirname(self._path))
            atomic.write(self._path, self._seal(body) + b"\n" + body, durable=False)


def _make_folder(folder: str) -> None:
    """Only a new folder is marked as a cache: one that the user named may hold their own files."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        for name, content in _MARKERS.items():
            atomic.write(os.path.join(folder, name), content, durable=False)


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
