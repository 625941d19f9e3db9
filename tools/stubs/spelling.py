"""Torch's annotations, respelled without its private aliases, which come and go between releases."""

from __future__ import annotations

import ast
import re

import torch

_SIZES = "int | Sequence[int]"
_NAMES = {
    **{f"_{name}": name for name in ("bool", "int", "float", "complex", "str")},
    **{prefix + name: f"torch.{name}" for prefix in ("", "_") for name in ("dtype", "layout", "qscheme", "device")},
    **{name: f"torch.{name}" for name in ("memory_format", "Generator", "Size", "Stream", "SymInt")},
    **{name: f"torch.{name}" for name in ("SymFloat", "TypedStorage", "UntypedStorage")},
    **{name: name for name in ("bool", "int", "float", "complex", "str", "object", "Any", "None", "Self", "Tensor")},
    **{name: name for name in ("tuple", "list", "dict", "Sequence", "Iterable", "Callable", "Literal")},
    "DType": "torch.dtype",
    "DeviceLikeType": "torch.device | str | int",
    "IntLikeType": "int | torch.SymInt",
    "List": "list",
    "Module": "Module",
    "Number": "float",
    "PackedSequence": "PackedSequence",
    "Storage": "torch.UntypedStorage | torch.TypedStorage",
    "Tuple": "tuple",
    "_ratio_2_t": "float | Sequence[float]",
    "_ratio_3_t": "float | Sequence[float]",
    "_ratio_any_t": "float | Sequence[float]",
    "_shape_t": _SIZES,
    "_size": "Sequence[int]",
    "_symsize": "Sequence[int | torch.SymInt]",
}
_BARE = {"list": "list[Any]", "tuple": "tuple[Any, ...]", "dict": "dict[Any, Any]", "Callable": "Callable[..., Any]"}


def spell(node: ast.expr | None) -> str:
    """The annotation in our words. A type that we have no word for becomes Any."""
    return "" if node is None else union(*_members(node))


def union(*members: str) -> str:
    distinct = list(dict.fromkeys(part for member in members for part in split(member)))
    if "complex" in distinct:  # to a type checker, it includes them
        distinct = [member for member in distinct if member not in ("bool", "float", "int")]
    return "Any" if "Any" in distinct else " | ".join(sorted(distinct, key="None".__eq__))


def split(annotation: str, separator: str = " | ") -> list[str]:
    """Split at the separators that are outside brackets."""
    parts: list[str] = []
    for piece in annotation.split(separator):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += separator + piece
        else:
            parts.append(piece)
    return parts


def _members(node: ast.expr) -> list[str]:
    match node:
        case ast.BinOp(left, ast.BitOr(), right):
            return _members(left) + _members(right)
        case ast.Constant(str(quoted)):
            return _members(ast.parse(quoted, mode="eval").body)
        case ast.Constant(value):
            return ["..." if value is ... else repr(value)]
        case ast.List(items):
            return [f"[{', '.join(map(spell, items))}]"]
        case ast.Subscript(generic, inner):
            return _subscripted(ast.unparse(generic), inner.elts if isinstance(inner, ast.Tuple) else [inner])
    name = _name(ast.unparse(node))
    return [_BARE.get(name, name)]


def _subscripted(generic: str, arguments: list[ast.expr]) -> list[str]:
    if generic == "Literal":
        return [f"Literal[{', '.join(map(ast.unparse, arguments))}]".replace("'", '"')]
    if generic in ("Optional", "Union"):
        return [*map(spell, arguments), *["None"] * (generic == "Optional")]
    if generic.startswith("BroadcastingList"):
        return [spell(arguments[0]), f"Sequence[{spell(arguments[0])}]"]
    name = _name(generic)
    return [name if name == "Any" else f"{name}[{', '.join(map(spell, arguments))}]"]


def _name(dotted: str) -> str:
    if dotted.startswith("torch.return_types."):
        return dotted
    name = dotted.removeprefix("torch.").removeprefix("nn.")
    if re.fullmatch(r"_size_\w+_opt_t", name):
        return "int | Sequence[int | None] | None"
    if re.fullmatch(r"_size_\w+_t", name):
        return _SIZES
    layer = getattr(torch.nn, name, None)
    if name not in _NAMES and isinstance(layer, type) and issubclass(layer, torch.nn.Module):
        return f"torch.nn.{name}"
    return _NAMES.get(name, "Any")
