"""Find the source of imported modules, noting every file that the answer depends on."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import typeddev_stubs

from typeddev._checker.domain.values import Namespace, Ref
from typeddev._checker.report import PRESENT, WHOLE
from typeddev._checker.source import reading
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.reading import UnreadableError
from typeddev._checker.source.store import Store
from typeddev._checker.symbols.memo import Memo, Read

# Modelled by name, so their source is never read.
LIBRARIES = {"torch", "typeddev", "numpy", "einops", "jaxtyping", "typing_extensions", *sys.stdlib_module_names}
SHIPPED_STUBS = os.path.join(os.path.dirname(typeddev_stubs.__file__), "libraries")


@cache
def _shipped() -> frozenset[str]:
    return frozenset(os.listdir(SHIPPED_STUBS))


class SearchPath(NamedTuple):
    """A file's imports are sought beside it (or its top package), then in `roots`, then in `installed`."""

    roots: Sequence[str] = ()
    installed: Sequence[str] = ()
    stubs: Sequence[str] = ()  # folders of device signatures, which overlay libraries


class Imports:
    def __init__(self, store: Store, memo: Memo, path: SearchPath) -> None:
        self.path = path
        self._store = store
        self._memo = memo
        self._stub_folders = tuple(os.path.join(folder, "") for folder in (*path.stubs, SHIPPED_STUBS))

    def source_of(self, importer: ParsedFile, dotted: str, level: int) -> Namespace | Ref:
        """Find a module as `module` does, but in its own package even if that has stubs."""
        found, (top, *parts) = self.module(importer, dotted, level), dotted.split(".")
        if isinstance(found, Namespace) or level or top in LIBRARIES:
            return found
        return self._below(self._top(importer, top), parts) or found

    def module(self, importer: ParsedFile, dotted: str, level: int) -> Namespace | Ref:
        key = ("module", importer.folder, importer.is_installed, dotted, level)
        return self._memo.get(key, lambda: self._seek(importer, dotted, level), Ref(dotted))

    def _seek(self, importer: ParsedFile, dotted: str, level: int) -> Namespace | Ref:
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
            top = parts.pop(0)
            if importer.path.endswith(".pyi") and importer.path.startswith(self._stub_folders):
                described = (self._below(package, parts) for package in self.stub_packages(top))
                if found := next((each for each in described if each and each.path), None):
                    return found
            found = self._top(importer, top)
            if found and found.is_installed and self.stub_packages(top):
                return Ref(dotted)  # its names must be those that the stubs use
        return self._below(found, parts) or Ref("." * level + dotted)

    def _below(self, found: Namespace | None, parts: Sequence[str]) -> Namespace | None:
        for part in parts:
            found = found and self.submodule(found, part)
        return found

    def stub_packages(self, name: str) -> list[Namespace]:
        """Return the stubs of a top-level package: the user's, then the shipped ones."""
        if name in sys.stdlib_module_names:
            return []
        folders = [*self.path.stubs, *([SHIPPED_STUBS] if name in _shipped() else [])]
        found = (self.inside(folder, name, name, is_installed=False) for folder in folders)
        return [each for each in found if each and not (each.path or "").endswith(".py")]

    def stub_library(self, file: ParsedFile) -> str:
        """Return the top-level package that a stub describes."""
        folder = next((each for each in self._stub_folders if file.path.startswith(each)), file.path)
        return file.path.removeprefix(folder).partition(os.sep)[0].removesuffix(".pyi")

    def submodule(self, package: Namespace, name: str) -> Namespace | None:
        if package.folder is None:
            return None
        return self.inside(package.folder, name, f"{package.dotted}.{name}", package.is_installed)

    def file(self, namespace: Namespace) -> ParsedFile | None:
        path, is_installed = namespace.path, namespace.is_installed
        if path is None:
            return None
        return self._memo.get(("file", path, is_installed), lambda: self._load(path, is_installed), None)

    def _load(self, path: str, is_installed: bool) -> ParsedFile | None:
        # Only annotations count in an installed package, so most of its files need no parsing.
        if not is_installed or os.path.basename(path).startswith("__init__.") or b"typeddev" in self._data(path):
            with suppress(UnreadableError):
                file = self._store.parsed(path, is_installed)
                self._memo.note(Read(path, file.digest))
                return file
        self._memo.note(Read(path, self._digest(path), WHOLE))
        return None

    def declarations(self, namespace: Namespace) -> ParsedFile | None:
        """Parse an installed module for its ordinary annotations, which `file` passes over."""
        if namespace.path:
            self._memo.note(Read(namespace.path, self._digest(namespace.path), WHOLE))
            with suppress(UnreadableError):
                return self._store.parsed(namespace.path, namespace.is_installed)
        return None

    def torch_release(self) -> str | None:
        """Return the release of the project's own torch, such as "2.16", or None if it has none."""
        return self._memo.get("torch release", self._read_torch_release, None)

    def _read_torch_release(self) -> str | None:
        for path in filter(self._exists, (os.path.join(each, "torch", "version.py") for each in self.path.installed)):
            self._memo.note(Read(path, self._digest(path), WHOLE))
            found = re.search(rb"^__version__\b.*?['\"](\d+\.\d+)", self._data(path), re.MULTILINE)
            return found[1].decode() if found else None
        return None

    def _data(self, path: str) -> bytes:
        try:
            return self._store.data(path)
        except UnreadableError:
            return b""

    def _digest(self, path: str) -> str:
        try:
            return reading.digest(self._store.data(path))
        except UnreadableError:
            return ""

    def _top(self, importer: ParsedFile, name: str) -> Namespace | None:
        beside = top = importer.folder
        while self._exists(os.path.join(top, "__init__.py")) and os.path.dirname(top) != top:
            top = os.path.dirname(top)
        own = [] if importer.is_installed else list(dict.fromkeys([top, beside, *self.path.roots]))
        bare = None  # a folder without `__init__.py` counts only if nothing else has the name
        for folder in [*own, *self.path.installed]:
            found = self.inside(folder, name, name, is_installed=folder not in own)
            if found and found.path:
                return found
            bare = bare or found
        return bare

    def inside(self, folder: str, name: str, dotted: str, is_installed: bool) -> Namespace | None:
        key = ("inside", folder, dotted, is_installed)
        return self._memo.get(key, lambda: self._at(os.path.join(folder, name), dotted, is_installed), None)

    def _at(self, base: str, dotted: str, is_installed: bool) -> Namespace | None:
        package = self._package(dotted, base, is_installed) if self._exists(base) else None
        if package and package.path:
            return package
        if path := self._source(base, is_installed):
            return Namespace(dotted, path, None, is_installed)
        return package

    def _package(self, dotted: str, folder: str, is_installed: bool) -> Namespace:
        return Namespace(dotted, self._source(os.path.join(folder, "__init__"), is_installed), folder, is_installed)

    def _source(self, base: str, is_installed: bool) -> str | None:
        """Find the file that stands for a module.

        A stub takes the place of its module if it has device annotations. Else the bodies tell more.
        """
        code, stub = (path if self._exists(path) else None for path in (f"{base}.py", f"{base}.pyi"))
        if code and stub and not is_installed:
            parsed_stub = self.file(Namespace("", stub, None, is_installed))
            return stub if parsed_stub and parsed_stub.imports_typeddev else code
        return stub or code

    def _exists(self, path: str) -> bool:
        exists = self._store.exists(path)
        self._memo.note(Read(path, PRESENT if exists else ""))
        return exists
