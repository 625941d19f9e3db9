"""The files that checks share: which exist, and their parsed trees."""

from __future__ import annotations

import os
from collections import OrderedDict

from typeddev._checker import source
from typeddev._checker.units import Unit

# A tree takes some 35 times the memory of its source, so this keeps them under about 300 MB.
MAX_KEPT_CHARACTERS = 8_000_000


class Files:
    def __init__(self) -> None:
        self.overlays: dict[str, str] = {}
        self._units: OrderedDict[str, Unit] = OrderedDict()
        self._listings: dict[str, frozenset[str]] = {}
        self._kept = 0

    def forget(self, path: str) -> None:
        if unit := self._units.pop(path, None):
            self._release(unit)
        self._listings.clear()

    def _release(self, unit: Unit) -> None:
        self._kept -= unit.size
        unit.outlines.clear()  # they refer back to it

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
        return source.read(path) if overlay is None else overlay.encode(errors="replace")

    def unit(self, path: str) -> Unit:
        """Raises `source.UnreadableError`."""
        if path in self._units:
            self._units.move_to_end(path)
            return self._units[path]
        data = self.data(path)
        if path in self.overlays:
            text = self.overlays[path].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        else:
            text = source.decode(data)
        unit = self._units[path] = Unit(path, text, source.parse(text), source.digest(data))
        self._kept += unit.size
        while self._kept > MAX_KEPT_CHARACTERS:
            self._release(self._units.popitem(last=False)[1])
        return unit
