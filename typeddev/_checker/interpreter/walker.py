"""The interpreter as the engine sees it: its entry points, and the handlers of all syntax."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from typeddev._checker.domain.values import UNKNOWN, Value
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import (
    assignment,
    attributes,
    branches,
    calls,
    contexts,
    exceptions,
    expressions,
    functions,
    global_values,
    instances,
    iteration,
    loops,
    operators,
    statements,
    subscripts,
)

_PARTS = (
    assignment,
    attributes,
    branches,
    calls,
    contexts,
    exceptions,
    expressions,
    loops,
    operators,
    statements,
    subscripts,
)

call = calls.call
call_function = functions.call
load = attributes.load
iterate = iteration.iterate
rebind = assignment.rebind
evaluate = global_values.evaluate
finish_init = instances.finish_init


def handlers() -> dict[type, Callable[[Run, Any], Any]]:
    found: dict[type, Callable[[Run, Any], Any]] = {
        **dict.fromkeys(ast.expr.__subclasses__(), _unknown_expression),
        **dict.fromkeys(ast.stmt.__subclasses__(), _unknown_statement),
        # These only hold expressions, or bind a name that annotations alone use. Some are newer than Python 3.11.
        **{kind: _read_parts for name in ("TemplateStr", "Interpolation") if (kind := getattr(ast, name, None))},
        **{kind: lambda run, node: True for name in ("Pass", "TypeAlias") if (kind := getattr(ast, name, None))},
    }
    for part in _PARTS:
        found.update(part.HANDLERS.by_kind)
    return found


def _read_parts(run: Run, node: ast.AST) -> Value:
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            run.eval(part)
    return UNKNOWN


def _unknown_expression(run: Run, node: ast.expr | ast.stmt) -> Value:
    """Read what can be read of syntax that has no handler, such as that of a newer Python."""
    message = f'typeddev does not know this syntax ("{type(node).__name__}")'
    require.presume(run, node, message, "Upgrade typeddev, or write it another way", is_lasting=True)
    return _read_parts(run, node)


def _unknown_statement(run: Run, node: ast.stmt) -> bool:
    _unknown_expression(run, node)
    return True
