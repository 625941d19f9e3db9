"""The rule table. Its files are indexed on first use, and an entry is parsed only when it is asked for."""

from __future__ import annotations

import os
from collections.abc import KeysView
from functools import cache

from typeddev._rules.model import Layer, Operation
from typeddev._rules.notation import parse_layer, parse_overload

FORMAT = "# typeddev rules, format 1"


@cache
def operation(name: str) -> Operation | None:
    """Return the rule for "torch.add", "Tensor.add", "Tensor.T" and so on, or None if the table lacks it."""
    lines = _index("operations.txt").get(name)
    if lines is None:
        return None
    return Operation(name, tuple(map(parse_overload, lines)), is_property=lines[0][len(name)] != "(")


@cache
def layer(name: str) -> Layer | None:
    """Return the rule for a class of `torch.nn`, such as "Linear", or None if the table lacks it."""
    lines = _index("layers.txt").get(name)
    return parse_layer(lines[0]) if lines else None


def operation_names() -> KeysView[str]:
    return _index("operations.txt").keys()


def layer_names() -> KeysView[str]:
    return _index("layers.txt").keys()


@cache
def _index(filename: str) -> dict[str, list[str]]:
    # `importlib.resources` alone takes longer to import than the whole table takes to load.
    return read_entries(os.path.join(os.path.dirname(__file__), filename))


def read_entries(path: str) -> dict[str, list[str]]:
    """Read the lines of one of the table's files, by the name that they describe."""
    with open(path, encoding="utf-8") as file:
        header, *lines = file.read().splitlines()
    if header != FORMAT:
        raise ValueError(f'{path} starts with "{header}", but this typeddev reads "{FORMAT}". Reinstall typeddev')
    index: dict[str, list[str]] = {}
    for line in lines:
        if not line.startswith("#"):
            index.setdefault(line.partition(" ")[0].partition("(")[0], []).append(line)
    return index
