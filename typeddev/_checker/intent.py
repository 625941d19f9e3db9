"""Signs in a file of how one of its functions is meant to be used."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from typeddev._checker.units import Definition, Unit, statements

_FOLLOWS_A_TENSOR = re.compile(
    r"(?:device *= *|\.to\()(?!args\.|cfg\.|config\.|opt\.|self\.device)[\w.\[\]]+\.device\b"
)
# Code that prepares data usually runs before anything is moved.
_PREPARES_DATA = re.compile(
    r"data(set|loader)|collat|process|transform(?!er)|extractor|augment|cpu|host|numpy|test", re.I
)


def serves_any_device(unit: Unit, around: Sequence[Definition]) -> bool:
    """Whether it is an entry point of a file whose other code takes care to follow its tensors' devices.

    A function that the file itself uses is judged by what it is given there.
    """
    if not around or any(_PREPARES_DATA.search(_heading(definition)) for definition in around):
        return False
    if not _FOLLOWS_A_TENSOR.search(unit.text):
        return False
    used = (getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(unit.tree))
    return around[-1].name not in used


def runs_before_the_move(unit: Unit, around: Sequence[Definition]) -> bool:
    """Whether it is a method that the file calls only from constructors, as one that measures a dummy input is."""
    if len(around) != 2 or not isinstance(around[0], ast.ClassDef) or around[1].name in ("__init__", "forward"):
        return False
    functions = [node for node in ast.walk(unit.tree) if isinstance(node, ast.FunctionDef)]
    uses = [(f.name, {node.attr for node in ast.walk(f) if isinstance(node, ast.Attribute)}) for f in functions]
    loose = (s for s in statements(unit.tree.body) if not hasattr(s, "body"))
    uses.append(("", {node.attr for s in loose for node in ast.walk(s) if isinstance(node, ast.Attribute)}))
    seen, pending = {"__init__"}, [around[1].name]
    while pending:
        name = pending.pop()
        callers = {caller for caller, used in uses if name in used}
        if not callers or "" in callers or name == "forward":
            return False
        pending += callers - seen
        seen |= callers
    return True


def _heading(definition: Definition) -> str:
    return " ".join([definition.name, *map(ast.unparse, getattr(definition, "bases", ()))])
