"""The tensors and modules that a test can reach from a value, found without running any of its code."""

from __future__ import annotations

import contextlib
from collections import OrderedDict, UserDict, deque
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

from typeddev._runtime.base.contents import REGISTRIES, contents
from typeddev._runtime.base.contents import attributes as attributes
from typeddev._runtime.base.contents import is_a as is_a

_CONTAINERS = (list, tuple, set, deque, dict)
_LEAVES = (Tensor, type, ModuleType)
_TABLES = frozenset({dict, OrderedDict, set})
_MOST_MEMBERS = 1000  # a longer container is data, and its members are alike


def registered(module: nn.Module) -> list[Any]:
    """Return the parameters, buffers and children that `.to()` reaches directly."""
    names = attributes(module)
    return [value for registry in REGISTRIES for value in _members(names.get(registry))]


def unregistered(module: nn.Module) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in attributes(module).items() if name not in REGISTRIES]


def passed(values: Iterable[Any], depth: int = 3) -> Iterator[Tensor]:
    """Return the tensors among some arguments and inside plain containers: those that a caller would move."""
    for value in values:
        if is_a(value, Tensor):
            yield value
        elif depth and is_a(value, _CONTAINERS):
            yield from passed(_members(value), depth - 1)


def reachable(values: Iterable[Any], seen: set[int], depth: int = 6) -> Iterator[Any]:
    """Return the values, and what they hold in containers, attributes and closures.

    A module's children cost no depth.
    """
    queue = deque((value, depth) for value in values)
    while queue:
        value, left = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if is_a(value, nn.Module):
            queue += ((member, left) for member in registered(value))
        if left and not is_a(value, _LEAVES):
            queue += ((member, left - 1) for member in _held(value) if not _is_trivial(member))


def _is_trivial(value: Any) -> bool:
    """Tell whether a value is not worth looking into. Most of a module's attributes are empty tables of hooks."""
    return type(value) in _TABLES and not value


def _held(value: Any) -> Iterator[Any]:
    yield from _members(value)
    if is_a(value, (*_CONTAINERS, UserDict)):  # a subclass may have attributes too
        yield from attributes(value).values()
    if is_a(value, FunctionType):
        yield from value.__defaults__ or ()
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                yield cell.cell_contents


def _members(value: Any) -> list[Any]:
    return [member for _, member in contents(value, _MOST_MEMBERS)]
