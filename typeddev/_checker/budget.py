"""Which calls are worth following. Every function is checked by itself too, so a call matters only for what it adds."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING

from typeddev._checker import devices
from typeddev._checker.devices import Symbol
from typeddev._checker.values import (
    UNBUILT,
    Args,
    Bound,
    Device,
    Dict,
    Function,
    Instance,
    Opaque,
    Partial,
    Seq,
    Tensor,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.facts import Facts
    from typeddev._checker.run import Frame, Run

_INERT, _SYMBOLIC, _TELLING = range(3)


class Choice(Enum):
    FOLLOW = auto()
    SKIP = auto()  # and give up whatever it may change
    PRESUME = auto()  # it changes nothing, and a tensor that it returns is beside its arguments


def choose(run: Run, function: Function, facts: Facts, args: Args, receiver: Value | None) -> Choice:
    unit, outline, depth = function.scope.unit, facts.outline, run.frame.depth
    if run.fuel <= 0 or depth >= run.max_depth or unit.is_installed or outline.is_stub:
        return Choice.SKIP
    if _times_entered(run.frame, function) > run.deep:
        return Choice.SKIP  # a model's parts may be of one class, so a program gets a second turn
    if run.deep:
        return Choice.FOLLOW
    is_needed = args.node is not run.dropped and args.node is not run.frame.unneeded
    weight = max(map(_weight, args.all()), default=_INERT)
    is_placing = outline.omits_device or outline.leaves_device
    if isinstance(receiver, Instance):
        if is_needed or unit is run.check.unit:
            return Choice.FOLLOW
        if receiver.cls and receiver.cls.moves_by_itself:
            return Choice.SKIP  # what a base class stores is unknown anyway, once its own `.to()` has run
        return Choice.FOLLOW if is_placing or weight == _TELLING or function.name == "__init__" else Choice.SKIP
    if weight == _TELLING or function.scope.parent or outline.has_outer_names:
        return Choice.FOLLOW
    if weight == _INERT:
        return Choice.FOLLOW if is_needed and (is_placing or (outline.places and not depth)) else Choice.SKIP
    if outline.leaves_device or (unit.omits_device and (outline.omits_device or depth < 2)):
        return Choice.FOLLOW
    if is_needed and not depth:
        return Choice.FOLLOW
    return Choice.SKIP if outline.moves and not is_needed else Choice.PRESUME


def _times_entered(frame: Frame | None, function: Function) -> int:
    entered = 0
    while frame:
        entered += frame.function is not None and frame.function.node is function.node
        frame = frame.parent
    return entered


def _weight(value: Value, depth: int = 0) -> int:
    """A tensor on a device that is only a symbol can clash with nothing but what the callee makes itself."""
    value = plain(value)
    if isinstance(value, (Tensor, Device)):
        return _SYMBOLIC if value.where is None or isinstance(value.where, Symbol) else _TELLING
    if isinstance(value, Opaque):
        if not isinstance(value.where, Symbol):
            return _TELLING
        return _SYMBOLIC if value.is_tensor or devices.may_be_gpu(value.where) else _INERT
    if isinstance(value, (Seq, Dict)) and depth < 2:
        members = value.items.members if isinstance(value, Seq) else value.entries.known.values()
        return max([_weight(member, depth + 1) for member in members], default=_INERT)
    if isinstance(value, Instance):
        if value.is_module or value.cls is None:
            return _INERT if isinstance(value.attrs.get(UNBUILT), Partial) else _TELLING
        return _TELLING if depth > 1 or any(_weight(held, depth + 1) for held in value.attrs.values()) else _INERT
    return _TELLING if isinstance(value, Bound) or (isinstance(value, Function) and value.scope.parent) else _INERT
