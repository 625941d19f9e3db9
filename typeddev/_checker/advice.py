"""The notes of a mismatch: where each tensor came from, and one fix."""

from __future__ import annotations

import ast
import re

from typeddev._checker import devices
from typeddev._checker.devices import CPU, Fixed, Symbol, Where
from typeddev._checker.report import Cure, Note
from typeddev._checker.values import Const, Device, Instance, Opaque, Origin, Tensor, Value

MAX_QUOTED = 60
_NAMES_DEVICE = re.compile(r"device|^dev$", re.IGNORECASE)


def provenance(tensor: Tensor, subject: str = "") -> list[Note]:
    origin = tensor.origin
    if origin is None:
        return []
    place = origin.unit.span(origin.node)
    if origin.holder and tensor.where is CPU:
        notes = [Note(f'"self.{origin.holder}" {_left_behind(origin)}, so ".to()" leaves it on the CPU', place)]
        if origin.store and origin.store[1].lineno != place.line:
            notes.append(Note("It is assigned at {place}", origin.store[0].span(origin.store[1])))
        return notes
    subject = subject or ("The CPU side" if tensor.where is CPU else f"The side on {devices.describe(tensor.where)}")
    branch = ", in one branch" if origin.doubt else ""
    return [Note(f"{subject} {origin.why}{branch}", place)]


def _left_behind(origin: Origin) -> str:
    if origin.store:
        return "is made at {place} as a plain attribute"
    return "holds what is made at {place}, but is not registered with the module"


def for_mismatch(culprit: Tensor, other: Tensor) -> tuple[list[Note], Cure | None]:
    fix, cure = _fix(culprit, other.where)
    return [*provenance(other), *provenance(culprit), Note(fix)], cure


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
    if "optimizer" in origin.why:
        return "Move the parameters before the optimizer makes or loads its state", None
    if origin.holder:
        return "Keep layers in nn.ModuleList or nn.ModuleDict, and tensors in buffers that are read when used", None
    if origin.names is not None:
        if argument := _device_in_scope(origin.names, target):
            return f'Pass "device={argument}" there', Cure("add-device", origin.unit.span(origin.node), argument)
        return 'Pass "device=" there', None
    if "module" in origin.why:
        return 'Move the module with ".to(device)", or register it before its owner moves', None
    return 'Move it with ".to(device)", and keep the result', None


def _device_in_scope(names: dict[str, Value], target: Where) -> str:
    """An expression for the target device, from the variables that were in scope at the factory."""
    candidates: list[tuple[str, Where]] = []
    for name, value in sorted(names.items(), key=lambda item: not isinstance(item[1], Device)):
        if (isinstance(value, Device) and not value.is_kind) or (
            isinstance(value, Opaque) and _NAMES_DEVICE.search(name)
        ):
            candidates.append((name, value.where))
        elif isinstance(value, Tensor) or (isinstance(value, Opaque) and _is_tensor_on(value, target)):
            candidates.append((f"{name}.device", value.where))
    receiver = names.get("self")
    stored = receiver.attrs.get("device") if isinstance(receiver, Instance) else None
    if isinstance(stored, (Device, Opaque, Const)):
        where = devices.parse(str(stored.value)) if isinstance(stored, Const) else stored.where
        candidates.append(("self.device", where))
    exact = (text for text, where in candidates if where is target)
    return next(exact, "") or next((text for text, where in candidates if _are_alike(where, target)), "")


def _is_tensor_on(value: Opaque, target: Where) -> bool:
    return value.is_tensor or (value.where is target and not value.is_module)


def _are_alike(where: Where, target: Where) -> bool:
    if isinstance(where, Fixed) and isinstance(target, Fixed):
        return where.overlaps(target)
    return isinstance(where, Symbol) and isinstance(target, Symbol) and where.hot and where.solid
