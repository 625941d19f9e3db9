"""The project's settings: `[tool.typeddev]` in pyproject.toml, or `[typeddev]` in mypy.ini."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from typeddev._codes import ASSUMES_CPU, CODES, PARENT
from typeddev._rules.backends import NAMES as _BACKENDS

if TYPE_CHECKING:
    from typeddev._checker.report import Finding

FILE_NAMES = ("pyproject.toml", "mypy.ini", ".mypy.ini", "setup.cfg")
_ROOT_MARKS = (*FILE_NAMES, "setup.py", ".git")
SUFFIXES = (".py", ".ipynb")
# Hidden folders and virtual environments are skipped too. "build" and "dist" may be source, and are left to .gitignore.
SKIPPED_FOLDERS = frozenset(
    {"__pycache__", "__pypackages__", "node_modules", "site-packages", "dist-packages", "__MACOSX"}
)
KEYS = (
    "select",
    "ignore",
    "exclude",
    "respect-gitignore",
    "source-roots",
    "stub-paths",
    "default-device",
    "outside-tensors",
    "backends",
    "module-types",
    "fail-under",
    "baseline",
    "overrides",
)
_OVERRIDE_KEYS = ("paths", "select", "ignore")


class SettingsError(Exception):
    """The message names the file, the cause and the cure."""


@dataclass(frozen=True)
class Override:
    """Codes switched on or off for the files that match `paths`, or for all files when it is None."""

    paths: tuple[str, ...] | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    root: str  # absolute; patterns are relative to it
    file: str | None = None  # where the settings were read
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    respect_gitignore: bool = True
    source_roots: tuple[str, ...] = ()  # absolute
    default_device_known: bool = True
    baseline: str | None = None  # absolute
    overrides: tuple[Override, ...] = ()
    stub_paths: tuple[str, ...] = ()  # absolute
    backends: tuple[str, ...] = ("cuda",)
    fail_under: float | None = None  # in percent
    module_types: bool = True  # for the mypy plugin

    def shows(self, finding: Finding, path: str | os.PathLike[str]) -> bool:
        """Whether the finding is reported in the file at `path`. Ignore comments are the driver's business."""
        if self.excludes(path):
            return False
        choice = self.choice(finding.code, path)
        return not finding.opt_in if choice is None else choice

    def choice(self, code: str, path: str | os.PathLike[str]) -> bool | None:
        """True if the code is selected for this file, False if it is ignored, None if the settings are silent."""
        for layer in reversed((Override(None, self.select, self.ignore), *self.overrides)):
            if layer.paths is None or self.matches(layer.paths, path):
                for name in (code, PARENT):
                    if name in layer.ignore or name in layer.select:
                        return name not in layer.ignore
        return None

    def may_select(self, code: str) -> bool:
        """Tell whether the code is selected for any file."""
        selections = (self.select, *(each.select for each in self.overrides))
        return any(code in names or PARENT in names for names in selections)

    def excludes(self, path: str | os.PathLike[str], *, folder: bool = False) -> bool:
        return self.matches(self.exclude, path, folder=folder)

    def import_roots(self, projects: Sequence[str] = ()) -> list[str]:
        """The folders in which top-level modules are sought. `projects` are further roots, nearest first."""
        usual = [each for top in (*projects, self.root) for each in (top, os.path.join(top, "src"))]
        return list(dict.fromkeys([*self.source_roots, *filter(os.path.isdir, usual)]))

    def matches(self, patterns: tuple[str, ...], path: str | os.PathLike[str], *, folder: bool = False) -> bool:
        if not patterns:
            return False
        absolute, prefix = os.path.abspath(path), os.path.join(self.root, "")
        if not absolute.startswith(prefix):
            return False
        return _matcher(patterns)(absolute[len(prefix) :] + ("/" if folder else ""))


@functools.lru_cache(maxsize=256)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def load(start_dir: str | os.PathLike[str] = ".") -> Settings:
    """The nearest settings at or above `start_dir`, within its repository; the defaults if there are none."""
    start = os.path.abspath(start_dir)
    root = None
    for folder in upwards(start):
        if (settings := in_folder(folder)) is not None:
            return settings
        if root is None and is_root(folder):
            root = folder
    return Settings(root or start)


def is_root(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _ROOT_MARKS)


def repository(folder: str) -> str | None:
    """The top of the git repository that holds the folder."""
    *_, top = upwards(folder)
    return top if os.path.exists(os.path.join(top, ".git")) else None


def projects(folder: str) -> tuple[str, ...]:
    """The roots of the projects that hold the folder, nearest first. A monorepo has one for each part, and its own."""
    return tuple(filter(is_root, upwards(folder)))


def in_folder(folder: str) -> Settings | None:
    """The settings that this very folder holds, if any."""
    paths = (os.path.join(folder, name) for name in FILE_NAMES)
    found = [settings for path in paths if os.path.isfile(path) and (settings := from_file(path)) is not None]
    if len(found) > 1:
        raise SettingsError(f"{found[0].file} and {found[1].file} both hold typeddev's settings; keep them in one")
    return found[0] if found else None


def from_file(path: str | os.PathLike[str]) -> Settings | None:
    """The settings in a TOML or INI file, or None if it has no section for typeddev."""
    file = os.path.abspath(path)
    try:
        with open(file, "rb") as stream:
            data = stream.read()
        # Another tool's broken file is not ours to complain about. Zeros would hide our name in UTF-16.
        if b"typeddev" not in data.replace(b"\0", b"").lower():
            return None
        text = _text(data)
        table = _toml_table(text) if is_toml(file) else _ini_table(text)
        return None if table is None else _build(table, file)
    except OSError as error:
        raise SettingsError(f"{file}: Cannot read the settings: {error.strerror}") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None


def is_toml(file: str) -> bool:
    return file.lower().endswith(".toml")


def _text(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"Line {line} is not valid UTF-8; save the file as UTF-8") from None


def known_backends(names: Sequence[str], where: str) -> tuple[str, ...]:
    """Each once and in one order, so that the way they are spelled makes no other report."""
    for name in names:
        if name not in _BACKENDS:
            raise _unknown("backend", name, where, _BACKENDS)
    return tuple(name for name in _BACKENDS if name in names)


def percentage(value: object, where: str) -> float:
    try:
        number = float(str(value).strip(" \"'").removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number <= 100:
        raise SettingsError(f"{where} must be a percentage from 0 to 100, such as 80 or 92.5, not {value!r}")
    return number


def known_codes(names: Sequence[str], where: str) -> tuple[str, ...]:
    for name in names:
        if name != PARENT and name not in CODES:
            raise _unknown("code", name, where, (*CODES, PARENT))
    return tuple(names)


def _unknown(kind: str, name: str, where: str, known: Sequence[str]) -> SettingsError:
    import difflib

    close = [each for each in known if each == f"{PARENT}-{name}"] or difflib.get_close_matches(name.lower(), known, 1)
    guess = f' Did you mean "{close[0]}"?' if close else ""
    return SettingsError(f'Unknown {kind} "{name}" in {where}.{guess} The {kind}s are: {", ".join(known)}')


def upwards(folder: str) -> Iterator[str]:
    """The folder and those above it, up to the top of its repository."""
    while True:
        yield folder
        parent = os.path.dirname(folder)
        if parent == folder or os.path.exists(os.path.join(folder, ".git")):
            return
        folder = parent


def _toml_table(text: str) -> object:
    import tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"Not valid TOML: {error}") from None
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    for spelled in (*document, *(f"tool.{name}" for name in tools)):
        if spelled.lower() in ("typeddev", "tool.typeddev") and spelled != "tool.typeddev":
            raise SettingsError(f"The table [{spelled}] must be spelled [tool.typeddev]")
    return tools.get("typeddev")


def _ini_table(text: str) -> object:
    """The same table as TOML gives. A section `[typeddev:PATTERN, ...]` is an override."""
    import configparser

    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"), default_section="\0")
    try:
        parser.read_string(text, source="the file")
    except configparser.Error as error:
        raise SettingsError(f"Not a valid INI file: {' '.join(error.message.split())}") from None
    table: dict[str, Any] = {}
    found = False
    for section in parser.sections():
        name, colon, paths = (part.strip() for part in section.partition(":"))
        if name.lower() == "tool.typeddev" or (name.lower(), paths.lower()) == ("tool", "typeddev"):
            raise SettingsError(f"The section [{section}] must be spelled [typeddev]")
        if name.lower() != "typeddev":
            continue
        found = True
        if "overrides" in parser[section]:
            raise SettingsError('In an INI file, write "overrides" as sections such as [typeddev:tests/]')
        if colon:
            table.setdefault("overrides", []).append({**parser[section], "paths": paths})
        else:
            table.update(parser[section])
    return table if found else None


def _build(table: object, file: str) -> Settings:
    root = os.path.dirname(file)
    values = _keyed(table, KEYS, "typeddev's settings")
    default_device = _word(values, "default-device", ("cpu", "unknown"))
    overrides = values.get("overrides", [])
    if not isinstance(overrides, list):
        raise SettingsError("Write each override as [[tool.typeddev.overrides]], with double brackets")
    backends = known_backends(_strings(values, "backends"), '"backends"')
    if "backends" in values and not backends:
        raise SettingsError(f'"backends" must name at least one of {", ".join(_BACKENDS)}')
    baseline = _paths(values, "baseline")
    if len(baseline) > 1:
        raise SettingsError('"baseline" must name one file')
    outside = (ASSUMES_CPU.name,) if _word(values, "outside-tensors", ("unknown", "any")) == "any" else ()
    return Settings(
        root=root,
        file=file,
        select=(*_codes(values, "select"), *outside),
        ignore=_codes(values, "ignore"),
        exclude=_patterns(values, "exclude"),
        respect_gitignore=_word(values, "respect-gitignore", ("true", "false")) == "true",
        source_roots=_folders(values, "source-roots", root),
        default_device_known=default_device == "cpu",
        baseline=os.path.normpath(os.path.join(root, baseline[0])) if baseline else None,
        overrides=tuple(map(_override, overrides)),
        stub_paths=_folders(values, "stub-paths", root),
        backends=backends or Settings.backends,
        fail_under=percentage(values["fail-under"], '"fail-under"') if "fail-under" in values else None,
        module_types=_word(values, "module-types", ("true", "false")) == "true",
    )


def _override(table: object) -> Override:
    values = _keyed(table, _OVERRIDE_KEYS, "an override")
    if not (paths := _patterns(values, "paths")):
        raise SettingsError('An override needs "paths", such as paths = ["tests/"]')
    return Override(paths, _codes(values, "select"), _codes(values, "ignore"))


def _keyed(table: object, known: Sequence[str], where: str) -> dict[str, object]:
    if not isinstance(table, dict):
        raise SettingsError(f"Expected a table for {where}, with the keys {', '.join(known)}")
    values: dict[str, object] = {}
    for spelled, value in table.items():
        key = spelled.replace("_", "-")  # mypy's own keys have underscores
        if key not in known:
            raise _unknown("key", spelled, where, known)
        if key in values:
            raise SettingsError(f'"{key}" is given twice in {where}')
        values[key] = value
    return values


def _word(values: Mapping[str, object], key: str, allowed: Sequence[str]) -> str:
    """One of `allowed`, of which the first is the default."""
    word = str(values.get(key, allowed[0])).strip(" \"'").lower()
    word = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"}.get(word, word)
    if word not in allowed:
        raise SettingsError(f'"{key}" must be {" or ".join(allowed)}, not {values[key]!r}')
    return word


def _strings(values: Mapping[str, object], key: str) -> tuple[str, ...]:
    """A list of strings, or one string divided by commas and line ends, as mypy takes them."""
    value = values.get(key, [])
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text[1:].lstrip().startswith(('"', "'", "]")) and text.endswith("]"):
            text = text[1:-1]  # a TOML list, pasted into an INI file
        value = [item.strip().strip("\"'") for item in text.replace("\n", ",").split(",")]
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError(f'"{key}" must be a list of strings, not {value!r}')
    return tuple(item.strip() for item in value if item.strip())


def _codes(values: Mapping[str, object], key: str) -> tuple[str, ...]:
    return known_codes(_strings(values, key), f'"{key}"')


def _paths(values: Mapping[str, object], key: str) -> tuple[str, ...]:
    return tuple(path.replace("\\", "/").removeprefix("./") or "." for path in _strings(values, key))


def _folders(values: Mapping[str, object], key: str, root: str) -> tuple[str, ...]:
    folders = tuple(os.path.normpath(os.path.join(root, each)) for each in _paths(values, key))
    for folder in folders:
        if not os.path.isdir(folder):
            raise SettingsError(f'"{key}" names {folder}, which is not a folder')
    return folders


def _patterns(values: Mapping[str, object], key: str) -> tuple[str, ...]:
    return known_patterns(_strings(values, key), f'"{key}"')


def known_patterns(spelled: Sequence[str], where: str) -> tuple[str, ...]:
    """Patterns in .gitignore's language, also when written as "./tests" or with Windows' separators."""
    patterns = []
    for pattern in spelled:
        if pattern.startswith("^") or pattern.endswith("$") or "\\.py" in pattern:
            raise SettingsError(f'"{pattern}" in {where} is a regular expression; write a pattern as in .gitignore')
        slashed = pattern.replace("\\", "/")
        patterns.append(slashed[1:] if slashed.startswith("./") else slashed)
        try:
            _matcher((patterns[-1],))
        except Exception:  # pathspec's own errors and those of `re`, which differ between its versions
            raise SettingsError(f'"{pattern}" in {where} is not a valid pattern; write it as in .gitignore') from None
    return tuple(patterns)
