"""The digests of files, without reading those that have not been touched."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable

from typeddev._checker import source

# Clocks on some file systems tick this slowly, so a younger file could change again and keep its times.
_SETTLED_NS = 2_000_000_000
_FOLDER = "folder"


class Digests:
    def __init__(self, read: Callable[[str], bytes] = source.read) -> None:
        self._read = read
        self.known: dict[str, tuple[str, str]] = {}  # path -> (its size and times, its digest)
        self.learned = False

    def of(self, path: str) -> str:
        """As in `FileReport.dependencies`: "" when there is nothing to read, but a folder is something."""
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return ""
        if not stat.S_ISREG(status.st_mode):
            return _FOLDER if stat.S_ISDIR(status.st_mode) else ""
        signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        if path in self.known and self.known[path][0] == signature:
            return self.known[path][1]
        try:
            digest = source.digest(self._read(path))
        except source.UnreadableError:
            return ""
        if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_NS:
            self.known[path] = (signature, digest)
            self.learned = True
        return digest
