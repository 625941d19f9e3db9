"""A dict in which a module keeps tensors between calls. `.to()` leaves them behind, unless the key names the device."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import AbstractDevice, InferredDevice
from typeddev._checker.domain.values import (
    Const,
    DeviceValue,
    Marker,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import untyped
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

_CACHED = "<cached>"


def of_attribute(name: str) -> Untyped:
    """What an empty dict in a module's plain attribute is at some later time."""
    cache_value = Untyped(f"self.{name}")
    cache_value.parts[_CACHED] = Untyped(
        f"self.{name}[...]", InferredDevice(f'the device that "self.{name}" was filled on')
    )
    return cache_value


def read(container: Untyped) -> Value | None:
    held: Value | None = container.parts.get(_CACHED)
    return held


def write(run: Run, container: Untyped, key: Value, value: Value, node: Located) -> bool:
    """False if the container is no cache."""
    held, stored = read(container), unwrap(value)
    if not isinstance(held, Untyped) or not isinstance(held.device, InferredDevice):
        return False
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
    """Whether the function that stores an entry also returns one as it is."""
    body = getattr(getattr(run.frame.function, "node", None), "body", None)
    returned = (s.value for s in syntax.statements(body if isinstance(body, list) else []) if isinstance(s, ast.Return))
    name = syntax.last_name(getattr(target, "value", target))
    return any(isinstance(value, ast.Subscript) and syntax.last_name(value.value) == name for value in returned)
