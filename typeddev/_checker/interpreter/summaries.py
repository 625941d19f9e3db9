"""What a function does with arguments of some shape, worked out once for a project.

A summary holds the result and the obligations in terms of placeholders. Calls inside it use summaries in turn, so the
depth of a call costs nothing. There is none where an argument's device is fixed or declared, or the body changes an
argument or a global.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.values import (
    Args,
    Array,
    Const,
    DeviceValue,
    Dict,
    DType,
    Function,
    Marker,
    Maybe,
    Number,
    Parameter,
    Ref,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
)
from typeddev._checker.engine.obligations import CallSite, Obligation, Rule
from typeddev._checker.engine.run import Check, Run
from typeddev._checker.interpreter import substitution
from typeddev._checker.interpreter.substitution import FLAGS, Placeholders, Substitution
from typeddev._checker.pytorch import dtypes
from typeddev._checker.symbols.function_info import FunctionInfo

MAX_OBLIGATIONS = 48
MAX_NESTED = 100
Enter: TypeAlias = Callable[[Run, Function, FunctionInfo, dict[str, Value], Args, Value | None], Value]


class _Summary(NamedTuple):
    placeholders: list[Value]  # the tensors, devices and untyped values among the arguments, in order
    result: Value
    obligations: list[Obligation]
    asked_backend: bool


class _CycleError(Exception):
    """A function leads back to itself, so neither it nor those between have a summary."""


def call(
    run: Run, function: Function, info: FunctionInfo, given: dict[str, Value], args: Args, enter: Enter
) -> Value | None:
    """Follow a call by its summary, or return None if there is none."""
    check, file = run.check, function.scope.file
    is_plain = function.scope is run.symbols.names.scope(file) and not info.has_contract
    if not is_plain or run.is_program or run.default_device is not CPU or args.more is not None or run.caught:
        return None
    actual: list[Value] = []
    try:
        shapes = tuple([(name, _shape(value, actual)) for name, value in given.items()])
    except substitution.NotGenericError:
        return None
    if function.node in check.summarising:
        raise _CycleError(function.node)
    if len(check.summarising) > MAX_NESTED:
        return None
    key = (function.node, shapes, args.more_keywords, check.backend)
    summary = run.symbols.memo.get(key, lambda: _summarise(run, function, info, given, args, enter), None)
    if summary is None:
        return None

    substitute = Substitution(run)
    for placeholder, value in zip(summary.placeholders, actual, strict=True):
        substitute.equate(placeholder, value)
    calls_here = (*run.frame.calls, CallSite(run.frame.scope.file, args.node, function.name))
    if not run.muted:
        run.obligations += [substitute.obligation(each, calls_here) for each in summary.obligations]
    check.asked_backend |= summary.asked_backend
    return substitute.value(summary.result)


def _shape(value: Value, found: list[Value], depth: int = 0) -> object:
    """Describe all that a body can tell of a value. Its devices go by the order in which they first occur."""
    if isinstance(value, (Tensor, DeviceValue, Untyped)):
        if lattice.is_placed(value.device) or (isinstance(value, Tensor) and dtypes.is_wide(value.dtype)):
            raise substitution.NotGenericError
        if any(
            each.stays_behind or (each.is_unpacked and getattr(each.parent, "parts_moved_to", None))
            for each in lattice.inferred(value.device)
        ):
            raise substitution.NotGenericError  # it can clash with another inferred device
        found.append(value)
        slot = next(position for position, each in enumerate(found) if getattr(each, "device", None) is value.device)
        if isinstance(value, Untyped):
            if not all(
                isinstance(part, (Untyped, DeviceValue)) and not lattice.is_placed(part.device)
                for part in value.parts.values()
            ):
                raise substitution.NotGenericError
            flags = (value.is_tensor, lattice.may_be_gpu(value.device), *(getattr(value, name) for name in FLAGS))
            return slot, flags
        return slot, value.rank if isinstance(value, Tensor) else value.is_kind
    if isinstance(value, Const):
        return type(value.value), value.value
    if isinstance(value, Maybe):
        return Maybe, _shape(value.value, found, depth)
    if isinstance(value, Parameter):
        return _shape(value.tensor, found, depth)
    if isinstance(value, Seq) and depth < 3:
        members = tuple([_shape(member, found, depth + 1) for member in value.items.members])
        return value.kind, value.items.exact, value.fields, members
    if isinstance(value, Dict) and depth < 3:
        known = tuple([(key, _shape(member, found, depth + 1)) for key, member in value.entries.known.items()])
        return Dict, known, tuple([_shape(member, found, depth + 1) for member in value.entries.rest])
    if isinstance(value, (Number, Shape)):
        return type(value), getattr(value, "rank", 0)
    if isinstance(value, (DType, Array)) and not dtypes.is_wide(value if isinstance(value, DType) else value.dtype):
        return type(value), getattr(value, "is_flat", False)
    is_global = isinstance(value, (Function, Class)) and not value.scope.parent and not value.scope.names
    if is_global or isinstance(value, (Marker, Ref)):
        return getattr(value, "node", value)
    raise substitution.NotGenericError


def _summarise(
    outer: Run, function: Function, info: FunctionInfo, given: dict[str, Value], args: Args, enter: Enter
) -> _Summary | None:
    check = Check(outer.check.engine, function.scope.file, outer.check.backend)
    check.summarising = (*outer.check.summarising, function.node)
    run = Run(check, function.scope)
    if function.scope.file.sets_default_device or function.name in function.scope.file.called_under_device:
        run.forget_default_device()
    blank = Placeholders()
    arguments = {name: blank.like(value, name) for name, value in given.items()}
    start = len(run.heap.trail)
    call = Args(function.node, [], more_keywords=args.more_keywords)
    try:
        with run.symbols.names.globals_set_aside():
            result = enter(run, function, info, arguments, call, None)
            if run.symbols.names.has_assigned_globals:
                return None
        Substitution(run).value(result)
    except _CycleError as cycle:
        if cycle.args[0] is not function.node:
            raise
        return None
    except substitution.NotGenericError:
        return None
    watched = {id(run.state), *map(id, blank.cells())}
    if run.meets_contracts or any(id(cell) in watched for cell, _, _ in run.heap.trail[start:]):
        return None
    return _Summary(blank.made, result, _telling(run.obligations), check.asked_backend)


def _telling(obligations: Iterable[Obligation]) -> list[Obligation]:
    """Keep the obligations that some caller could violate, each by its shortest path."""
    kept: dict[object, Obligation] = {}
    for each in sorted(obligations, key=lambda each: len(each.calls)):
        given = [tensor.device for _, tensor in each.operands]
        if each.is_presumption:
            continue
        if each.rule is not Rule.MEET or (any(map(lattice.is_placed, given)) and len(set(given)) > 1):
            kept.setdefault((each.node, each.rule, *given), each)
    return list(kept.values())[:MAX_OBLIGATIONS]
