"""Find the source of imported modules, noting every file that the answer depends on."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from typeddev._checker import source
from typeddev._checker.files import Files
from typeddev._checker.report import WHOLE
from typeddev._checker.units import Unit
from typeddev._checker.values import Namespace, Ref

# Modelled by name, so their source is never read.
LIBRARIES = {"torch", "typeddev", "numpy", "einops", "jaxtyping", "typing_extensions", *sys.stdlib_module_names}
MAX_IMPORTED = 8_000_000  # characters that one check reads, which bounds its memory; later imports are unknown


class Imports:
    """For one check."""

    def __init__(self, files: Files, roots: Sequence[str], installed: Sequence[str]) -> None:
        self.dependencies: dict[str, str] = {}
        self._files = files
        self._read = 0
        self._roots = roots
        self._installed = installed
        self._modules: dict[tuple[str, bool, str, int], Namespace | Ref] = {}
        self._found: dict[tuple[str, str, bool], Namespace | None] = {}
        self._units: dict[str, Unit | None] = {}

    def keep(self, unit: Unit) -> None:
        self._units[unit.path] = unit

    def uses(self) -> dict[str, list[str]]:
        return {path: sorted(unit.asked) for path, unit in self._units.items() if unit and WHOLE not in unit.asked}

    def module(self, importer: Unit, dotted: str, level: int) -> Namespace | Ref:
        key = (importer.folder, importer.is_installed, dotted, level)
        return self._modules.get(key) or self._modules.setdefault(key, self._seek(importer, dotted, level))

    def _seek(self, importer: Unit, dotted: str, level: int) -> Namespace | Ref:
        parts = dotted.split(".") if dotted else []
        found: Namespace | None
        if level:
            folder = importer.path
            for _ in range(level):
                folder = os.path.dirname(folder)
            found = self._package("", folder, importer.is_installed)
        elif parts[0] in LIBRARIES:
            return Ref(dotted)
        else:
            found = self._top(importer, parts.pop(0))
        for part in parts:
            found = found and self.submodule(found, part)
        return found or Ref("." * level + dotted)

    def submodule(self, package: Namespace, name: str) -> Namespace | None:
        if package.folder is None:
            return None
        return self._inside(package.folder, name, f"{package.dotted}.{name}", package.is_installed)

    def unit(self, namespace: Namespace) -> Unit | None:
        path = namespace.path
        if path is None:
            return None
        if path not in self._units:
            self._units[path] = self._load(path, namespace.is_installed) if self._read < MAX_IMPORTED else None
        return self._units[path]

    def _load(self, path: str, is_installed: bool) -> Unit | None:
        data = b""
        try:
            if is_installed:
                # Only annotations count there, so most files need no parsing.
                data = self._files.data(path)
                if b"typeddev" not in data and not os.path.basename(path).startswith("__init__."):
                    self.dependencies[path] = source.digest(data)
                    return None
            unit = self._files.unit(path)
        except source.UnreadableError:
            try:
                self.dependencies[path] = source.digest(self._files.data(path))
            except source.UnreadableError:
                self.dependencies[path] = ""
            return None
        unit.is_installed = is_installed
        unit.asked.clear()
        self._read += unit.size
        self.dependencies[path] = unit.digest
        return unit

    def _top(self, importer: Unit, name: str) -> Namespace | None:
        beside = top = importer.folder
        while self._exists(os.path.join(top, "__init__.py")) and os.path.dirname(top) != top:
            top = os.path.dirname(top)
        own = [] if importer.is_installed else list(dict.fromkeys([top, beside, *self._roots]))
        bare = None  # a folder without `__init__.py` counts only if nothing else has the name
        for folder in [*own, *self._installed]:
            found = self._inside(folder, name, name, is_installed=folder not in own)
            if found and found.path:
                return found
            bare = bare or found
        return bare

    def _inside(self, folder: str, name: str, dotted: str, is_installed: bool) -> Namespace | None:
        key = (folder, dotted, is_installed)
        if key not in self._found:
            self._found[key] = self._at(os.path.join(folder, name), dotted, is_installed)
        return self._found[key]

    def _at(self, base: str, dotted: str, is_installed: bool) -> Namespace | None:
        package = self._package(dotted, base, is_installed)
        if package.path:
            return package
        if path := self._file(base, is_installed):
            return Namespace(dotted, path, None, is_installed)
        return package if self._exists(base) else None

    def _package(self, dotted: str, folder: str, is_installed: bool) -> Namespace:
        return Namespace(dotted, self._file(os.path.join(folder, "__init__"), is_installed), folder, is_installed)

    def _file(self, base: str, is_installed: bool) -> str | None:
        for suffix in (".pyi", ".py") if is_installed else (".py", ".pyi"):
            if self._exists(base + suffix):
                return base + suffix
        return None

    def _exists(self, path: str) -> bool:
        if self._files.exists(path):
            return True
        self.dependencies.setdefault(path, "")
        return False
