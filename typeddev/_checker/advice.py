"""The notes of a mismatch: where each tensor came from, and one fix."""

from __future__ import annotations

import ast

from typeddev._checker import devices
from typeddev._checker.devices import CPU, Fixed, Symbol, Where
from typeddev._checker.report import Cure, Note
from typeddev._checker.values import Device, Opaque, Origin, Tensor, Value

MAX_QUOTED = 60


def provenance(tensor: Tensor) -> list[Note]:
    origin = tensor.origin
    if origin is None:
        return []
    place = origin.unit.span(origin.node)
    if origin.holder and tensor.where is CPU:
        notes = [Note(f'"self.{origin.holder}" {_left_behind(origin)}, so ".to()" leaves it on the CPU', place)]
        if origin.store and origin.store[1].lineno != place.line:
            notes.append(Note("It is assigned at {place}", origin.store[0].span(origin.store[1])))
        return notes
    subject = "The CPU side" if tensor.where is CPU else f"The side on {devices.describe(tensor.where)}"
    branch = ", in one branch" if origin.doubt else ""
    return [Note(f"{subject} {origin.why}{branch}", place)]


def _left_behind(origin: Origin) -> str:
    if origin.store:
        return "is made at {place} as a plain attribute"
    return "holds what is made at {place}, but is not registered with the module"


def for_mismatch(culprit: Tensor, other: Tensor) -> tuple[list[Note], Cure | None]:
    fix, cure = _fix(culprit, other.where)
    return [*provenance(culprit), *provenance(other), Note(fix)], cure


def _fix(culprit: Tensor, target: Where) -> tuple[str, Cure | None]:
    origin = culprit.origin
    if origin is None or culprit.where is not CPU:
        return 'Move one to the other, as in "b.to(a.device)"', None
    if origin.holder and origin.store:
        unit, statement = origin.store
        value = getattr(statement, "value", None)
        text = ast.unparse(value) if value else ""
        fix = f'Use self.register_buffer("{origin.holder}", {text if 0 < len(text) <= MAX_QUOTED else "..."})'
        return fix, Cure("register-buffer", unit.span(statement), origin.holder)
    if origin.holder:
        return "Keep layers in nn.ModuleList or nn.ModuleDict, and tensors in buffers that are read when used", None
    if origin.names is not None:
        if argument := _device_in_scope(origin.names, target):
            return f'Pass "device={argument}" there', Cure("add-device", origin.unit.span(origin.node), argument)
        return 'Pass "device=" there', None
    return 'Move it with ".to(device)", and keep the result', None


def _device_in_scope(names: dict[str, Value], target: Where) -> str:
    """An expression for the target device, from the variables that were in scope at the factory."""
    likely = ""
    for name, value in sorted(names.items(), key=lambda item: not isinstance(item[1], Device)):
        if isinstance(value, Device) and not value.is_kind:
            text = name
        elif isinstance(value, Tensor) or (isinstance(value, Opaque) and value.is_tensor):
            text = name if isinstance(value, Opaque) and "device" in name.lower() else f"{name}.device"
        else:
            continue
        where = value.where
        if where is target:
            return text
        is_alike = isinstance(where, Fixed) and isinstance(target, Fixed) and where.overlaps(target)
        if is_alike or (isinstance(where, Symbol) and isinstance(target, Symbol) and where.hot):
            likely = likely or text
    return likely
