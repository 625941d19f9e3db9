"""Add options to a TOML or INI file, and keep its comments and layout."""

from __future__ import annotations

import abc
import configparser
import os
import re
import tomllib
from typing import Any

import tomlkit
from configupdater import ConfigUpdater
from tomlkit.exceptions import TOMLKitError

from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.errors import CommandError
from typeddev._config.mypy_config import listed
from typeddev._config.settings import is_toml

Sections = dict[str, Any]
Value = str | bool | list[str]


class ConfigFile(abc.ABC):
    """A configuration file, which need not exist yet. Edits stay in memory.

    A tool's section is `[tool.NAME]` in TOML, and `[NAME]` in an INI file.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.changes: list[str] = []  # in words, for the user
        self._text, self._line_end = "", "\n"
        try:
            if os.path.lexists(path):
                # A byte order mark is dropped, because mypy ignores a configuration that starts with one.
                with open(path, encoding="utf-8-sig") as stream:
                    self._text = stream.read()
                    self._line_end = "\r\n" if "\r\n" in (stream.newlines or ()) else "\n"
            self._sections = self._parse(self._text)
        except OSError as error:
            raise self._error(f"Cannot read the file: {error.strerror}") from None
        except UnicodeDecodeError:
            raise self._error("The file is not valid UTF-8; save it as UTF-8") from None
        except (ValueError, RecursionError, configparser.Error) as error:
            raise self._error(f"Correct the file's syntax first: {' '.join(str(error).split())}") from None

    @staticmethod
    def read(path: str) -> ConfigFile:
        return _Toml(path) if is_toml(path) else _Ini(path)

    @property
    def content(self) -> bytes:
        return self._text.replace("\n", self._line_end).encode()

    def has(self, tool: str) -> bool:
        return tool in self._sections

    def options(self, tool: str) -> dict[str, Any]:
        if not isinstance(options := self._sections.get(tool, {}), dict):
            raise self._error(f'"tool.{tool}" must be a table; write it as [tool.{tool}]')
        return options

    def add_section(self, tool: str, comments: tuple[str, ...] = ()) -> None:
        """Add an empty section at the end of the file, if the tool has none."""
        if not self.has(tool):
            lines = [self._header(tool), *(f"# {comment}" for comment in comments), ""]
            before = self._text + "\n" * (2 - self._text[-2:].count("\n")) if self._text else ""
            self._accept(before + "\n".join(lines), tool, {}, f"the section {self._header(tool)}")

    def add_option(self, tool: str, key: str, value: Value) -> None:
        """Add an option to a section that exists. A list's items join those that the option already has."""
        old = self.options(tool).get(key, [])
        if not isinstance(old, str | list):
            raise self._error(f'"{key}" in {self._header(tool)} must be a list of strings, not {old!r}')
        expected = [*value, *listed(old)] if isinstance(value, list) else value
        addition = f'"{key}"' if value is True else f'"{_ini_value(value)}" to "{key}"'
        what = f"{addition} in {self._header(tool)}"
        try:
            text = self._with_option(tool, key, value)
        except (ValueError, TOMLKitError, configparser.Error):
            raise self._refusal(what) from None
        self._accept(text, tool, {key: expected}, what)

    def _accept(self, text: str, tool: str, added: dict[str, Value], what: str) -> None:
        """Take the new text only if Python's own parser finds the addition in it, and no other change."""
        try:
            sections = self._parse(text)
        except (ValueError, configparser.Error):
            raise self._refusal(what) from None
        expected = {**self._sections, tool: self.options(tool) | added}
        if _comparable(sections, tool) != _comparable(expected, tool) or _comments(self._text) - _comments(text):
            raise self._refusal(what)
        self._text, self._sections = text, sections
        self.changes.append(f"Added {what}")

    def _refusal(self, what: str) -> CommandError:
        return self._error(f"The file's layout allows no safe edit; add {what} yourself, and run this again")

    def _error(self, message: str) -> CommandError:
        return CommandError(f"{relative(self.path)}: {message}. No file was changed")

    @abc.abstractmethod
    def _header(self, tool: str) -> str: ...

    @abc.abstractmethod
    def _parse(self, text: str) -> Sections: ...

    @abc.abstractmethod
    def _with_option(self, tool: str, key: str, value: Value) -> str: ...


class _Toml(ConfigFile):
    def _header(self, tool: str) -> str:
        return f"[tool.{tool}]"

    def _parse(self, text: str) -> Sections:
        document = tomllib.loads(text)
        if not isinstance(tools := document.pop("tool", {}), dict):
            raise ValueError('"tool" must be a table')
        return {**tools, "": document}

    def _with_option(self, tool: str, key: str, value: Value) -> str:
        document: Any = tomlkit.parse(self._text)
        table = document["tool"][tool]
        if key not in table:
            table[key] = value
        elif isinstance(table[key], str):
            table[key] = _ini_value([_ini_value(value), *listed(table[key])])
        else:
            table[key].extend(value)
        return tomlkit.dumps(document)


class _Ini(ConfigFile):
    def _header(self, tool: str) -> str:
        return f"[{tool}]"

    def _parse(self, text: str) -> Sections:
        parser = configparser.RawConfigParser()
        parser.read_string(text, source=os.path.basename(self.path))
        return {name: dict(parser[name]) for name in parser.sections()}

    def _with_option(self, tool: str, key: str, value: Value) -> str:
        updater = ConfigUpdater()
        updater.read_string(self._text.removesuffix("\n") + "\n")
        section, new = updater[tool], _ini_value(value)
        if key not in section:
            # The blank lines and comments that end a section often introduce the next one.
            if options := section.option_blocks():
                options[-1].add_after.option(key, new)
            else:
                section.insert_at(0).option(key, new)
            return str(updater)
        option = section[key]
        first, *rest = (option.value or "").split("\n")
        if rest:
            indent = re.findall(r"^[ \t]+", "".join(option.lines[1:]), re.MULTILINE) or ["    "]
            lines = [f"{new}, {first}" if first else f"{new},", *rest]
            option.set_values(lines, indent=indent[0], prepend_newline=not first)
        else:
            option.value = _ini_value([new, *listed(first)])
        return str(updater)


def _ini_value(value: Value) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def _comparable(sections: Sections, tool: str) -> Sections:
    """Return the sections with each of the tool's options as a set of items, however it is spelled."""
    options = sections.get(tool, {})
    return {**sections, tool: {key: {*(listed(value) or listed(str(value)))} for key, value in options.items()}}


def _comments(text: str) -> set[str]:
    return set(re.findall(r"(?:^[ \t]*;|#)[ \t]*(.*\S)", text, re.MULTILINE))
