"""The interpreter as the engine sees it: its entry points, and the handlers of all syntax."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from typeddev._checker.domain.values import UNKNOWN
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import (
    assignment,
    attributes,
    branches,
    calls,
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

_PARTS = (assignment, attributes, branches, calls, exceptions, expressions, loops, operators, statements, subscripts)

call = calls.call
call_function = functions.call
load = attributes.load
iterate = iteration.iterate
rebind = assignment.rebind
evaluate = global_values.evaluate
finish_init = instances.finish_init


def handlers() -> dict[type, Callable[[Run, Any], Any]]:
    """Syntax without a handler, such as that of a newer Python, is unknown and has no effect."""
    found: dict[type, Callable[[Run, Any], Any]] = {
        **dict.fromkeys(ast.expr.__subclasses__(), lambda run, node: UNKNOWN),
        **dict.fromkeys(ast.stmt.__subclasses__(), lambda run, node: True),
    }
    for part in _PARTS:
        found.update(part.HANDLERS.by_kind)
    return found
