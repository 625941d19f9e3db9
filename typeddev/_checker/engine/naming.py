"""Name the operands of an obligation that may become a gap, while the variables that hold them are still at hand."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import AbstractDevice, ConcreteDevice, UnknownDevice
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    DeviceValue,
    Dict,
    Instance,
    Seq,
    Tensor,
    Untyped,
    Value,
    parts_of,
    unwrap,
)
from typeddev._checker.engine.obligations import Named, Operand
from typeddev._checker.engine.run import Run
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import DEFINITIONS, Located


def of(run: Run, node: Located, operands: Sequence[Operand]) -> tuple[Named, ...]:
    """Give each operand the variable in `node` that holds it, and a variable in scope that names its device."""
    variables = dict(_variables(run, node))
    unclaimed = [name for name, value in variables.items() if _is_unknown(value)]
    found = []
    for _, tensor in operands:
        device = tensor.device
        name = next((name for name, value in variables.items() if device in _devices(value)), "")
        if not name and isinstance(device, UnknownDevice) and unclaimed:
            name = unclaimed.pop(0) if len(unclaimed) > 1 else unclaimed[0]
        losses = (run.losses.get(key) for key in (*lattice.members(device), (run.frame.scope, name)))
        found.append(Named(name, _device_in_scope(run, device), next(filter(None, losses), None)))
    return tuple(found)


def note_binding(run: Run, name: str, value: Value, statement: Located) -> None:
    """Keep the place where a variable's device was lost, which is where that of any variable it was made from was."""
    lost = [device for device in _devices(value) if isinstance(device, UnknownDevice)]
    if not (lost or _is_unknown(value)):
        return
    scope = run.frame.scope
    sources = (run.losses.get((scope, each)) for each, held in _variables(run, statement) if _is_lost(held))
    place = next(filter(None, sources), None) or scope.file.span(statement)
    run.losses[scope, name] = next(filter(None, map(run.losses.get, lost)), place)
    for device in lost:
        run.losses.setdefault(device, place)


def _variables(run: Run, node: Located) -> Iterator[tuple[str, Value]]:
    """Yield the variables, and the attributes of objects in them, that an expression or a simple statement reads."""
    heading = getattr(node, "iter", None) or getattr(node, "test", None) if isinstance(node, ast.stmt) else None
    for each in syntax.nodes([heading or node] if not isinstance(node, DEFINITIONS) else []):
        owner = each.value if isinstance(each, ast.Attribute) else each
        if isinstance(owner, ast.Name) and isinstance(owner.ctx, ast.Load):
            holder = run.frame.scope.holder(owner.id)
            value = holder.names[owner.id] if holder else NONE
            if each is owner:
                yield owner.id, value
            elif isinstance(each, ast.Attribute) and isinstance(value, Instance) and each.attr in value.attrs:
                yield f"{owner.id}.{each.attr}", value.attrs[each.attr]


def _held(value: Value) -> list[Value]:
    return [*map(unwrap, parts_of(value))] if isinstance(value, (Seq, Dict)) else [unwrap(value)]


def _devices(value: Value) -> list[AbstractDevice]:
    placed = (each.device for each in _held(value) if isinstance(each, (Tensor, DeviceValue, Untyped)))
    return [each for device in placed for each in (device, *lattice.members(device))]


def _is_unknown(value: Value) -> bool:
    return UNKNOWN in _held(value)


def _is_lost(value: Value) -> bool:
    return _is_unknown(value) or any(isinstance(device, UnknownDevice) for device in _devices(value))


def _device_in_scope(run: Run, device: AbstractDevice) -> str:
    if isinstance(device, ConcreteDevice):
        return f"'{device.name}'"
    if not run.frame.depth and lattice.must_be_same(device, device):
        for name, value in run.frame.scope.names.items():
            if isinstance(value, DeviceValue) and value.device is device and not value.is_kind:
                return str(name)
            if isinstance(value, Tensor) and value.device is device:
                return f"{name}.device"
    return ""
