"""The files that checks share: which exist, and their parsed trees."""

from __future__ import annotations

import os

from typeddev._checker.source import reading
from typeddev._checker.source.parsed import ParsedFile


class Store:
    def __init__(self) -> None:
        self.overlays: dict[str, str] = {}
        self.characters = 0  # of all the files that are kept parsed
        self._files: dict[tuple[str, bool], ParsedFile] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def forget(self, path: str | None = None) -> None:
        """Forget one file, or all."""
        for key in list(self._files) if path is None else [(path, False), (path, True)]:
            if file := self._files.pop(key, None):
                self.characters -= file.size
                file.outlines.clear()  # they refer back to it
        self._listings.clear()

    def kept(self, path: str) -> ParsedFile | None:
        """Return the file as it was parsed, if it was."""
        return self._files.get((path, False)) or self._files.get((path, True))

    def exists(self, path: str) -> bool:
        folder, _, name = path.rpartition(os.sep)
        listing = self._listings.get(folder)
        if listing is None:
            try:
                listing = frozenset(os.listdir(folder + os.sep))
            except OSError:
                listing = frozenset()
            self._listings[folder] = listing
        return name in listing or path in self.overlays

    def data(self, path: str) -> bytes:
        overlay = self.overlays.get(path)
        return reading.read(path) if overlay is None else overlay.encode(errors="replace")

    def parsed(self, path: str, is_installed: bool = False) -> ParsedFile:
        """Return a parsed file, or raise `reading.UnreadableError`."""
        if (path, is_installed) not in self._files:
            data = self.data(path)
            if path in self.overlays:
                text = self.overlays[path].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
            else:
                text = reading.decode(data)
            tree = reading.parse(text)
            self._files[path, is_installed] = ParsedFile(path, text, tree, reading.digest(data), is_installed)
            self.characters += len(text)
        return self._files[path, is_installed]
