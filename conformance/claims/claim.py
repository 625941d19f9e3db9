"""What the checker claims of one value, in a form that a running value can be compared with."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, TypeAlias

import torch

from typeddev._simulator.core.tags import device_of

Bindings: TypeAlias = dict[str, str]  # the device that each type variable stands for in one call
MOST_MEMBERS = 50  # a longer container is data, and its members are alike


class Fit(IntEnum):
    """How a value compares with a claim. A container is as good as its greatest member."""

    SILENT = auto()  # there is no device to compare
    HOLDS = auto()
    OTHER_TYPE = auto()  # it holds no tensor, and is not what was claimed either
    MISPLACED = auto()
    UNFORESEEN = auto()  # it is a tensor, and was claimed to be none


_BEST_FIRST = (Fit.HOLDS, Fit.SILENT, Fit.MISPLACED, Fit.OTHER_TYPE, Fit.UNFORESEEN)


@dataclass(frozen=True)
class Claim:
    """This base claims nothing."""

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        """Compare a value with the claim. A type variable that is not bound yet is bound to the value's device."""
        return Fit.SILENT

    def __str__(self) -> str:
        return "anything"


ANYTHING = Claim()


@dataclass(frozen=True)
class Place:
    """The devices that something may be on."""

    variables: frozenset[str]
    fixed: frozenset[str]  # such as "cpu", "cuda:1", and "cuda" for any index

    def fit(self, device: str, bindings: Bindings) -> Fit:
        is_fixed = not self.fixed.isdisjoint((device, device.partition(":")[0]))
        is_bound = is_fixed or any(bindings.get(name) == device for name in self.variables)
        if not is_bound and (free := self.variables - bindings.keys()):
            bindings[min(free)] = device
            return Fit.HOLDS
        return Fit.HOLDS if is_bound else Fit.MISPLACED

    def __str__(self) -> str:
        return " | ".join(sorted(self.variables | self.fixed))


@dataclass(frozen=True)
class TensorOn(Claim):
    place: Place | None
    is_scalar: bool = False  # which excuses it on the CPU

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if not isinstance(value, torch.Tensor):
            return Fit.OTHER_TYPE
        if self.is_scalar and value.dim():
            return Fit.MISPLACED
        return self.place.fit(device_of(value), bindings) if self.place else Fit.SILENT

    def __str__(self) -> str:
        return f"{'Scalar' if self.is_scalar else 'Tensor'}[{self.place or '?'}]"


@dataclass(frozen=True)
class DeviceOn(Claim):
    place: Place

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if not isinstance(value, torch.device | str):
            return Fit.OTHER_TYPE
        if value in ("cuda", torch.device("cuda")):  # the name of a kind, or of whichever GPU is current
            return Fit.SILENT
        return self.place.fit("cpu" if str(value).startswith("cpu") else str(value), bindings)

    def __str__(self) -> str:
        return f"Device[{self.place}]"


@dataclass(frozen=True)
class ModuleOn(Claim):
    place: Place

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if not isinstance(value, torch.nn.Module):
            return Fit.OTHER_TYPE
        state = itertools.chain(torch.nn.Module.parameters(value), torch.nn.Module.buffers(value))
        return _all(self.place.fit(device_of(tensor), bindings) for tensor in state)

    def __str__(self) -> str:
        return f"Module[{self.place}]"


@dataclass(frozen=True)
class AllOn(Claim):
    """A value of any type. If it is a tensor or a module, or has tensors as items, they are in one place."""

    place: Place

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if isinstance(value, torch.Tensor):
            return self.place.fit(device_of(value), bindings)
        if isinstance(value, torch.nn.Module):
            return ModuleOn(self.place).fit(value, bindings)
        return _all(self.fit(each, bindings) for each in _members(value))

    def __str__(self) -> str:
        return f"On[Any, {self.place}]"


@dataclass(frozen=True)
class NoTensor(Claim):
    kind: type = object

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if isinstance(value, torch.Tensor):
            return Fit.UNFORESEEN
        return (
            _all(self.fit(each, bindings) for each in _members(value))
            if isinstance(value, self.kind)
            else Fit.OTHER_TYPE
        )

    def __str__(self) -> str:
        return "None" if self == NONE else "no tensor"


NONE = NoTensor(type(None))


@dataclass(frozen=True)
class Container(Claim):
    members: tuple[Claim, ...]
    is_exact: bool  # each member has its position; otherwise each item is like one of them

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        if isinstance(value, torch.Tensor):
            return Fit.UNFORESEEN
        items = _members(value)
        if self.is_exact and len(items) == len(self.members):
            return _all(claim.fit(item, bindings) for claim, item in zip(self.members, items, strict=True))
        claim = either(self.members) if self.members else NoTensor()
        return _all(claim.fit(item, bindings) for item in items)

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.members))}{'' if self.is_exact else ', ...'}]"


@dataclass(frozen=True)
class Either(Claim):
    options: tuple[Claim, ...]

    def fit(self, value: Any, bindings: Bindings) -> Fit:
        trials = [(option.fit(value, own := dict(bindings)), own) for option in self.options]
        best, bound = min(trials, key=lambda trial: _BEST_FIRST.index(trial[0]))
        bindings.update(bound)
        return best

    def __str__(self) -> str:
        return " or ".join(map(str, self.options))


def either(options: Iterable[Claim]) -> Claim:
    distinct = tuple(dict.fromkeys(options))
    return ANYTHING if ANYTHING in distinct else distinct[0] if len(distinct) == 1 else Either(distinct)


def describe(value: Any) -> str:
    """Spell a running value as a claim is spelled."""
    if isinstance(value, torch.Tensor):
        return f"{'Tensor' if value.dim() else 'Scalar'}[{device_of(value)}]"
    if members := _members(value):
        return f"[{', '.join(map(describe, members[:6]))}]"
    return str(value) if isinstance(value, torch.device) else type(value).__name__


def _members(value: Any) -> list[Any]:
    """List a container's items without running its code. An iterator is left unread."""
    for kind, items in ((list, list.__iter__), (tuple, tuple.__iter__), (dict, dict.values)):
        if issubclass(type(value), kind):
            return list(itertools.islice(items(value), MOST_MEMBERS))
    return []


def _all(fits: Iterable[Fit]) -> Fit:
    return max(fits, default=Fit.SILENT)
