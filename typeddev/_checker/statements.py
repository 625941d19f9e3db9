"""Statements that do not branch."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev._checker import branches, contracts, indexing, operators, subscripts, units, variables
from typeddev._checker.classes import Class
from typeddev._checker.dispatch import handles
from typeddev._checker.run import Exit
from typeddev._checker.values import (
    DEVICE_TEST,
    NONE,
    UNKNOWN,
    Device,
    Function,
    Opaque,
    Scope,
    Tensor,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_EXPECTS_ERROR = re.compile(r"raises|Raises|suppress")


@handles(ast.Expr)
def _expression(run: Run, node: ast.Expr) -> bool:
    value = node.value
    if not isinstance(value, ast.Constant):
        run.dropped = value
        run.eval(value)
    return True


@handles(ast.Assign)
def _assign(run: Run, node: ast.Assign) -> bool:
    value = run.eval(node.value)
    for target in node.targets:
        variables.assign(run, target, value, node if len(node.targets) == 1 else None)
    return True


@handles(ast.AnnAssign)
def _annotated(run: Run, node: ast.AnnAssign) -> bool:
    value = contracts.declare(run, node, run.eval(node.value) if node.value else None)
    if value:
        variables.assign(run, node.target, value, node)
    return True


@handles(ast.AugAssign)
def _augmented(run: Run, node: ast.AugAssign) -> bool:
    target = node.target
    if isinstance(target, ast.Subscript):
        container, index = run.eval(target.value), run.eval(target.slice)
        before = subscripts.load(run, target, container, index)
        after = operators.binary(run, node, node.op, before, run.eval(node.value), in_place=True)
        if not isinstance(plain(container), Tensor):
            subscripts.store_in_container(run, plain(container), index, after)
        elif isinstance(after, Tensor) and isinstance(tensor := plain(container), Tensor):
            indexing.write(run, target, tensor, index, after)
        return True
    before = run.eval(target)
    after = operators.binary(run, node, node.op, before, run.eval(node.value), in_place=True)
    if after is not before and after is not plain(before):
        variables.assign(run, target, after)
    return True


@handles(ast.Return)
def _return(run: Run, node: ast.Return) -> bool:
    frame = run.frame
    frame.unneeded = None if frame.is_result_needed else node.value
    value = run.eval(node.value) if node.value else NONE
    if not frame.depth and node.value:
        contracts.check_result(run, node, value)
    keeps_state = frame.depth or (frame.function and frame.function.name == "__init__")
    changes = run.heap.changes(frame.mark, but=frame.scope.names) if keeps_state else {}
    frame.exits.append(Exit(changes, frame.guard, value))
    return False


@handles(ast.Raise)
def _raise(run: Run, node: ast.Raise) -> bool:
    return False


@handles(ast.Assert)
def _assert(run: Run, node: ast.Assert) -> bool:
    value = run.eval(node.test)
    if value is DEVICE_TEST:
        run.frame.guard = branches.guard(run, node.test, value)
    branches.narrow(run, node.test, True)
    return True


@handles(ast.Delete)
def _delete(run: Run, node: ast.Delete) -> bool:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            subscripts.delete(run, plain(run.eval(target.value)), run.eval(target.slice))
        elif isinstance(target, ast.Attribute):
            variables.replace(run, target, UNKNOWN)
    return True


@handles(ast.With, ast.AsyncWith)
def _with(run: Run, node: ast.With) -> bool:
    depth, expects_error = len(run.device_contexts), False
    try:
        for item in node.items:
            context = item.context_expr
            value = plain(run.eval(context))
            if isinstance(value, Device):
                run.device_contexts.append(value)
            elif isinstance(value, Opaque) and "device" in value.name.lower() and "cuda." not in value.name:
                run.device_contexts.append(Device(None))
            if isinstance(context, ast.Call) and isinstance(context.func, (ast.Attribute, ast.Name)):
                called = context.func.attr if isinstance(context.func, ast.Attribute) else context.func.id
                expects_error = expects_error or bool(_EXPECTS_ERROR.search(called))
            if item.optional_vars:
                variables.assign(run, item.optional_vars, value if isinstance(value, Device) else Opaque("context()"))
        with run.muting(expects_error):
            return run.block(node.body) or expects_error
    finally:
        del run.device_contexts[depth:]


@handles(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
def _definition(run: Run, node: ast.FunctionDef | ast.ClassDef) -> bool:
    scope = run.frame.scope
    variables.bind(
        run, node.name, Class(node, scope, run.check) if isinstance(node, ast.ClassDef) else Function(node, scope)
    )
    if not run.frame.depth and run.frame.function:
        enclosing = Scope(scope.unit, scope.parent)
        enclosing.names.update(scope.names)
        run.definitions.append((node, enclosing))
    return True


@handles(ast.Import, ast.ImportFrom)
def _import(run: Run, node: ast.Import | ast.ImportFrom) -> bool:
    if run.frame.function:  # global ones are resolved only if they are used
        for name, binding in units.bound_by(node):
            assert isinstance(binding, units.Imported)
            variables.bind(run, name, run.check.names.imported(run.frame.scope.unit, binding))
    return True


@handles(ast.Global, ast.Nonlocal)
def _outer(run: Run, node: ast.Global | ast.Nonlocal) -> bool:
    scope = top = run.frame.scope
    while top.parent:
        top = top.parent
    scope.outer_names = scope.outer_names or {}
    for name in node.names:
        home = variables.holder(scope.parent, name) if scope.parent and isinstance(node, ast.Nonlocal) else top
        scope.outer_names[name] = home or scope
    return True
