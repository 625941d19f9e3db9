"""Decide which of a project's files take mypy's plugin and typeddev's settings, and add them."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

from typeddev._cli.adopting.config_file import ConfigFile
from typeddev._cli.workspace import atomic
from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.errors import CommandError
from typeddev._config import mypy_config, settings

_PLUGIN = "typeddev.mypy"
# The type checkers that take no plugins, by their section in pyproject.toml, each with its own file.
_OTHER_CHECKERS = {
    "ty": "ty.toml",
    "pyrefly": "pyrefly.toml",
    "pyright": "pyrightconfig.json",
    "basedpyright": "pyrightconfig.json",
}
_SHARED_FILES = ("pyproject.toml", "setup.cfg")  # mypy reads these only if they have a section for it


class Setup:
    """The configuration of the project that holds a folder. Nothing is written before `save`."""

    def __init__(self, start: str) -> None:
        # Without a repository, a file further up may well be the home folder's.
        folders = list(settings.upwards(start)) if settings.repository(start) else [start]
        self.root = next(filter(settings.is_root, folders), start)
        self._folders = folders[folders.index(self.root) :]
        self._files: dict[str, ConfigFile] = {}
        self.old_settings = next(filter(None, map(settings.in_folder, self._folders)), None)
        self.mypy_file = self._mypy_file()
        self.other_checker = None if self.mypy_file else self._other_checker()

    def add_plugin(self) -> None:
        """Name the plugin in mypy's configuration. Start one only if mypy is installed and has no rival here."""
        is_new = self.mypy_file is None
        if self.mypy_file is None:
            if self.other_checker or importlib.util.find_spec("mypy") is None:
                return
            self.mypy_file = self._shared_file("mypy.ini")
        self.mypy_file.add_section("mypy")
        if _PLUGIN not in mypy_config.listed(self.mypy_file.options("mypy").get("plugins")):
            self.mypy_file.add_option("mypy", "plugins", [_PLUGIN])
        if is_new:
            # Many of the libraries that models use have no types.
            self.mypy_file.add_option("mypy", "ignore_missing_imports", True)
            # In folders without `__init__.py`, mypy would stop at two files of one name, or at one file with two.
            self.mypy_file.add_option("mypy", "explicit_package_bases", True)
            source = Path(self.root, "src")
            if source.is_dir() and not (source / "__init__.py").exists() and any(source.glob("*/__init__.py")):
                self.mypy_file.add_option("mypy", "mypy_path", "src")

    def add_settings(self) -> ConfigFile:
        """Return the file with typeddev's section, which is added if the project has none."""
        if self.old_settings and self.old_settings.file:
            return self._file(self.old_settings.file)
        is_own = self.mypy_file and os.path.dirname(self.mypy_file.path) == self.root
        file = self.mypy_file if self.mypy_file and is_own else self._shared_file("pyproject.toml")
        example = '["device-unproved"]' if settings.is_toml(file.path) else "device-unproved"
        file.add_section("typeddev", ("To refuse every unknown device in annotated functions:", f"select = {example}"))
        return file

    @property
    def changed(self) -> list[ConfigFile]:
        return [file for file in self._files.values() if file.changes]

    def require_writable(self) -> None:
        for file in self.changed:
            try:
                if os.path.exists(file.path):
                    atomic.check_writable(file.path)
            except OSError as error:
                raise _unwritable(file, error) from None

    def save(self) -> None:
        for file in self.changed:
            try:
                atomic.write(file.path, file.content)
            except OSError as error:
                raise _unwritable(file, error) from None

    def _file(self, path: str) -> ConfigFile:
        if path not in self._files:
            self._files[path] = ConfigFile.read(path)
        return self._files[path]

    def _existing(self, names: tuple[str, ...], folders: list[str]) -> list[str]:
        return list(filter(os.path.lexists, (os.path.join(folder, name) for folder in folders for name in names)))

    def _mypy_file(self) -> ConfigFile | None:
        for file in map(self._file, self._existing(mypy_config.FILE_NAMES, self._folders)):
            if file.has("mypy") or os.path.basename(file.path) not in _SHARED_FILES:
                return file
        return None

    def _other_checker(self) -> str | None:
        pyprojects = [*map(self._file, self._existing(("pyproject.toml",), self._folders))]
        for name, own_file in _OTHER_CHECKERS.items():
            if self._existing((own_file,), self._folders) or any(file.has(name) for file in pyprojects):
                return name
        return None

    def _shared_file(self, otherwise: str) -> ConfigFile:
        """Return the file that the project's tools share, or else a new one of the given name."""
        return self._file(next(iter(self._existing(_SHARED_FILES, [self.root])), os.path.join(self.root, otherwise)))


def _unwritable(file: ConfigFile, error: OSError) -> CommandError:
    return CommandError(f"{relative(file.path)}: Cannot write the file: {error.strerror}")
