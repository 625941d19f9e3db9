"""Ways through a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Located: TypeAlias = ast.expr | ast.stmt | ast.arg


class Imported(NamedTuple):
    module: str
    level: int
    member: str  # empty for `import module`


Binding: TypeAlias = Imported | ast.stmt
_WITH_BLOCKS = frozenset(kind for kind in ast.stmt.__subclasses__() if {"body", "cases"} & {*kind._fields})
_COMPOUND = _WITH_BLOCKS.difference(DEFINITIONS)
_ASSIGNING = frozenset({ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For, ast.With})


def statements(body: Sequence[ast.stmt], deep: bool = False) -> list[ast.stmt]:
    """List statements in source order, through compound statements; if `deep`, through definitions too."""
    found: list[ast.stmt] = []
    entered = _WITH_BLOCKS if deep else _COMPOUND
    pending: list[Any] = [*reversed(body)]
    while pending:
        statement = pending.pop()
        found.append(statement)
        kind = type(statement)
        if kind not in entered:
            continue
        if kind is ast.Match:
            pending += reversed([inner for case in statement.cases for inner in case.body])
            continue
        if kind is ast.Try or kind is ast.TryStar:
            handled = [inner for handler in statement.handlers for inner in handler.body]
            pending += reversed([*handled, *statement.orelse, *statement.finalbody])
        elif "orelse" in kind._fields:
            pending += reversed(statement.orelse)
        pending += reversed(statement.body)
    return found


def targets(statement: ast.stmt) -> list[ast.expr]:
    """Return what a statement assigns to, with tuples flattened."""
    if type(statement) not in _ASSIGNING:
        return []
    if isinstance(statement, ast.Assign):
        pending = list(statement.targets)
    elif isinstance(statement, (ast.AugAssign, ast.For)) or (isinstance(statement, ast.AnnAssign) and statement.value):
        pending = [statement.target]
    elif isinstance(statement, ast.With):
        pending = [item.optional_vars for item in statement.items if item.optional_vars]
    else:
        return []
    found = []
    while pending:
        target = pending.pop()
        if isinstance(target, (ast.Tuple, ast.List)):
            pending += target.elts
        else:
            found.append(target.value if isinstance(target, ast.Starred) else target)
    return found


def bound_by(statement: ast.stmt) -> list[tuple[str, Binding]]:
    if isinstance(statement, DEFINITIONS):
        return [(statement.name, statement)]
    if isinstance(statement, ast.Import):
        modules = [
            (alias.asname, alias.name if alias.asname else alias.name.split(".")[0]) for alias in statement.names
        ]
        return [(name or module, Imported(module, 0, "")) for name, module in modules]
    if isinstance(statement, ast.ImportFrom):
        module, level = statement.module or "", statement.level
        return [(alias.asname or alias.name, Imported(module, level, alias.name)) for alias in statement.names]
    if type(statement).__name__ == "TypeAlias":  # the `type` statement of Python 3.12
        return [(vars(statement)["name"].id, statement)]
    return [(target.id, statement) for target in targets(statement) if isinstance(target, ast.Name)]


def on_self(target: ast.Attribute) -> bool:
    return isinstance(target.value, ast.Name) and target.value.id == "self"


def nodes(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """List nodes as `ast.walk` does, without those of operators and contexts, and several times as fast."""
    found: list[Any] = list(roots)
    for node in found:
        kind = type(node)
        if kind is ast.Name or kind is ast.Constant:
            continue
        if kind is ast.Attribute:
            found.append(node.value)
        elif kind is ast.Call:
            found += (node.func, *node.args, *node.keywords)
        else:
            for name in _CHILDREN.get(kind) or _children(kind):
                child = getattr(node, name, None)
                if type(child) is list:
                    found += [each for each in child if isinstance(each, ast.AST)]
                elif child is not None and isinstance(child, ast.AST):
                    found.append(child)
    return found


_CHILDREN: dict[type, tuple[str, ...]] = {}


def _children(kind: type[ast.AST]) -> tuple[str, ...]:
    return _CHILDREN.setdefault(kind, tuple(name for name in kind._fields if name not in ("ctx", "op", "ops")))


def last_name(node: ast.AST) -> str:
    """Return the "c" of `a.b.c`, of `c`, and of a call of either."""
    node = node.func if type(node) is ast.Call else node
    return node.id if type(node) is ast.Name else node.attr if type(node) is ast.Attribute else ""


def first_name(node: ast.AST) -> str:
    """Return the "a" of `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_none(node: ast.AST | None) -> bool:
    """Tell whether a node is the literal `None`."""
    return isinstance(node, ast.Constant) and node.value is None


def receiver(call: ast.AST) -> ast.expr | None:
    """Return the `x` of `x.method()`."""
    return call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None


def argument(call: ast.AST, position: int) -> ast.expr | None:
    """Return a positional argument, where no starred one hides its position."""
    given = call.args[: position + 1] if isinstance(call, ast.Call) else []
    is_plain = len(given) > position and not any(isinstance(each, ast.Starred) for each in given)
    return given[position] if is_plain else None


def is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
