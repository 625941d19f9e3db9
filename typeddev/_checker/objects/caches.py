"""Tensors that a dict or a memoised function keeps. `.to()` leaves them behind, unless the key names the device."""

from __future__ import annotations

import ast
from collections.abc import Collection

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import AbstractDevice, InferredDevice
from typeddev._checker.domain.values import (
    TRUE,
    Const,
    DeviceValue,
    Dict,
    Instance,
    Marker,
    Maybe,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    not_none,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, module_tree, unseen, untyped
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

_CACHED = "<cached>"
_BY_DEVICE = "<by device>"  # each entry under a key that names a device is held to be there


def recalled(run: Run, name: str, result: Value, key: Collection[Value]) -> Value:
    """Give what a memoised function may return: the result of an earlier call, since which modules may have moved."""
    given = [unwrap(each) for value in key for each in (value, *parts_of(value))]
    modules = [each for each in given if isinstance(each, Instance) and each.is_module]
    movable = {module_device(each) for each in modules}
    movable |= {tensor.device for each in modules for tensor in module_tree.own_tensors(each)}
    movable |= {each.device for each in given if isinstance(each, Untyped) and each.is_module}
    movable -= {device for value in key for device in _named_by(value)}
    reason = f'is kept by "{name}" from an earlier call, and stays there when its module moves'

    def aged(value: Value, depth: int) -> Value:
        if isinstance(value, Maybe):
            return Maybe(aged(value.value, depth))
        if isinstance(value, Seq) and depth < unseen.MAX_DEPTH:
            members = tuple(aged(member, depth + 1) for member in value.items.members)
            return Seq(members, value.items.exact, value.kind, value.fields)
        if isinstance(value, (Tensor, DeviceValue, Untyped)) and not movable.isdisjoint(lattice.members(value.device)):
            if isinstance(value, Tensor):
                return effects.perhaps_moved(value, reason)
            device = effects.perhaps_moved(Tensor(value.device), reason).device
            if device is not value.device:
                return DeviceValue(device, value.is_kind) if isinstance(value, DeviceValue) else Untyped(name, device)
        elif isinstance(value, (Dict, Instance)) and not (movable and getattr(value, "is_module", False)):
            if any(tensor.device in movable for tensor in unseen.reached([value])):
                return Untyped(name)
            if getattr(value, "is_module", False):
                effects.escape(run, value)  # every caller is given the same one, and any may have moved it
        return value

    return aged(result, 0)


def _named_by(key: Value) -> list[AbstractDevice]:
    """List the devices that are the same whenever a key is. A tensor is a key by its identity."""
    parts = map(not_none, key.items.members if isinstance(key, Seq) and key.items.exact else (key,))
    return [
        each.device for each in parts if isinstance(each, (Tensor, DeviceValue)) and not getattr(each, "is_kind", 0)
    ]


def by_device(container: Untyped) -> Untyped:
    """Mark a dict of annotated code that starts empty, so that a key which names a device places its entry."""
    container.parts[_BY_DEVICE] = TRUE
    return container


def _place_of(container: Untyped, key: Value) -> AbstractDevice | None:
    named = _named_by(key) if _BY_DEVICE in container.parts and not isinstance(key, Tensor) else []
    return named[0] if len(named) == 1 else None


def check_entry(run: Run, container: Untyped, key: Value, value: Value, node: Located) -> None:
    """Hold what is stored under a key that names a device to be there, as those who read it rely on that."""
    if device := _place_of(container, key):
        message = f'The key of this entry of "{container.name}" names {{0}}, and the entry is on {{1}}'
        require.presume_together(run, node, message, (Tensor(device), *unseen.reached([value])), is_declared=True)


def of_attribute(name: str) -> Untyped:
    """Return what an empty dict in a module's plain attribute is at some later time."""
    cache_value = Untyped(f"self.{name}")
    cache_value.parts[_CACHED] = Untyped(
        f"self.{name}[...]", InferredDevice(f'the device that "self.{name}" was filled on')
    )
    return cache_value


def read(container: Untyped, key: Value) -> Value | None:
    if (device := _place_of(container, key)) and lattice.is_exact(device):
        return Untyped(f"{container.name}[...]", device)
    held: Value | None = container.parts.get(_CACHED)
    return held


def write(run: Run, container: Untyped, key: Value, value: Value, node: Located) -> bool:
    """Store an item in a cache, or return False if the container is none."""
    check_entry(run, container, key, value, node)
    held, stored = container.parts.get(_CACHED), unwrap(value)
    if not isinstance(held, Untyped) or not isinstance(held.device, InferredDevice):
        return _BY_DEVICE in container.parts
    parts = key.items.members if isinstance(key, Seq) else (key,)
    may_name_device = any(
        isinstance(part, (DeviceValue, Marker)) or getattr(part, "names_device", False) for part in parts
    )
    # A tensor that follows an input is a record of that call, as activations are. One that follows the module is state.
    is_state = (
        isinstance(stored, Tensor) and container.owner and module_device(container.owner) in _sources(stored.device)
    )
    is_state = is_state or (isinstance(stored, Tensor) and lattice.may_be_gpu(stored.device) and _is_memo(run, node))
    if is_state and not may_name_device and not isinstance(key, Const):
        origin = run.origin(node, "is cached at {place}, and stays there when the module moves")
        held.device.stays_behind = origin._replace(
            remedy='Put the device in the key, or move what is read with ".to()"'
        )
        untyped.mark_as_tensor(held)
    return True


def _sources(device: AbstractDevice) -> list[AbstractDevice | None]:
    return [source for each in lattice.members(device) for source in (each, getattr(each, "parent", None))]


def _is_memo(run: Run, target: Located) -> bool:
    """Tell whether the function that stores an entry also returns one as it is."""
    body = getattr(getattr(run.frame.function, "node", None), "body", None)
    returned = (s.value for s in syntax.statements(body if isinstance(body, list) else []) if isinstance(s, ast.Return))
    name = syntax.last_name(getattr(target, "value", target))
    return any(isinstance(value, ast.Subscript) and syntax.last_name(value.value) == name for value in returned)
