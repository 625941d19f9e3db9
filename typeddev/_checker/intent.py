"""Signs in a file of how one of its functions is meant to be used."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from typeddev._checker import outlines
from typeddev._checker.units import DEFINITIONS, Definition, Unit, statements

Place: TypeAlias = tuple[Definition, ...]  # the functions and classes around some code, outermost first

_FOLLOWS_A_TENSOR = re.compile(
    r"(?:device *= *|\.to\()(?!args\.|cfg\.|config\.|opt\.|self\.device)[\w.\[\]]+\.device\b"
)
# Code that prepares data usually runs before anything is moved.
_PREPARES_DATA = re.compile(
    r"data(set|loader)|collat|process|transform(?!er)|extractor|augment|cpu|host|numpy|test|main", re.IGNORECASE
)
_USES_THE_CPU = re.compile(r"cpu|host|numpy|torch\.load|Loader", re.IGNORECASE)


def serves_any_device(unit: Unit, around: Sequence[Definition]) -> bool:
    """Whether a function is given nothing but its users' tensors, in a file that takes care to follow their devices."""
    if not around or _prepares_data(around) or not _FOLLOWS_A_TENSOR.search(unit.text):
        return False
    for user in _users(dict(_mentions(unit.tree.body, ())), around[-1].name):
        function = user[-1] if user else None
        if function is None or isinstance(function, ast.ClassDef) or _prepares_data(user):
            return False
        outline = outlines.of_function(unit, function)
        if outline.omits_device or _USES_THE_CPU.search(outline.text):
            return False
    return True


def runs_before_the_move(unit: Unit, around: Sequence[Definition]) -> bool:
    """Whether it is a method that the file calls only from constructors, as one that measures a dummy input is."""
    if len(around) != 2 or not isinstance(around[0], ast.ClassDef) or around[1].name in ("__init__", "forward"):
        return False
    places = dict(_mentions(unit.tree.body, (), only_calls=True))
    names = {user[-1].name if user else "" for user in _users(places, around[1].name, until="__init__")}
    is_entry = (name == "forward" or not _users(places, name) for name in names - {"__init__"})
    return "__init__" in names and "" not in names and not any(is_entry)


def _users(places: dict[Place, set[str]], name: str, until: str = "") -> list[Place]:
    """Each place that leads to a name, directly or not."""
    found: dict[Place, None] = {}
    pending = [name]
    while pending:
        wanted = pending.pop()
        new = [place for place, mentioned in places.items() if wanted in mentioned and place not in found]
        found |= dict.fromkeys(new)
        pending += [_called_as(place) for place in new if place and place[-1].name != until]
    return list(found)


def _called_as(place: Place) -> str:
    return place[0].name if place[-1].name == "__init__" else place[-1].name


def _mentions(body: list[ast.stmt], around: Place, only_calls: bool = False) -> Iterator[tuple[Place, set[str]]]:
    nodes: list[ast.AST] = []
    for statement in statements(body):
        if isinstance(statement, DEFINITIONS):
            yield from _mentions(statement.body, (*around, statement), only_calls)
        else:
            own = (part for part in ast.iter_child_nodes(statement) if isinstance(part, (ast.expr, ast.withitem)))
            nodes += [node for part in own for node in ast.walk(part)]
    if only_calls:
        nodes = [node.func for node in nodes if isinstance(node, ast.Call)]
    yield around, {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes}


def _prepares_data(around: Sequence[Definition]) -> bool:
    headings = (" ".join([each.name, *map(ast.unparse, getattr(each, "bases", ()))]) for each in around)
    return any(_PREPARES_DATA.search(heading) for heading in headings)
