"""The parts of a plain annotation that could name a device."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev._checker.domain.annotations import Form
from typeddev._checker.domain.values import NONE, Dict, Ref, Scope, Seq, Value, cases, unwrap
from typeddev._checker.driver.inference.usage import members
from typeddev._checker.symbols.resolver import Resolver

_REPLACED = {
    "torch.Tensor": "Tensor",
    "torch.device": "Device",
    **{f"typeddev.{name}": name for name in ("Tensor", "Scalar", "Device", "DeviceLike")},
}
_TRANSPARENT = ("typing.Optional", "typing.Union")


def opened(node: ast.expr) -> ast.expr:
    """Return the expression inside a string annotation, at its place in the file, or else the node itself."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return node
    if node.lineno != node.end_lineno or node.end_col_offset != node.col_offset + len(node.value.encode()) + 2:
        return node
    try:
        inner = ast.parse(f"({' ' * node.col_offset}{node.value})", mode="eval").body
    except (SyntaxError, ValueError):
        return node
    return ast.increment_lineno(inner, node.lineno - 1)


def leaves(
    symbols: Resolver, scope: Scope, node: ast.expr, values: Sequence[Value] = ()
) -> Iterator[tuple[ast.expr, str, list[Value]]]:
    """Yield each part, the typeddev name that would replace it, and what `values` may hold there."""

    def walk(node: ast.expr, held: list[Value]) -> Iterator[tuple[ast.expr, str, list[Value]]]:
        node = opened(node)
        if isinstance(node, ast.BinOp):
            yield from walk(node.left, held)
            yield from walk(node.right, held)
            return
        named = symbols.names.resolve(node.value if isinstance(node, ast.Subscript) else node, scope)
        name = named.name if isinstance(named, Ref) else ""
        if not isinstance(node, ast.Subscript):
            if name in _REPLACED and node.lineno == node.end_lineno:
                yield node, _REPLACED[name], held
            return
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if name in _TRANSPARENT or name == "typing.Annotated" or name.startswith("jaxtyping."):
            for part in parts if name in _TRANSPARENT else parts[:1]:
                yield from walk(part, held)
            return
        form = symbols.annotation(node, scope).form
        if form is Form.TUPLE:
            for position, part in enumerate(parts):
                yield from walk(part, _inside(held, position, len(parts)))
        elif form in (Form.SEQUENCE, Form.MAPPING):
            yield from walk(parts[0 if form is Form.SEQUENCE else -1], _inside(held))

    return walk(node, list(values))


def _inside(held: list[Value], position: int | None = None, length: int = 0) -> list[Value]:
    """List the items of containers. A value that is not known to be one stands for its own items."""
    found: list[Value] = []
    for value in (unwrap(case) for each in held for case in cases(each)):
        if isinstance(value, Seq) and position is not None and value.items.exact:
            found += value.items.members[position : position + 1] if len(value.items.members) == length else ()
        elif isinstance(value, (Seq, Dict)):
            found += members(value)
        elif value is not NONE:
            found.append(value)
    return found
