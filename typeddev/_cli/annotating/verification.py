"""Verify that an edit changed nothing but the annotations of functions and the imports that they need."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import DEFINITIONS, FUNCTIONS

_MODULES = ("typing", "typeddev")


def is_same_program(old: str, new: str) -> bool:
    try:
        return _bare(old) == _bare(new)
    except SyntaxError:
        return False


def _bare(text: str) -> str:
    """Describe a file without those. A function's body goes by its text where it can, which is much quicker."""
    tree, lines = ast.parse(text), text.split("\n")
    pending: list[ast.AST] = [tree]
    for node in pending:
        if isinstance(node, FUNCTIONS):
            node.returns, first = None, node.body[0]
            for parameter in (each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)):
                parameter.annotation = None
            if not isinstance(first, DEFINITIONS) and not lines[first.lineno - 1][: first.col_offset].strip():
                node.body = [ast.Expr(ast.Constant("\n".join(lines[first.lineno - 1 : node.end_lineno])))]
                continue
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            if block := getattr(node, part, None):
                block[:] = _without_imports(block)
                pending += block
    return ast.dump(tree)


def _without_imports(block: Sequence[ast.stmt]) -> list[ast.stmt]:
    def is_added(node: ast.stmt) -> bool:
        if isinstance(node, ast.If) and syntax.last_name(node.test) == "TYPE_CHECKING":
            return not node.orelse and all(map(is_added, node.body))
        if isinstance(node, ast.Import):
            return all(alias.name in _MODULES for alias in node.names)
        return isinstance(node, ast.ImportFrom) and not node.level and node.module in _MODULES

    return [each for each in block if not is_added(each)]
