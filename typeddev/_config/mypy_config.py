"""mypy's configuration, for the command and the editor, which do not import mypy. The plugin asks mypy itself."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from typeddev._config.settings import is_toml, upwards

# In mypy's order: the first that has a section for mypy is its configuration.
FILE_NAMES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
_CONFIG_FOLDER = re.compile(r"\$(MYPY_CONFIG_FILE_DIR\b|\{MYPY_CONFIG_FILE_DIR\})")

Section = Mapping[str, object]


class MypyConfig(NamedTuple):
    folder: str
    options: Section
    per_module: tuple[tuple[str, Section], ...]  # each with one pattern of module names


def nearest(start: str, named_file: str | None = None) -> MypyConfig:
    """Return the configuration in `named_file`, or else the nearest one at or above the folder `start`."""
    files = [os.path.join(folder, name) for folder in upwards(start) for name in FILE_NAMES]
    candidates = files if named_file is None or named_file in files else [named_file, *files]
    return next(filter(None, map(_read, filter(os.path.isfile, candidates))), MypyConfig(start, {}, ()))


def search_path(start: str, named_file: str | None = None) -> list[str]:
    """Return the folders of `$MYPYPATH`, and then those of the nearest configuration's `mypy_path`."""
    config = nearest(start, named_file)
    found = [*filter(None, os.environ.get("MYPYPATH", "").split(os.pathsep))]
    for entry in listed(config.options.get("mypy_path"), "[,:]"):
        # mypy counts from its working directory, which is usually the folder of its configuration.
        expanded = os.path.expandvars(_CONFIG_FOLDER.sub(".", entry))
        found.append(os.path.join(config.folder, os.path.expanduser(expanded)))
    return list(dict.fromkeys(filter(os.path.isdir, map(os.path.abspath, found))))


def listed(value: object, separator: str = ",") -> list[str]:
    """Return the items of an option, which is a list or one string."""
    items = re.split(separator, value) if isinstance(value, str) else value if isinstance(value, list) else []
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def _read(file: str) -> MypyConfig | None:
    """Return None if the file does not configure mypy. One that is broken is for mypy to complain about."""
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read()
        return (_in_toml if is_toml(file) else _in_ini)(os.path.dirname(file), text) if "mypy" in text else None
    except (OSError, ValueError, RecursionError):
        return None


def _in_toml(folder: str, text: str) -> MypyConfig | None:
    import tomllib

    match tomllib.loads(text):
        case {"tool": {"mypy": dict(table)}}:
            overrides = table["overrides"] if isinstance(table.get("overrides"), list) else []
            sections = (each for each in overrides if isinstance(each, dict))
            per_module = tuple((pattern, each) for each in sections for pattern in listed(each.get("module")))
            return MypyConfig(folder, table, per_module)
    return None


def _in_ini(folder: str, text: str) -> MypyConfig | None:
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        return None
    named = (name for name in parser.sections() if name.startswith("mypy-"))
    per_module = tuple((pattern, parser[name]) for name in named for pattern in listed(name.removeprefix("mypy-")))
    return MypyConfig(folder, parser["mypy"], per_module) if "mypy" in parser else None
