"""What the X of `Tensor[X]` allows."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ForwardRef, Literal, TypeVar, Union, get_args, get_origin

import torch
import typing_extensions

from typeddev._runtime.device_types.scope import Unresolved

ALIAS_TYPES = (typing_extensions.TypeAliasType, getattr(typing, "TypeAliasType", typing_extensions.TypeAliasType))
UNIONS = (Union, types.UnionType)

Place = tuple[str, int | None]  # a device type and an index; None is any index


@dataclass(frozen=True)
class Variable:
    """A type variable that stands for one device."""

    name: str
    key: str  # distinct for two variables of one name; a string, because Dynamo can look those up
    limits: tuple[Place, ...] = ()  # from its bound or its constraints; empty means none
    is_open: bool = False  # it belongs to a class whose annotation gave it no argument


@dataclass(frozen=True)
class Spec:
    """A union of fixed places and variables. With neither, any device will do."""

    places: tuple[Place, ...] = ()
    variables: tuple[Variable, ...] = ()

    def __str__(self) -> str:
        return " or ".join([*map(_quoted, self.places), *(variable.name for variable in self.variables)])


ANYWHERE = Spec()


def is_among(device: torch.device, places: tuple[Place, ...]) -> bool:
    for kind, index in places:  # noqa: SIM110 (twice as fast as any())
        if device.type == kind and (index is None or device.index == index):
            return True
    return False


def parse(argument: Any, lookup: Callable[[Any], Spec | None] = lambda _: None) -> Spec:
    """Read a device argument. `lookup` may answer for a type variable or a forward reference."""
    if isinstance(argument, TypeVar):
        return lookup(argument) or Spec(variables=(variable(argument),))
    if isinstance(argument, str | ForwardRef):
        _refuse_device_string(argument)
        return lookup(argument) or ANYWHERE
    if argument is Any or argument is object or argument is Unresolved:
        return ANYWHERE
    if isinstance(argument, ALIAS_TYPES):
        return parse(argument.__value__, lookup)
    if get_origin(argument) in UNIONS:
        return union([parse(member, lookup) for member in get_args(argument)])
    kind = getattr(get_origin(argument) or argument, "_device_type", None)
    if not isinstance(kind, str):
        _refuse_device_string(argument)
        shown = argument.__name__ if isinstance(argument, type) else repr(argument)
        raise TypeError(
            f'"{shown}" is not a device type. Use Cpu, Cuda, Cuda[Literal[n]], Mps, Xpu, Meta, '
            "a union of them, or a type variable such as Dev"
        )
    return Spec(tuple((kind, index) for index in _indices(kind, *get_args(argument))))


def union(members: list[Spec]) -> Spec:
    if ANYWHERE in members:
        return ANYWHERE
    places = dict.fromkeys(place for member in members for place in member.places)
    return Spec(tuple(places), tuple(dict.fromkeys(found for member in members for found in member.variables)))


def variable(declared: TypeVar) -> Variable:
    limit = Union[declared.__constraints__] if declared.__constraints__ else declared.__bound__  # noqa: UP007
    try:
        limits = () if limit is None else parse(limit).places
    except TypeError:
        limits = ()  # the bound is not about devices
    return Variable(declared.__name__, f"{declared.__name__}@{id(declared)}", limits)


def _indices(kind: str, index: Any = int) -> tuple[int | None, ...]:
    if index is int or index is Any or isinstance(index, TypeVar):
        return (None,)
    if isinstance(index, ALIAS_TYPES):
        return _indices(kind, index.__value__)
    if get_origin(index) in UNIONS:
        return tuple(found for member in get_args(index) for found in _indices(kind, member))
    if get_origin(index) is Literal and all(type(value) is int and value >= 0 for value in get_args(index)):
        return get_args(index)
    example = index if type(index) is int and index >= 0 else 0
    raise TypeError(f'"{index!r}" is not a device index. Write {kind.title()}[Literal[{example}]]')


def _refuse_device_string(argument: object) -> None:
    text = argument.__forward_arg__ if isinstance(argument, ForwardRef) else argument
    if isinstance(text, str | torch.device):
        kind, _, index = str(text).partition(":")
        if kind in ("cpu", "cuda", "mps", "xpu", "meta"):
            fix = f"{kind.title()}[Literal[{index}]]" if index and kind in ("cuda", "xpu") else kind.title()
            raise TypeError(f'"{text}" is a device, not a device type. Write {fix}')


def _quoted(place: Place) -> str:
    kind, index = place
    return f'"{kind}"' if index is None else f'"{kind}:{index}"'
