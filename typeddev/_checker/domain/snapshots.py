"""What is known of values that several entry points share, kept so that each entry point starts from the same."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import InferredDevice
from typeddev._checker.domain.values import Cell, DeviceValue, Opaque, Tensor, Untyped, Value, parts_of

_SLOTS = {Untyped: Untyped.__slots__, Opaque: Untyped.__slots__, InferredDevice: InferredDevice.__slots__}
_STATE = {kind: attrgetter(*slots) for kind, slots in _SLOTS.items()}


class Snapshot:
    """Evidence gathers on untyped values and inferred devices outside the heap's trail, so the heap cannot undo it."""

    def __init__(self) -> None:
        self._states: dict[Untyped | InferredDevice, tuple[object, ...]] = {}
        self._parts: dict[Untyped, Cell] = {}

    def add(self, root: Value) -> None:
        """Keep the present state of all that can be reached from a value."""
        pending: list[object] = [root]
        seen = {id(root)}
        for each in pending:
            if isinstance(each, (Untyped, InferredDevice)):
                self._states.setdefault(each, _STATE[type(each)](each))
            if isinstance(each, Untyped):
                self._parts.setdefault(each, dict(each.parts))
            new = [part for part in _reached(each) if id(part) not in seen]
            seen.update(map(id, new))
            pending += new

    def restore(self) -> None:
        for each, state in self._states.items():
            if _STATE[type(each)](each) != state:
                for name, value in zip(_SLOTS[type(each)], state, strict=True):
                    setattr(each, name, value)
        for value, parts in self._parts.items():
            if value.parts != parts:
                value.parts.update(parts)
                for key in value.parts.keys() - parts.keys():
                    del value.parts[key]


def _reached(value: object) -> Iterable[object]:
    if isinstance(value, InferredDevice):
        return lattice.members(value.parent) if value.parent else ()
    if isinstance(value, (Tensor, DeviceValue, Untyped)):
        return (*lattice.members(value.device), *(value.parts.values() if isinstance(value, Untyped) else ()))
    return parts_of(value) if isinstance(value, Value) else ()
