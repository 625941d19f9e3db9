"""Devices as sets of alternatives, ordered by inclusion. The join is their union."""

from __future__ import annotations

import re
from collections.abc import Iterable, KeysView, Sequence
from typing import NamedTuple

from typeddev._checker.domain import conditions, devices
from typeddev._checker.domain.conditions import Condition, Fact
from typeddev._checker.domain.devices import (
    CPU,
    UNREACHED,
    AbstractDevice,
    ConcreteDevice,
    DeviceVariable,
    Evidence,
    Extent,
    InferredDevice,
    UnknownDevice,
    unknown,
)
from typeddev._checker.domain.origins import Origin

MAX_ALTERNATIVES = 6
_TOO_MANY = UnknownDevice("may be on too many devices to follow", is_plural=True)


class Alternative(NamedTuple):
    """One device that a value may be on."""

    device: AbstractDevice  # never a `OneOf`
    origin: Origin | None = None
    conditions: frozenset[Condition] = frozenset()  # all of these held on the way there
    # The code seems to choose between this and the others on purpose. So only a declaration can make it an error.
    is_tentative: bool = False
    witness: frozenset[Condition] = frozenset()  # where there are several ways there, what else held on one of them


class OneOf(AbstractDevice):
    __slots__ = ("alternatives",)

    def __init__(self, alternatives: tuple[Alternative, ...]) -> None:
        self.is_plural, self.extent = False, None
        self.alternatives = alternatives


def alternatives(device: AbstractDevice, origin: Origin | None = None) -> tuple[Alternative, ...]:
    return device.alternatives if isinstance(device, OneOf) else (Alternative(device, origin),)


def members(device: AbstractDevice) -> KeysView[AbstractDevice]:
    """Return the devices that one may be, as a set in a fixed order, so that no result depends on their addresses."""
    return ({each.device: None for each in device.alternatives} if type(device) is OneOf else {device: None}).keys()


def union(given: Iterable[Alternative]) -> AbstractDevice:
    """Join some alternatives into one device.

    The empty union is UNREACHED. A device that is reached in two ways keeps what holds on both.
    """
    found: dict[AbstractDevice, Alternative] = {}
    for new in given:
        if old := found.get(new.device):
            found[new.device] = _either(old, new)
        elif new.device is not UNREACHED:
            found[new.device] = new
    return OneOf(tuple(found.values())) if len(found) > 1 else next(iter(found), UNREACHED)


def _either(a: Alternative, b: Alternative) -> Alternative:
    common = a.conditions & b.conditions
    first, second = sorted((a, b), key=lambda way: (way.is_tentative, len(way.conditions) + len(way.witness)))
    lost, others = (way.witness | (way.conditions - common) for way in (first, second))
    is_total = len(lost) == len(others) == 1 and conditions.contradict(lost, others)
    return Alternative(a.device, first.origin, common, first.is_tentative, frozenset() if is_total else lost)


def join(a: AbstractDevice, b: AbstractDevice) -> AbstractDevice:
    return a if a is b else union((*alternatives(a), *alternatives(b)))


def widened(device: AbstractDevice) -> AbstractDevice:
    """Put an unknown in place of a device's surplus alternatives, which bounds the height of the lattice."""
    if not isinstance(device, OneOf) or len(device.alternatives) <= MAX_ALTERNATIVES:
        return device
    is_inferred = [isinstance(each.device, (InferredDevice, UnknownDevice)) for each in device.alternatives]
    kept = [each for _, each in sorted(zip(is_inferred, device.alternatives, strict=True), key=lambda pair: pair[0])]
    return union((*kept[: MAX_ALTERNATIVES - 1], Alternative(_TOO_MANY)))


def is_subset(a: AbstractDevice, b: AbstractDevice) -> bool:
    """Tell whether whatever `a` may be, `b` may be too. A nameless variable in `b` stands for all of its options."""
    return all(any(_is_among(x, y) for y in members(b)) for x in members(a) - {UNREACHED})


def _is_among(a: AbstractDevice, b: AbstractDevice) -> bool:
    if a is b or not isinstance(b, DeviceVariable) or b.name or b.options is None:
        return a is b
    own = devices.options(a)
    return own is not None and all(name in b.options or devices.kind_of(name) in b.options for name in own)


def must_be_same(a: AbstractDevice, b: AbstractDevice) -> bool:
    if a is not b:
        return False
    if a.extent:
        return a.extent.is_open
    return not a.is_plural and is_exact(a)


def is_one_device(device: AbstractDevice) -> bool:
    """Tell whether what a test shows of one tensor on it holds of all the others."""
    if device.extent:
        return device.extent.is_open
    return not device.is_plural


def singled_out(device: AbstractDevice, extent: Extent) -> AbstractDevice:
    """Give the device of one value an identity, so that what is moved there is provably beside it.

    An inferred device keeps the identity that it has, since evidence gathers on that.
    """
    single: AbstractDevice
    if must_be_same(device, device) or device is UNREACHED or device is devices.SAVED:
        return device
    if isinstance(device, UnknownDevice):
        single = unknown(device.reason)
    elif isinstance(device, DeviceVariable):
        single = DeviceVariable("", device.options)
    elif isinstance(device, OneOf) and (device.is_plural or not inferred(device)):
        single = OneOf(device.alternatives)
    else:
        return device
    single.extent = extent
    return single


def must_differ(a: AbstractDevice, b: AbstractDevice) -> bool:
    """Tell whether no choice of alternatives and options makes them one device."""
    return a is not b and all(_are_disjoint(x, y) for x in members(a) for y in members(b))


def _are_disjoint(a: AbstractDevice, b: AbstractDevice) -> bool:
    first, second = devices.options(a), devices.options(b)
    if first is None or second is None:
        return False
    return not any(x == y or x == devices.kind_of(y) or y == devices.kind_of(x) for x in first for y in second)


def is_exact(device: AbstractDevice) -> bool:
    """Tell whether it is fixed or declared, so that it rests on no guess."""
    if isinstance(device, OneOf):
        return all(is_exact(each.device) for each in device.alternatives)
    return isinstance(device, (ConcreteDevice, DeviceVariable))


def evidence(device: AbstractDevice | None) -> Evidence:
    """Tell how strongly it is known that a device may be a GPU."""
    if isinstance(device, InferredDevice):
        own = device.evidence
        if own >= Evidence.SHOWN or device.parent is None:
            return own
        return max(own, min(evidence(device.parent), Evidence.OUTSIDE if device.is_loosely_tied else Evidence.PICKED))
    if isinstance(device, OneOf):
        return max(evidence(each.device) for each in device.alternatives)
    if device is None or isinstance(device, UnknownDevice):
        return Evidence.NONE
    among = devices.options(device)
    return Evidence.NONE if among is not None and among <= {"cpu", "meta"} else Evidence.SHOWN


def may_be_gpu(device: AbstractDevice | None) -> bool:
    """Tell whether the code itself shows that a device may be a GPU."""
    return evidence(device) >= Evidence.SHOWN


def inferred(device: AbstractDevice) -> Sequence[InferredDevice]:
    if isinstance(device, OneOf):
        return [each.device for each in device.alternatives if isinstance(each.device, InferredDevice)]
    return (device,) if isinstance(device, InferredDevice) else ()


def is_placed(device: AbstractDevice) -> bool:
    """Tell whether some alternative is fixed or declared."""
    if isinstance(device, OneOf):
        return any(is_exact(each.device) for each in device.alternatives)
    return isinstance(device, (ConcreteDevice, DeviceVariable))


def narrowed(device: AbstractDevice, origin: Origin | None, facts: Sequence[Fact]) -> tuple[Alternative, ...]:
    """Return the alternatives that remain where some facts hold.

    One that is known to be another device becomes that one.
    """
    found = alternatives(device, origin)
    for fact in facts:
        target = fact.target
        if isinstance(target, frozenset):
            if fact.device is device:
                found = tuple(each for each in found if _may_be(each.device, target, fact.holds))
        elif fact.holds:
            old, new = sorted((fact.device, target), key=_certainty)
            if old is device:
                found = alternatives(new, origin)
            elif any(each.device is old for each in found) and not isinstance(new, OneOf):
                found = tuple(each._replace(device=new) if each.device is old else each for each in found)
    return found


def _may_be(device: AbstractDevice, kinds: frozenset[str], inside: bool) -> bool:
    among = devices.options(device)
    return among is None or any((devices.kind_of(name) in kinds) == inside for name in among)


def _certainty(device: AbstractDevice) -> int:
    """Rank a device by how much is known of it.

    Of two devices that are known to be one, the more certain names both.
    """
    if isinstance(device, DeviceVariable):
        return 4 if device.name else 3
    return (
        5
        if isinstance(device, ConcreteDevice) and device.is_gpu
        else 2
        if device is CPU
        else -isinstance(device, OneOf)
    )


def describe(device: AbstractDevice) -> str:
    if device is devices.SAVED:
        return "the device that its checkpoint was saved from"
    if isinstance(device, OneOf):
        return " or ".join(dict.fromkeys(describe(each.device) for each in device.alternatives))
    if isinstance(device, InferredDevice):
        return device.name
    if isinstance(device, DeviceVariable) and device.name:
        return f'"{device.name}"'
    return " or ".join(f'"{name}"' for name in sorted(devices.options(device) or ())) or "an unknown device"


def spell(device: AbstractDevice) -> str:
    """Spell a device as it would stand between the brackets of `Tensor[...]`."""
    if isinstance(device, OneOf):
        return " | ".join(dict.fromkeys(spell(each.device) for each in device.alternatives))
    if isinstance(device, InferredDevice):
        followed = re.fullmatch(r'the device of "(.*)"', device.name)
        return f"{followed[1]}.device" if followed else "<" + device.name.replace('"', "") + ">"
    if isinstance(device, DeviceVariable) and device.name:
        return device.name
    parts = [name.partition(":") for name in sorted(devices.options(device) or ())]
    spelled = (f"{kind.title()}[Literal[{index}]]" if index else kind.title() for kind, _, index in parts)
    return " | ".join(spelled) or "<unknown>"
