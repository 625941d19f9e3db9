"""A function that follows its input's device presumably means its results to be there too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from typeddev._checker.domain import conditions, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice
from typeddev._checker.domain.lattice import Alternative, OneOf
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    UNKNOWN,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    module_device,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Exit, Run
from typeddev._checker.pytorch import placement
from typeddev._checker.source import syntax
from typeddev._rules.model import Role

# Results of other factories are often indices or constants, which serve from the CPU.
_FILLED = frozenset({"zeros", "ones", "full", "empty", "eye", "rand", "randn"})
_RANGES = frozenset({"arange", "linspace"})


class _Returned(NamedTuple):
    tensor: Tensor
    alternative: Alternative
    exit: Exit
    position: object  # in the tuple, dict or record that is returned


def check(run: Run, function: Function, exits: Sequence[Exit]) -> None:
    """For a function without device annotations, once all its ways out are known."""
    owner = run.frame.receiver
    home = module_device(owner) if isinstance(owner, Instance) and function.name == "forward" else None
    results = [each for way_out in exits for each in _returned(way_out, owner)]
    followers = {
        each.position: each.alternative.device for each in reversed(results) if _follows(each.alternative.device)
    }
    for each in results:
        device, origin = each.alternative.device, each.alternative.origin
        if home and getattr(device, "stays_behind", None):
            _record(run, each, home, "The result is on {1}, and the module on {0}")
        if not (origin and _is_left_out(each, origin, function)):
            continue
        factory, source = syntax.last_name(origin.node), run.check.filled.get(origin.node)
        is_inside = function.node.lineno <= origin.node.lineno <= (function.node.end_lineno or 0)
        if factory in _FILLED and source and (home or _copies_dtype(origin)):
            _record(run, each, source, "The result is on {1}, though it is filled from {0}")
        elif _was_asked_for(each.exit):
            continue
        elif factory in _FILLED - {"empty"} and each.position in followers:
            _record(run, each, followers[each.position], "The result is on {1} here, and on {0} otherwise")
        elif is_inside and (at_hand := _device_at_hand(run, origin, function)):
            _record(run, each, at_hand, "The result is on {1}, though the function works on {0}")


def _returned(way_out: Exit, receiver: Value | None) -> list[_Returned]:
    value = unwrap(way_out.value)
    parts: dict[object, Value] = {0: value}
    if isinstance(value, Seq) and value.items.exact:  # tuples of different lengths have different layouts
        parts = {(len(value.items.members), index): each for index, each in enumerate(value.items.members)}
    elif isinstance(value, Seq) and value.kind == "tuple":
        parts = {}
    elif isinstance(value, Dict):
        parts = value.entries.known
    elif isinstance(value, Instance) and not value.is_module and value is not receiver:
        parts = {name: held for name, held in value.attrs.items() if isinstance(name, str)}
    return [
        _Returned(tensor, option, way_out, position)
        for position, part in parts.items()
        for member in (part.items.members if isinstance(part, Seq) and not part.items.exact else (part,))
        if member is not UNKNOWN and (tensor := as_tensor(member))
        for option in lattice.alternatives(tensor.device, tensor.origin)
    ]


def _follows(device: AbstractDevice) -> bool:
    return isinstance(device, InferredDevice) and device.holds_tensor and bool(lattice.evidence(device))


def _is_left_out(returned: _Returned, origin: Origin, function: Function) -> bool:
    """Whether it is a tensor with dimensions, from a factory in this file that was given no device."""
    is_own = origin.is_omission and origin.file is function.scope.file and not origin.plain_attribute
    is_sure = returned.alternative.device is CPU and not returned.alternative.is_tentative
    return is_own and is_sure and bool(returned.tensor.rank.presumed)


def _copies_dtype(origin: Origin) -> bool:
    return any(syntax.last_name(keyword.value) == "dtype" for keyword in getattr(origin.node, "keywords", ()))


def _device_at_hand(run: Run, origin: Origin, function: Function) -> AbstractDevice | None:
    """One that a variable named when the tensor was made. Only a parameter binds ranges too."""
    parameters = {parameter.arg for parameter in (*function.node.args.args, *function.node.args.kwonlyargs)}
    factory = syntax.last_name(origin.node)
    for name, value in (origin.in_scope or {}).items():
        held = unwrap(value)
        if isinstance(held, DeviceValue) or (isinstance(held, Untyped) and held.names_device):
            is_binding = factory in _FILLED or (factory in _RANGES and name in parameters)
            if is_binding and isinstance(held.device, InferredDevice) and lattice.evidence(held.device):
                return placement.named(run, held)
    return None


def _was_asked_for(way_out: Exit) -> bool:
    """As the CPU is where an optional `device` was not given, or an argument is no tensor."""
    path = conditions.since(way_out.condition)
    return any("device" in each.test.subjects or each.excludes_tensors for each in path)


def _record(run: Run, returned: _Returned, expected: AbstractDevice, message: str) -> None:
    tensor = returned.tensor.at(OneOf((returned.alternative,)), returned.alternative.origin)
    if returned.exit.node:
        run.frame.condition = returned.exit.condition
        operands = [Operand(Role.SAME, Tensor(expected)), Operand(Role.SAME, tensor)]
        require.record(run, Rule.BESIDE, returned.exit.node, message, operands)
