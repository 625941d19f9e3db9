"""Whether mypy's own options ask for the proof of a file, so that the command and the editor give it too."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator

from typeddev._codes import PARENT, UNPROVED
from typeddev._config import mypy_config
from typeddev._config.mypy_config import MypyConfig, Section
from typeddev._config.settings import Settings

_COMMENT = re.compile(r"^# mypy: (.*)", re.MULTILINE)
_INLINE_OPTION = re.compile(r'((?:en|dis)able[-_]error[-_]code)\s*=\s*(?:"([^"]*)"|([\w-]+))')


class MypyProof:
    """It reads each configuration once, so make a new one for each run."""

    def __init__(self) -> None:
        self._nearest = functools.cache(mypy_config.nearest)

    def is_enabled(self, path: str, text: str, settings: Settings) -> bool:
        config = self._nearest(os.path.dirname(path), settings.file)
        sections = [config.options, *_sections_for(path, config, settings), *_inline_sections(text)]
        for section in reversed(sections):
            for key in ("enable_error_code", "disable_error_code"):  # within a section, enabling wins
                if not {UNPROVED.name, PARENT}.isdisjoint(mypy_config.listed(section.get(key))):
                    return key == "enable_error_code"
        return False


def _sections_for(path: str, config: MypyConfig, settings: Settings) -> list[Section]:
    """Return the sections that match a file, weakest first, as mypy ranks them."""
    if not config.per_module:
        return []
    names = list(_module_names(path, [config.folder, *settings.import_roots()]))
    matching = (each for each in config.per_module if any(map(_expression(each[0]).fullmatch, names)))
    return [section for _, section in sorted(matching, key=lambda each: _strength(each[0]))]


def _strength(pattern: str) -> tuple[int, int]:
    return (2, 0) if "*" not in pattern else (1, 0) if "*" in pattern[:-1] else (0, len(pattern))


def _expression(pattern: str) -> re.Pattern[str]:
    """Compile a pattern, in which a star stands for any number of a name's parts, for names that start with a dot."""
    return re.compile("".join(r"(\..*)?" if part == "*" else re.escape(f".{part}") for part in pattern.split(".")))


def _module_names(path: str, roots: list[str]) -> Iterator[str]:
    """Yield each name that mypy may know the file by, which depends on how it is run, with a dot in front."""
    top = os.path.dirname(path)
    while os.path.isfile(os.path.join(top, "__init__.py")) and os.path.dirname(top) != top:
        top = os.path.dirname(top)
    for root in (os.path.join(each, "") for each in (top, *roots)):
        if path.startswith(root):
            yield "." + os.path.splitext(path.removeprefix(root))[0].replace(os.sep, ".").removesuffix(".__init__")


def _inline_sections(text: str) -> Iterator[Section]:
    for options in _COMMENT.findall(text):
        yield {key.replace("-", "_"): quoted or bare for key, quoted, bare in _INLINE_OPTION.findall(options)}
