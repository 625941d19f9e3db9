"""What an object holds, read without running any of its code. Each walk over users' objects takes its steps here."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap, UserDict, deque
from collections.abc import ItemsView, KeysView, ValuesView
from itertools import islice
from types import MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from torch import nn
from torch.utils.data import DataLoader, Dataset

Step = str | tuple[Any]
"""The way from an object to one of its parts: ".name" for an attribute, and `(key,)` for an item."""

# Only these are iterated: walking any other iterable could consume it, or load a data set.
SEQUENCES = (list, tuple, deque, set, frozenset, nn.ParameterList, nn.ModuleList, ValuesView, KeysView, ItemsView)
MAPPINGS = (dict, UserDict, ChainMap, MappingProxyType, nn.ParameterDict, nn.ModuleDict)
ELSEWHERE = (type, ModuleType, Dataset, DataLoader)  # what these hold is not the state of an object that names them
REGISTRIES = ("_parameters", "_buffers", "_modules")

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_VIEWS: tuple[Any, ...] = (type({}.values()), type({}.keys()), type({}.items()))
_COLLECTIONS: tuple[Any, ...] = (list, tuple, deque, set, frozenset, *_VIEWS)


def is_a(value: Any, kinds: type | tuple[type, ...]) -> bool:
    """Unlike `isinstance`, it never asks the object, which may be a lazy proxy or a module that is yet to be moved."""
    return issubclass(type(value), kinds)


def contents(value: Any, most: int | None = None) -> list[tuple[Step, Any]]:
    """The first `most` items of a container, or the attributes of any other object, but for numbers and text."""
    if is_a(value, UserDict):
        value = attributes(value).get("data")
    if is_a(value, (dict, MappingProxyType)):
        entries = dict.items(value) if is_a(value, dict) else value.items()
        return [((key,), item) for key, item in list(islice(entries, most)) if type(item) not in _PLAIN]
    if is_a(value, _COLLECTIONS):
        kind = next(kind for kind in _COLLECTIONS if is_a(value, kind))
        items = list(islice(kind.__iter__(value), most))
        return [((index,), item) for index, item in enumerate(items) if type(item) not in _PLAIN]
    found: list[tuple[Step, Any]] = [(f".{name}", item) for name, item in list(attributes(value).items())]
    for name, slot in _slots(type(value)):  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):  # it is unset
            found.append((f".{name}", slot.__get__(value)))
    return [(step, item) for step, item in found if type(item) not in _PLAIN]


def attributes(value: Any) -> dict[str, Any]:
    """The object's own dictionary."""
    try:
        names: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return names


def spelled(step: Step) -> str:
    """A step as Python writes it."""
    if isinstance(step, str):
        return step
    return f"[{step[0]!r}]" if isinstance(step[0], str | int) else "[...]"


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[tuple[str, Any]]:
    owners = [base for base in cls.__mro__ if "__slots__" in vars(base) or base is functools.partial]
    members = [member for owner in owners for member in vars(owner).items()]
    return [(name, slot) for name, slot in members if type(slot) is MemberDescriptorType and not name.endswith("__")]
