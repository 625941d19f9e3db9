"""The hand-written parts of the stubs, for what no rule can say: moves, indexing, devices and containers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

_FOLDER = Path(__file__).with_name("templates")


def fill(name: str, **parts: Iterable[str]) -> list[str]:
    """The lines of a template, with the given lines in place of each `$part`."""
    text = Template(read(name)).substitute({part: "\n".join(lines) for part, lines in parts.items()})
    return text.splitlines()


def read(name: str) -> str:
    return (_FOLDER / f"{name}.pyi.in").read_text(encoding="utf-8")


def defined(lines: Iterable[str], indent: str = "") -> set[str]:
    """The functions, classes and attributes that these lines declare at one depth."""
    declaration = re.compile(rf"{indent}(?:def (\w+)|class (\w+)|(\w+): |from \S+ import \w+ as (\w+))")
    return {found[found.lastindex or 0] for line in lines if (found := declaration.match(line))}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]
