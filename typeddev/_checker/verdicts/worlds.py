"""The real devices that an abstract one may stand for, and torch's verdict on them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import cache, lru_cache

from typeddev._checker.domain import devices
from typeddev._checker.domain.conditions import Fact
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._rules import judge as rules
from typeddev._rules.model import Kind, Overload, Param, Result, Role


def possible(device: AbstractDevice, facts: Iterable[Fact], backend: str) -> frozenset[str]:
    """List enough of the devices that it may be to show any clash. A GPU without an index stands for two."""
    found = _spelled_out(devices.options(device) or frozenset(("cpu", backend)))
    for fact in facts:
        if fact.device is device and isinstance(fact.target, frozenset):
            found = frozenset(name for name in found if (devices.kind_of(name) in fact.target) == fact.holds)
    return found


@cache
def _spelled_out(options: frozenset[str]) -> frozenset[str]:
    return frozenset(name for option in options for name in _indexed(option))


def _indexed(option: str) -> tuple[str, ...]:
    return (f"{option}:0", f"{option}:1") if option in ("cuda", "xpu") else (option,)


@lru_cache(maxsize=4096)
def refused(first: tuple[Role, frozenset[str], int], second: tuple[Role, frozenset[str], int]) -> list[tuple[str, str]]:
    """List the placements of two operands for which torch raises.

    Each is given as a role, its possible devices and its rank.
    """
    sides = (first, second)
    if all(role is Role.INDEX for role, _, _ in sides):
        return []  # each is held to the tensor that it indexes
    params = tuple(Param(str(position), role) for position, (role, _, _) in enumerate(sides))
    overload = Overload(params, (Result(Kind.OTHER),))

    def is_refused(placement: tuple[str, ...]) -> bool:
        operands = (rules.TensorFacts(device, side[2]) for device, side in zip(placement, sides, strict=True))
        slots = tuple(rules.Slot(param, operand, None) for param, operand in zip(params, operands, strict=True))
        return rules.judge(rules.Call(overload, {}, slots)).clash is not None

    return [placement for placement in itertools.product(first[1], second[1]) if is_refused(placement)]
