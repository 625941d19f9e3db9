"""CUDA PyTorch's verdict on a call whose devices are known.

    call = bind(operation("torch.add"), args, kwargs, describe)   # None: no overload fits, so leave it to torch
    verdict = judge(call, device=resolve(call.device), default="cpu")

Devices are strings with their index, as a tensor reports them: "cpu", "cuda:0".
"""

from __future__ import annotations

from typing import NamedTuple

from typeddev._rules.binding import Call, Describe, Slot, TensorFacts, bind
from typeddev._rules.model import Kind, Result, ResultPlace, Role

__all__ = ["Call", "Clash", "Describe", "Ruling", "Slot", "TensorFacts", "bind", "judge"]

CPU = "cpu"


class Clash(NamedTuple):
    """An argument on the wrong device."""

    slot: Slot
    expected: str  # where it should be
    other: Slot | None  # the argument that demands so; None if a CPU role, `device=` or the default device does
    error: str  # the name of the built-in exception that torch raises


class Ruling(NamedTuple):
    clash: Clash | None
    common: str  # the device that the call runs on
    # For each of the overload's results: its device; one per member if it follows a `many` argument member by
    # member; None if it holds no tensor or is unknown. Empty after a clash.
    results: tuple[str | tuple[str, ...] | None, ...] = ()


def judge(call: Call, device: str | None = None, default: str = CPU) -> Ruling:
    """Judge a bound call. `device` is `call.device` resolved, if one was given; `default` is torch's default device."""
    if device is None and default != CPU and call.overload.results[0].place is ResultPlace.DEFAULT:
        device = default  # a default device fills in `device=`
    anchor = _anchor(call)
    common = anchor.operand.device if anchor else device or _unanchored(call)
    if clash := _clash(call, anchor, common, device):
        return Ruling(clash, common)
    return Ruling(None, common, tuple(_place(result, call, common, device) for result in call.overload.results))


def _anchor(call: Call) -> Slot | None:
    """Pick the argument that sets the common device: the first bound one off the CPU, or else the first bound."""
    first = None
    leader = call.overload.leader
    for slot in sorted(call.slots, key=lambda slot: slot.param.name != leader) if leader else call.slots:
        role = slot.param.role
        if role is Role.ANY_SCALAR:
            is_bound = slot.operand.rank > 0 or slot.param.pulls
        else:
            is_bound = role is Role.SAME or role is Role.CPU_SCALAR
        if is_bound:
            if slot.operand.device != CPU:
                return slot
            first = first or slot
    return first


def _unanchored(call: Call) -> str:
    """Decide where a call runs when no argument is bound to the common device."""
    result = call.overload.results[0]
    followed = (slot for slot in call.slots if slot.param.name == result.follows or slot.param.role is Role.INDEX)
    return next((slot.operand.device for slot in followed), CPU)


def _clash(call: Call, anchor: Slot | None, common: str, device: str | None) -> Clash | None:
    error = call.overload.error
    may_excuse = not (
        call.overload.all_scalars and any(s.operand.rank for s in call.slots if s.param.role is Role.CPU_SCALAR)
    )
    for slot in call.slots:
        role, (actual, rank, _, _) = slot.param.role, slot.operand
        if role is Role.CPU:
            if actual != CPU:
                return Clash(slot, CPU, None, error)
        elif role is Role.GENERATOR:
            if actual.partition(":")[0] != (device or common).partition(":")[0]:
                return Clash(slot, device or common, None if device else anchor, "RuntimeError")
        elif actual == common:
            continue
        elif role is Role.CPU_SCALAR and actual == CPU and rank == 0 and may_excuse:
            may_excuse = not call.overload.one_scalar
        elif (
            role in (Role.SAME, Role.CPU_SCALAR)
            or (role is Role.ANY_SCALAR and rank > 0)
            or (role is Role.INDEX and actual != CPU)
        ):
            return Clash(slot, common, anchor, error)
    return None


def _place(result: Result, call: Call, common: str, device: str | None) -> str | tuple[str, ...] | None:
    if result.kind is not Kind.TENSOR and result.kind is not Kind.TENSORS:
        return None
    if device is not None:
        return device
    if result.place is ResultPlace.ARGUMENT:
        followed = [slot for slot in call.slots if slot.param.name == result.follows]
        if followed and result.kind is Kind.TENSORS and followed[0].param.many:
            return tuple(slot.operand.device for slot in followed)
        if followed:
            return followed[0].operand.device
    return CPU if result.place is ResultPlace.CPU else common
