"""The notes of a finding: where each tensor came from, and what to do."""

from __future__ import annotations

import ast

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, Evidence, InferredDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import Const, DeviceValue, Instance, Tensor, Untyped, Value
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.report import Note
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._checker.verdicts.judge import Side
from typeddev._codes import BUFFER_HAZARDS

MAX_QUOTED = 60


def _left_behind(origin: Origin) -> str:
    if origin.store:
        return "is made at {place} as a plain attribute"
    return "holds what is made at {place}, but is not registered with the module"


def provenance(side: Side, subject: str = "") -> list[Note]:
    origin, device = side.alternative.origin, side.device
    if origin is None:
        return []
    if origin.plain_attribute and device is CPU:
        notes = [
            Note(
                f'"self.{origin.plain_attribute}" {_left_behind(origin)}, so ".to()" leaves it on the CPU', origin.span
            )
        ]
        if origin.store and origin.store[1].lineno != origin.node.lineno:
            notes.append(Note("It is assigned at {place}", origin.store[0].span(origin.store[1])))
        return notes
    subject = subject or ("The CPU side" if device is CPU else f"The side on {lattice.describe(device)}")
    branch = ", in one branch" if side.alternative.conditions else ""
    return [Note(f"{subject} {origin.why}{branch}", origin.span)]


def from_outside(device: InferredDevice | None) -> list[Note]:
    """Why a tensor may be on a GPU, where nothing but the policy says so."""
    if device is None or lattice.evidence(device) is not Evidence.OUTSIDE:
        return []
    while device.evidence is Evidence.NONE and isinstance(device.parent, InferredDevice):
        device = device.parent
    if device.annotation_site is None:
        return [Note('The tensor comes from outside, so it may be on a GPU; if it never is, annotate it "Tensor[Cpu]"')]
    place, subject = device.annotation_site
    text = f"The {subject} at {{place}} comes from outside, so it may be on a GPU"
    return [Note(f'{text}; if it never is, annotate it "Tensor[Cpu]"', place)]


def for_mismatch(obligation: Obligation, misplaced: Side, other: Side, inferred: InferredDevice | None) -> list[Note]:
    remedies = map(Note, _remedies(misplaced, other.device))
    return [*provenance(other), *provenance(misplaced), *from_outside(inferred), *remedies]


def _remedies(misplaced: Side, target: AbstractDevice) -> list[str]:
    origin = misplaced.alternative.origin
    if origin and origin.remedy and not origin.plain_attribute:
        return [origin.remedy]
    if origin is None or misplaced.device is not CPU:
        return ['Move one to the other, as in "b.to(a.device)"']
    if origin.plain_attribute and origin.store:
        value = getattr(origin.store[1], "value", None)
        text = ast.unparse(value) if value else ""
        buffer = f'self.register_buffer("{origin.plain_attribute}", {text if 0 < len(text) <= MAX_QUOTED else "..."})'
        return [f'Use {buffer}, or move it with ".to()" where it is used', BUFFER_HAZARDS]
    if origin.plain_attribute:
        keep = "Keep layers in nn.ModuleList or nn.ModuleDict, and tensors in buffers that are read when used"
        return [keep, BUFFER_HAZARDS]
    if origin.in_scope is not None:
        return [f'Pass "device={device_in_scope(origin, target)}" there']
    return ['Move it with ".to(device)", and keep the result']


def device_in_scope(origin: Origin, target: AbstractDevice) -> str:
    """An expression for the target device, from the variables that are sure to be bound at the factory."""
    chain = ancestors.chain(origin.file.tree, origin.node)
    in_scope = origin.in_scope or {}
    names: dict[str, Value] = {
        name: in_scope[name] for name in in_scope if not chain or ancestors.is_bound(name, chain)
    }
    likely = _likely_tensors(chain) if chain else names.keys()
    candidates: list[tuple[str, AbstractDevice]] = []
    for name, value in sorted(names.items(), key=lambda item: not isinstance(item[1], DeviceValue)):
        if (isinstance(value, DeviceValue) and not value.is_kind) or (
            isinstance(value, Untyped) and value.names_device
        ):
            candidates.append((name, value.device))
        elif isinstance(value, Tensor) or (
            isinstance(value, Untyped) and _is_tensor_on(value, target) and (value.used_as_tensor or name in likely)
        ):
            candidates.append((f"{name}.device", value.device))
    receiver = names.get("self")
    stored = receiver.attrs.get("device") if isinstance(receiver, Instance) else None
    if isinstance(stored, (DeviceValue, Untyped)):
        candidates.append(("self.device", stored.device))
    elif isinstance(stored, Const) and (parsed := devices.parse(str(stored.value))):
        candidates.append(("self.device", parsed))
    exact = (text for text, device in candidates if device is target)
    return next(exact, "") or next((text for text, device in candidates if _are_alike(device, target)), "")


def _likely_tensors(chain: Chain) -> set[str]:
    """The variables that the function around a factory uses as it would a tensor, rather than as a flag or a size.

    The input of `forward` is given the module's device whatever it is, so its device does not tell.
    """
    used: list[ast.expr] = []
    for node in syntax.nodes([ancestors.scope(chain)]):
        match node:
            case ast.Attribute(operand) | ast.Subscript(operand, ast.Tuple()) | ast.AugAssign(value=operand):
                used.append(operand)
            case ast.BinOp(left, _, right) if not (syntax.is_literal(left) or syntax.is_literal(right)):
                used += [left, right]
            case ast.Call(ast.Attribute(), given):
                used += [each for one in given for each in (one.elts if isinstance(one, ast.List) else [one])]
    sizes = (each for node in getattr(chain[-1], "args", ()) for each in getattr(node, "elts", [node]))
    return {each.id for each in used if isinstance(each, ast.Name)} - {getattr(each, "id", "") for each in sizes}


def _is_tensor_on(value: Untyped, target: AbstractDevice) -> bool:
    return value.is_tensor or (value.device is target and not value.is_module)


def _are_alike(device: AbstractDevice, target: AbstractDevice) -> bool:
    if devices.options(device) and devices.options(target):
        return not lattice.must_differ(device, target)
    is_inferred = isinstance(device, InferredDevice) and device.holds_tensor and isinstance(target, InferredDevice)
    return is_inferred and lattice.may_be_gpu(device)
