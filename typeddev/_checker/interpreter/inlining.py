"""Which calls without a summary are worth following. Every function is checked by itself too."""

from __future__ import annotations

from typeddev._checker.domain import lattice
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    Args,
    Bound,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import MAX_CALL_DEPTH, Frame, Run
from typeddev._checker.symbols.function_info import FunctionInfo


def is_worth_it(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> bool:
    frame = run.frame
    if run.fuel <= 0 or frame.depth >= MAX_CALL_DEPTH:
        return False
    if _times_entered(frame, function) > run.is_program:
        return False  # a model's parts may be of one class, so a program gets a second turn
    if run.is_program or function.scope.parent or any(map(_is_telling, args.all())):
        return True
    if not isinstance(receiver, Instance):
        return args.node is not run.dropped or bool(info.outline.outer_names)
    if function.scope.file is run.check.file:
        return True
    if receiver.cls and receiver.cls.moves_by_itself and args.node is run.dropped:
        return False  # what a base class stores is unknown anyway, once its own `.to()` has run
    return args.node is not run.dropped or function.name == "__init__"


def _times_entered(frame: Frame | None, function: Function) -> int:
    entered = 0
    while frame:
        entered += frame.function is not None and frame.function.node is function.node
        frame = frame.parent
    return entered


def _is_telling(value: Value, depth: int = 0) -> bool:
    """A tensor on a device that is only inferred can clash with nothing but what the callee makes itself."""
    value = unwrap(value)
    if isinstance(value, (Tensor, DeviceValue, Untyped)):
        return lattice.is_placed(value.device)
    if isinstance(value, (Seq, Dict)) and depth < 2:
        members = value.items.members if isinstance(value, Seq) else value.entries.known.values()
        return any(_is_telling(member, depth + 1) for member in members)
    if isinstance(value, Instance):
        return value.is_module and not isinstance(value.attrs.get(DEFERRED_INIT), Partial)
    return isinstance(value, Bound) or (isinstance(value, Function) and value.scope.parent is not None)
