"""Ways through a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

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


def statements(body: Sequence[ast.stmt], deep: bool = False) -> Iterator[ast.stmt]:
    """In source order, through compound statements; if `deep`, through definitions too."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, ast.Match):
            pending += reversed([inner for case in statement.cases for inner in case.body])
        elif hasattr(statement, "body") and (deep or not isinstance(statement, DEFINITIONS)):
            handled = [inner for handler in getattr(statement, "handlers", ()) for inner in handler.body]
            after = [*getattr(statement, "orelse", ()), *getattr(statement, "finalbody", ())]
            pending += reversed([*statement.body, *handled, *after])


def targets(statement: ast.stmt) -> list[ast.expr]:
    """What a statement assigns to, with tuples flattened."""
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
    """Like `ast.walk`, without the nodes of operators and contexts, and several times as fast."""
    found = list(roots)
    for node in found:
        for name in _CHILDREN.get(type(node)) or _children(type(node)):
            child = getattr(node, name, None)
            if type(child) is list:
                found += [each for each in child if isinstance(each, ast.AST)]
            elif isinstance(child, ast.AST):
                found.append(child)
    return found


_CHILDREN: dict[type, tuple[str, ...]] = {ast.Name: ("id",), ast.Attribute: ("value",), ast.Constant: ("kind",)}


def _children(kind: type[ast.AST]) -> tuple[str, ...]:
    return _CHILDREN.setdefault(kind, tuple(name for name in kind._fields if name not in ("ctx", "op", "ops")))


def last_name(node: ast.AST) -> str:
    """The "c" of `a.b.c`, of `c`, and of a call of either."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def first_name(node: ast.AST) -> str:
    """The "a" of `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def receiver(call: ast.AST) -> ast.expr | None:
    """The `x` of `x.method()`."""
    return call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None


def argument(call: ast.AST, position: int) -> ast.expr | None:
    """A positional argument, where no starred one hides its position."""
    given = call.args[: position + 1] if isinstance(call, ast.Call) else []
    is_plain = len(given) > position and not any(isinstance(each, ast.Starred) for each in given)
    return given[position] if is_plain else None


def is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
