"""A cache's file, which several processes may read and add to at once."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from typing import Any

from typeddev._checker.source import digest

_HEADING = b"typeddev cache 2"
_PACKAGE = os.path.abspath(os.path.join(__file__, os.pardir, os.pardir, os.pardir))


class Log:
    """Lines of JSON: a snapshot, then the changes since. A line that is lost or damaged just means checking again.

    `scope` names the file. Each line has a seal, which covers its content, the scope and the `maker`'s version.
    """

    def __init__(self, folder: str, scope: object, maker: str) -> None:
        identity = ascii((scope, sys.version_info[:2])).encode()  # the parser is Python's own
        self.path = os.path.join(folder, digest(identity))
        self._maker = identity + maker.encode()
        self._start = b""  # the seal of the snapshot that was read
        self._snapshot_size = self._position = 0

    @property
    def is_untidy(self) -> bool:
        """Tell whether there is no snapshot yet, or the changes take long to read beside it."""
        return not self._start or self._position > 1.5 * self._snapshot_size

    def read(self) -> Iterator[Any]:
        """Yield the records that are new since the last call, from the snapshot on if that was replaced."""
        with contextlib.suppress(OSError), open(self._regular_file(), "rb") as file:
            if not self._start or file.read(len(self._start)) != self._start:
                file.seek(0)
                line, self._start = file.readline(), b""
                if (body := self._unsealed(line)) is None:
                    return
                self._start_at(line)
                yield json.loads(body)
            file.seek(self._position)
            for line in file:
                if line.endswith(b"\n"):  # or it is still being written
                    self._position += len(line)
                    if (body := self._unsealed(line)) is not None:
                        yield json.loads(body)

    def append(self, record: object) -> None:
        if self._start:
            with contextlib.suppress(OSError), open(self._regular_file(), "ab", buffering=0) as file:
                file.write(self._sealed(record))

    def replace(self, snapshot: object) -> None:
        """Start the file anew. A cache that cannot be written is no error."""
        line, draft = self._sealed(snapshot), f"{self.path}.{os.urandom(6).hex()}"
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(draft, "xb") as file:
                file.write(line)
            os.replace(draft, self.path)
            self._start_at(line)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def _start_at(self, snapshot: bytes) -> None:
        self._start = snapshot[: snapshot.index(b"\t")]
        self._snapshot_size = self._position = len(snapshot)

    def _regular_file(self) -> str:
        """Return the path, unless it is a pipe, which would never open, or a link, which could lead anywhere."""
        if not stat.S_ISREG(os.lstat(self.path).st_mode):
            raise FileNotFoundError(self.path)
        return self.path

    def _seal(self, body: bytes) -> bytes:
        return b"%s %s" % (_HEADING, digest(self._maker + body).encode())

    def _sealed(self, record: object) -> bytes:
        body = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        return b"%s\t%s" % (self._seal(body), body)

    def _unsealed(self, line: bytes) -> bytes | None:
        seal, _, body = line.partition(b"\t")
        return body if seal == self._seal(body) else None


def version(*drivers: str) -> str:
    """Hash the checker and these other parts of typeddev, since an install from git keeps its version number."""
    files = []
    for part in ("_checker", "_rules", "_codes.py", *drivers):
        top = os.path.join(_PACKAGE, part)
        files += [top] if os.path.isfile(top) else []
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name != "__pycache__"]
            files += [os.path.join(folder, name) for name in names]
    contents = []
    for path in sorted(files):
        with open(path, "rb", buffering=0) as file:
            contents.append(file.read())
    return digest(b"\0".join(contents))
