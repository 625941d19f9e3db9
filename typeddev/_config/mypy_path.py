"""mypy's `mypy_path`, for the command and the editor, which do not import mypy. The plugin asks mypy itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from typeddev._config.settings import is_toml, upwards

# In mypy's order: the first that has a section for mypy is its configuration.
_FILE_NAMES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
_CONFIG_FOLDER = re.compile(r"\$(MYPY_CONFIG_FILE_DIR\b|\{MYPY_CONFIG_FILE_DIR\})")


def folders(start: str, named_file: str | None = None) -> list[str]:
    """`$MYPYPATH`, then the setting in `named_file` or in the nearest configuration at or above the folder `start`."""
    found = [*filter(None, os.environ.get("MYPYPATH", "").split(os.pathsep)), *_configured(start, named_file)]
    return list(dict.fromkeys(filter(os.path.isdir, map(os.path.abspath, found))))


def _configured(start: str, named_file: str | None) -> Iterator[str]:
    files = [os.path.join(folder, name) for folder in upwards(start) for name in _FILE_NAMES]
    for file in files if named_file is None or named_file in files else [named_file, *files]:
        if os.path.isfile(file) and (entries := _entries(file)) is not None:
            # mypy counts from its working directory, which is usually the folder of its configuration.
            folder = os.path.dirname(file)
            for entry in filter(None, map(str.strip, entries)):
                expanded = os.path.expandvars(_CONFIG_FOLDER.sub(".", entry))
                yield os.path.join(folder, os.path.expanduser(expanded))
            return


def _entries(file: str) -> list[str] | None:
    """None if the file does not configure mypy. One that is broken is for mypy to complain about."""
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read()
        if "mypy" not in text:
            return None
        value = _in_toml(text) if is_toml(file) else _in_ini(text)
    except (OSError, ValueError, RecursionError):
        return None
    if isinstance(value, list):
        return [each for each in value if isinstance(each, str)]
    return re.split("[,:]", value) if isinstance(value, str) else None


def _in_toml(text: str) -> object:
    import tomllib

    match tomllib.loads(text):
        case {"tool": {"mypy": dict(table)}}:
            return table.get("mypy_path", "")
    return None


def _in_ini(text: str) -> object:
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        return None
    return parser["mypy"].get("mypy_path", "") if "mypy" in parser else None
