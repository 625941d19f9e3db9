"""Signs in a file that one of its functions is meant for tensors on any device."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from typeddev._checker.units import Definition, Unit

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


def _heading(definition: Definition) -> str:
    return " ".join([definition.name, *map(ast.unparse, getattr(definition, "bases", ()))])
