"""Find the nodes that enclose a node, and the variables that are sure to be bound there."""

from __future__ import annotations

import ast
import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

from typeddev._checker.source import syntax

Chain: TypeAlias = Sequence[ast.AST]  # a node, last after all that enclose it
SCOPES = (ast.Module, ast.Lambda, *syntax.DEFINITIONS)


def chain(tree: ast.AST, node: ast.AST) -> Chain:
    """Return the path from the tree's root to the node, which is empty if the node is not in the tree."""
    pending: list[Chain] = [[tree]]
    while pending:
        path = pending.pop()
        if path[-1] is node:
            return path
        pending += ([*path, child] for child in _towards(path[-1], node))
    return []


def scope(path: Chain) -> ast.AST:
    """Return the innermost function, class or module around the end of the chain."""
    return next(node for node in reversed(path[:-1]) if isinstance(node, SCOPES))


def start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def earlier(child: ast.AST, parent: ast.AST) -> Sequence[ast.stmt]:
    """Return the statements that stand before the child in its block."""
    for _, block in ast.iter_fields(parent) if isinstance(child, ast.stmt) else ():
        if isinstance(block, list) and child in block:
            return block[: block.index(child)]
    return ()


def is_bound(name: str, path: Chain) -> bool:
    """Tell whether a variable that may be bound where the chain ends is bound there on every path."""
    owner = scope(path)
    for parent, child in pairwise(path[path.index(owner) :]):
        binders = _binders(parent).get(name, set()) if isinstance(child, ast.stmt) else set()
        is_in_head = any(not isinstance(each, ast.stmt) for each in binders)  # a parameter, or a loop's target
        if is_in_head or not binders.isdisjoint(earlier(child, parent)):
            return True
    return name not in _stored(owner)  # it belongs to a lambda, or to an enclosing scope


@lru_cache(maxsize=16)
def _binders(parent: ast.AST) -> dict[str, set[ast.AST]]:
    """Return, for each variable, the children of a node that bind it on every path through them."""
    found: dict[str, set[ast.AST]] = {}
    for child in ast.iter_child_nodes(parent):
        for name in _always_bound([child]):
            found.setdefault(name, set()).add(child)
    return found


def _always_bound(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.If):
            names |= _always_bound(node.body) & _always_bound(node.orelse)
        elif isinstance(node, ast.With):
            names |= _always_bound([*node.items, *node.body])
        elif isinstance(node, ast.arguments):
            names |= {each.arg for each in ast.iter_child_nodes(node) if isinstance(each, ast.arg)}
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.expr, ast.withitem)):
            names |= _stored(node)
    return names


def _stored(node: ast.AST) -> set[str]:
    names = (each for each in syntax.nodes([node]) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _towards(parent: ast.AST, node: ast.AST) -> Iterator[ast.AST]:
    """Yield the children that may hold the node. Blocks are bisected, as a file may have thousands of statements."""
    line = start(node)[0]
    for _, field in ast.iter_fields(parent):
        children = field if isinstance(field, list) else [field]
        if children and isinstance(children[0], ast.stmt):
            position = bisect.bisect(children, start(node), key=start)
            children = children[max(position - 1, 0) : position + 1]  # a decorator stands before its statement
        yield from (
            each
            for each in children
            if isinstance(each, ast.AST)
            and getattr(each, "end_lineno", line) >= line
            and (start(each)[0] <= line or isinstance(each, syntax.DEFINITIONS))
        )
