"""`with` statements, and the context managers that the checked code defines."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from typeddev._checker.contracts.promises import ITEM_CONTRACT
from typeddev._checker.domain import joins
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.devices import some, unknown
from typeddev._checker.domain.values import (
    NONE,
    STUB,
    Args,
    DeviceValue,
    Instance,
    Method,
    Opaque,
    Ref,
    Seq,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import assignment, exceptions, operators
from typeddev._checker.source import syntax

HANDLERS = Handlers()
_EXPECTS_ERROR = frozenset({"raises", "assertRaises", "assertRaisesRegex", "assertRaisesRegexp"})
_MAKERS = ("contextmanager", "asynccontextmanager")
_WAITING = "waiting block"  # in the run's state: the depth of the generator whose `yield` runs it, and the block


@HANDLERS.of(ast.With, ast.AsyncWith)
def _with(run: Run, node: ast.With) -> bool:
    return _enter(run, node, 0)


def _enter(run: Run, node: ast.With, position: int) -> bool:
    """Follow one item of the statement, with the later items and the body inside it."""
    if position == len(node.items):
        return run.block(node.body)
    item = node.items[position]

    def inside(value: Value) -> bool:
        if item.optional_vars:
            assignment.assign(run, item.optional_vars, value)
        return _enter(run, node, position + 1)

    if run.is_thorough and isinstance(item.context_expr, ast.Call):
        return _enter_call(run, item.context_expr, inside)
    return _manage(run, item.context_expr, run.eval(item.context_expr), inside)


def _enter_call(run: Run, context: ast.Call, inside: Callable[[Value], bool]) -> bool:
    """Follow the block at the `yield` of a `@contextmanager` generator, if the call runs one."""
    frame, outer = run.frame, run.frame.condition
    earlier, outcomes = {id(each) for each in exceptions.exits(run)}, list[bool]()

    def block(value: Value) -> None:
        generator, run.frame = run.frame, frame
        frame.condition = generator.condition
        try:
            outcomes.append(inside(value))
        finally:
            run.frame, frame.condition = generator, outer

    waiting, start = run.state.get(_WAITING), run.heap.mark()
    run.state[_WAITING] = context, block
    try:
        value = run.eval(context)
    finally:
        run.state[_WAITING] = waiting
    if not outcomes:
        return _manage(run, context, value, inside)
    for jump in (each for each in exceptions.exits(run) if id(each) not in earlier):
        for place, (cell, key, last) in run.heap.changes(start, but=frame.scope.names).items():
            before = jump.changes.get(place, (cell, key, last))[2]  # the rest of the generator runs after a jump too
            is_last = len(outcomes) == 1 and not outcomes[0]
            jump.changes[place] = cell, key, last if is_last or type(last) is int else joins.join(before, last)
    return any(outcomes)


def resume(run: Run, value: Value) -> None:
    """Follow the block of the `with` statement that the present function manages, if there is one, at its `yield`."""
    frame = run.frame
    context, block = run.state.get(_WAITING) or (None, None)
    if block and frame.function and frame.calls and frame.calls[-1].node is context:
        decorators = getattr(frame.function.node, "decorator_list", ())
        is_declared = run.symbols.info(frame.function).annotations.get("return", ANY).is_contract  # that counts then
        if not is_declared and any(syntax.last_name(each) in _MAKERS for each in decorators):
            block(value)


def _manage(run: Run, context: ast.expr, manager: Value, inside: Callable[[Value], bool]) -> bool:
    depth, current, value = len(run.device_contexts), None, unwrap(manager)
    start, end = _special_methods(value)
    if run.is_thorough and (entered := operators.call_special(run, context, value, start)):

        def finish() -> bool:
            operators.call_special(run, context, value, end, *(Opaque("error") for _ in range(3)))
            return True

        return exceptions.finishing(run, partial(inside, entered), finish)
    try:
        if isinstance(value, DeviceValue):
            run.device_contexts.append(value)
        elif isinstance(value, Instance) and value.kind == "CurrentGpu":
            current = run.state["current"]
            run.heap.write(run.state, "current", value.attrs["current"])
        elif isinstance(value, Untyped) and (value.names_device or _is_given_a_device(run, context)):
            run.device_contexts.append(DeviceValue(unknown("is made in a block that may set the default device")))
        body = partial(inside, _entered(run, context, value))
        if syntax.last_name(context) == "suppress":
            return exceptions.suppressing(run, body)
        expects_error = syntax.last_name(context) in _EXPECTS_ERROR
        with run.muting(expects_error):
            return body() or expects_error
    finally:
        del run.device_contexts[depth:]
        if current:
            run.heap.write(run.state, "current", current)


def _special_methods(manager: Value) -> tuple[str, str]:
    is_async = isinstance(manager, Instance) and manager.cls and not manager.cls.find("__enter__")
    return ("__aenter__", "__aexit__") if is_async else ("__enter__", "__exit__")


def enter_until_later(run: Run, args: Args) -> Value | None:
    """Follow `ExitStack.enter_context`. It is not known when the manager is left, so both states hold from here on."""
    manager = unwrap(args.get(0) or NONE)
    start, end = _special_methods(manager)
    if entered := operators.call_special(run, args.node, manager, start):
        errors = [Opaque("error") for _ in range(3)]
        run.perhaps(partial(operators.call_special, run, args.node, manager, end, *errors))
    elif isinstance(manager, DeviceValue):
        run.forget_default_device()
    elif getattr(manager, "kind", "") == "CurrentGpu":
        run.heap.write(run.state, "current", DeviceValue(some("cuda")))
    elif isinstance(manager, Seq):
        message = "A generator that an ExitStack enters is not followed"
        require.presume(run, args.node, message, 'Enter it in a "with" statement', is_lasting=True)
    return entered


def _entered(run: Run, context: ast.expr, manager: Value) -> Value:
    """Give what follows `as`, for a manager whose code is not followed."""
    if isinstance(manager, Instance) and STUB in manager.attrs:
        return run.interpreter.call(run, Method(manager, "__enter__"), Args(context, []))
    if isinstance(manager, Seq) and ITEM_CONTRACT in manager.cell:  # a generator that manages a context
        return joins.join_all(manager.items.members)
    is_itself = isinstance(manager, (DeviceValue, Opaque)) or getattr(manager, "kind", "") in ("Executor", "ExitStack")
    return manager if is_itself else Untyped("context()")


def _is_given_a_device(run: Run, context: ast.expr) -> bool:
    """Tell whether a context manager that is not torch's own is called with a device."""
    if not isinstance(context, ast.Call):
        return False
    callee = run.symbols.names.resolve(context.func, run.frame.scope)
    if isinstance(callee, Ref) and callee.name.startswith("torch."):
        return False
    with run.muting():
        given = [run.eval(each) for each in (*context.args, *(keyword.value for keyword in context.keywords))]
    return any(isinstance(each, DeviceValue) or getattr(each, "names_device", False) for each in given)
