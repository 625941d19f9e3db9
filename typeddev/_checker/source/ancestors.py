"""Find the nodes that enclose a node, and the variables that are sure to be bound there."""

from __future__ import annotations

import ast
import bisect
from collections.abc import Iterator, Sequence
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
        is_in_block = isinstance(child, ast.stmt)
        heads = (each for each in ast.iter_child_nodes(parent) if not isinstance(each, (ast.stmt, ast.ExceptHandler)))
        if is_in_block and any(_always_binds(each, name) for each in (*heads, *earlier(child, parent))):
            return True
    statements = syntax.statements([each for each in ast.iter_child_nodes(owner) if isinstance(each, ast.stmt)])
    is_local = any(_stores(each, name) for each in statements)
    return not is_local  # it belongs to a lambda, or to an enclosing scope


def _always_binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.If):
        return all(any(_always_binds(each, name) for each in block) for block in (node.body, node.orelse))
    if isinstance(node, ast.With):
        return any(_always_binds(each, name) for each in (*node.items, *node.body))
    if isinstance(node, ast.arguments):
        return any(isinstance(each, ast.arg) and each.arg == name for each in ast.iter_child_nodes(node))
    return isinstance(node, (ast.Assign, ast.AnnAssign, ast.expr, ast.withitem)) and _stores(node, name)


def _stores(node: ast.AST, name: str) -> bool:
    names = (each for each in syntax.nodes([node]) if isinstance(each, ast.Name))
    return any(each.id == name and isinstance(each.ctx, ast.Store) for each in names)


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
