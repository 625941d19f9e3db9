"""A function that follows its input's device presumably means its results to be there too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typeddev._checker.domain import conditions, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice
from typeddev._checker.domain.lattice import Alternative, OneOf
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import UNKNOWN, Function, Instance, Seq, Tensor, as_tensor, module_device, unwrap
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Exit, Run
from typeddev._checker.source import syntax
from typeddev._rules.model import Role

# Results of other factories are often indices or constants, which serve from the CPU.
_FILLED = frozenset({"zeros", "ones", "full", "empty", "eye", "rand", "randn"})


class _Returned(NamedTuple):
    tensor: Tensor
    alternative: Alternative
    exit: Exit


def check(run: Run, function: Function, exits: Sequence[Exit]) -> None:
    """For a function without device annotations, once all its ways out are known."""
    owner = run.frame.receiver
    home = module_device(owner) if isinstance(owner, Instance) and function.name == "forward" else None
    for column in _columns(exits):
        follower = next((each.alternative.device for each in column if _follows(each.alternative.device)), None)
        for each in column:
            device, origin = each.alternative.device, each.alternative.origin
            if home and getattr(device, "stays_behind", None):
                _record(run, each, home, "The result is on {1}, and the module on {0}")
            elif origin and _is_left_out(each, origin, function):
                source = run.check.filled.get(origin.node)
                copies_dtype = any(
                    syntax.last_name(keyword.value) == "dtype" for keyword in getattr(origin.node, "keywords", ())
                )
                if source and (home or copies_dtype):
                    _record(run, each, source, "The result is on {1}, though it is filled from {0}")
                elif follower and syntax.last_name(origin.node) != "empty" and not _was_asked_for(each.exit):
                    _record(run, each, follower, "The result is on {1} here, and on {0} otherwise")


def _columns(exits: Sequence[Exit]) -> Iterable[list[_Returned]]:
    """All that may be returned, for each position in a tuple."""
    columns: dict[int, list[_Returned]] = {}
    for each in exits:
        value = unwrap(each.value)
        members = value.items.members if isinstance(value, Seq) and value.items.exact else (value,)
        for position, member in enumerate(members):
            if member is not UNKNOWN and (tensor := as_tensor(member)):
                options = lattice.alternatives(tensor.device, tensor.origin)
                columns.setdefault(position, []).extend(_Returned(tensor, option, each) for option in options)
    return columns.values()


def _follows(device: AbstractDevice) -> bool:
    return isinstance(device, InferredDevice) and device.holds_tensor and bool(lattice.evidence(device))


def _is_left_out(returned: _Returned, origin: Origin, function: Function) -> bool:
    """Whether it is a tensor with dimensions, from a factory in this file that was given no device."""
    is_own = origin.is_omission and origin.file is function.scope.file and not origin.plain_attribute
    is_sure = returned.alternative.device is CPU and not returned.alternative.is_tentative
    return is_own and is_sure and bool(returned.tensor.rank.presumed) and syntax.last_name(origin.node) in _FILLED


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
