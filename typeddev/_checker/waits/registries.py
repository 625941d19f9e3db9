"""Global registries. A proof cannot rely on what they hold, but a search can follow what they hold at first."""

from __future__ import annotations

import ast

from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import GlobalVariable, Value
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import global_values
from typeddev._checker.symbols import names


def as_made(run: Run, node: ast.Name) -> Value | None:
    """Give the object that a global name is assigned, if its class defines indexing."""
    known = run.symbols.names
    variable = None if run.frame.scope.holder(node.id) else known.resolve(node, run.frame.scope)
    if not isinstance(variable, GlobalVariable):
        return None
    made = names.assigned_once(variable.name, known.bindings(variable.file, variable.name))
    scope = known.scope(variable.file)
    if not (isinstance(made, ast.Call) and isinstance(cls := known.resolve(made.func, scope), Class)):
        return None
    return global_values.evaluate(run, made, scope) if cls.find("__getitem__") else None
