"""Statements that do not branch."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises, signatures, stores
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    DeviceTest,
    Function,
    Scope,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Exit, Run
from typeddev._checker.interpreter import (
    assignment,
    branches,
    closures,
    global_values,
    narrowing,
    operators,
    subscripts,
)
from typeddev._checker.objects import untyped
from typeddev._checker.pytorch import indexing
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Imported

HANDLERS = Handlers()


@HANDLERS.of(ast.Expr)
def _expression(run: Run, node: ast.Expr) -> bool:
    value = node.value
    if not isinstance(value, ast.Constant):
        run.dropped = value
        closures.evaluate_whole(run, value)
    return True


@HANDLERS.of(ast.Assign)
def _assign(run: Run, node: ast.Assign) -> bool:
    if (
        type(node.value) is ast.Tuple
        and len(node.targets) == 1
        and assignment.assign_spread(run, node.targets[0], node.value)
    ):
        return True
    is_unpacked = isinstance(node.targets[0], (ast.Tuple, ast.List))
    value = run.eval(node.value) if is_unpacked else closures.evaluate_whole(run, node.value)
    closures.note_kept(run, node.value)
    if len(node.targets) > 1:
        value = untyped.singled_out(run, value, "value")
    for target in node.targets:
        assignment.assign(run, target, value, node if len(node.targets) == 1 else None)
    return True


@HANDLERS.of(ast.AnnAssign)
def _annotated(run: Run, node: ast.AnnAssign) -> bool:
    if node.value:
        value = closures.evaluate_whole(run, node.value)
        assignment.assign(run, node.target, stores.declare(run, node, value), node)
    else:
        run.symbols.annotation(node.annotation, run.frame.scope)  # which reports an invalid one
    return True


@HANDLERS.of(ast.AugAssign)
def _augmented(run: Run, node: ast.AugAssign) -> bool:
    target = node.target
    if isinstance(target, ast.Subscript):
        container, index = run.eval(target.value), run.eval(target.slice)
        before = subscripts.load(run, target, container, index)
        after = operators.binary(run, node, node.op, before, run.eval(node.value), in_place=True)
        if run.is_thorough and not isinstance(unwrap(container), Tensor):
            subscripts.store(run, target, container, index, after)
        elif not isinstance(unwrap(container), Tensor):
            subscripts.store_in_container(run, unwrap(container), index, after)
        elif isinstance(after, Tensor) and isinstance(tensor := unwrap(container), Tensor):
            indexing.write(run, target, tensor, index, after)
        return True
    before = run.eval(target)
    after = operators.binary(run, node, node.op, before, run.eval(node.value), in_place=True)
    if after is not before and after is not unwrap(before):
        assignment.assign(run, target, after)
    return True


@HANDLERS.of(ast.Return)
def _return(run: Run, node: ast.Return) -> bool:
    frame = run.frame
    if isinstance(choice := node.value, ast.IfExp):  # a join of the two might lose either
        body, orelse = (ast.copy_location(ast.Return(arm), node) for arm in (choice.body, choice.orelse))
        return run.block([ast.copy_location(ast.If(choice.test, [body], [orelse]), node)])
    value = run.eval(node.value) if node.value else NONE
    if frame.depth and frame.function and run.is_thorough:
        value = promises.trusted(run, value, run.symbols.info(frame.function).annotations.get("return", ANY), node)
    if not frame.depth and node.value:
        signatures.check_result(run, node, value)
    signatures.check_exit(run, node, value)
    keeps_state = frame.depth or (frame.function and frame.function.name == "__init__")
    changes = run.heap.changes(frame.mark, but=frame.scope.names) if keeps_state else {}
    frame.exits.append(Exit(changes, frame.condition, value, node))
    return False


@HANDLERS.of(ast.Raise)
def _raise(run: Run, node: ast.Raise) -> bool:
    for argument in (*getattr(node.exc, "args", ()), *(each.value for each in getattr(node.exc, "keywords", ()))):
        if not isinstance(argument, (ast.Constant, ast.JoinedStr)) or run.is_program:
            run.eval(argument)
    return False


@HANDLERS.of(ast.Assert)
def _assert(run: Run, node: ast.Assert) -> bool:
    value = run.eval(node.test)
    if node.msg and run.is_thorough:
        branches.fork(run, node.test, value, lambda outcome: outcome or not (node.msg and run.eval(node.msg)))
    elif isinstance(value, DeviceTest):
        branches.enter(run, node.test, value)
    else:
        narrowing.narrow(run, node.test, True)
    return True


@HANDLERS.of(ast.Delete)
def _delete(run: Run, node: ast.Delete) -> bool:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            subscripts.delete(run, unwrap(run.eval(target.value)), run.eval(target.slice))
        elif isinstance(target, ast.Attribute):
            assignment.rebind(run, target, UNKNOWN)
    return True


@HANDLERS.of(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
def _definition(run: Run, node: ast.FunctionDef | ast.ClassDef) -> bool:
    scope = run.frame.scope
    for decorator in node.decorator_list if run.frame.function and run.is_thorough else ():
        for argument in getattr(decorator, "args", ()):
            run.eval(argument)
    run.bind(
        node.name,
        run.symbols.define_class(node, scope) if isinstance(node, ast.ClassDef) else closures.define(run, node),
    )
    if not run.frame.depth and run.frame.function:
        enclosing = Scope(scope.file, scope.parent)
        enclosing.names.update(scope.names)
        run.definitions.append((node, enclosing))
    return True


@HANDLERS.of(ast.Import, ast.ImportFrom)
def _import(run: Run, node: ast.Import | ast.ImportFrom) -> bool:
    if run.frame.function:  # global ones are resolved only if they are used
        for name, binding in syntax.bound_by(node):
            assert isinstance(binding, Imported)
            run.bind(name, global_values.of(run, run.symbols.names.imported(run.frame.scope.file, binding)))
    return True


@HANDLERS.of(ast.Global, ast.Nonlocal)
def _outer(run: Run, node: ast.Global | ast.Nonlocal) -> bool:
    scope = top = run.frame.scope
    while top.parent:
        top = top.parent
    run.symbols.names.note_global(top)
    scope.outer_names = scope.outer_names or {}
    for name in node.names:
        home = scope.parent.holder(name) if scope.parent and isinstance(node, ast.Nonlocal) else top
        scope.outer_names[name] = home or scope
        if run.is_thorough and run.frame.function and home is top and name not in top.names:
            run.heap.write(top.names, name, _before_the_call(run, run.frame.function, name))
    return True


def _before_the_call(run: Run, function: Function, name: str) -> Value:
    """Give what a global holds until the function assigns it. A test of its device tells where it is."""
    if name in closures.counters(syntax.nodes(function.scope.file.tree.body)):
        return NUMBER
    value = global_values.of(run, run.symbols.names.lookup(function.scope.file, name))
    reads = (node for node in syntax.nodes([function.node]) if isinstance(node, ast.Attribute))
    if type(value) is Untyped and any(node.attr == "device" and syntax.last_name(node.value) == name for node in reads):
        value = Untyped(name)
        untyped.mark_as_tensor(value)
        value.device.extent = run.extent
    return value
