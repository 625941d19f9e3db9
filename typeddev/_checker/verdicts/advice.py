"""The notes of a finding: where each tensor came from, and what to do."""

from __future__ import annotations

import ast
from typing import NamedTuple

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, Evidence, InferredDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.report import Note
from typeddev._checker.verdicts import device_names
from typeddev._checker.verdicts.device_names import DeviceName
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
    """Explain why a tensor may be on a GPU, where nothing but the policy says so."""
    if device is None or lattice.evidence(device) is not Evidence.OUTSIDE:
        return []
    while device.evidence is Evidence.NONE and isinstance(device.parent, InferredDevice):
        device = device.parent
    if device.annotation_site is None:
        return [Note('The tensor comes from outside, so it may be on a GPU; if it never is, annotate it "Tensor[Cpu]"')]
    place, subject = device.annotation_site
    text = f"The {subject} at {{place}} comes from outside, so it may be on a GPU"
    return [Note(f'{text}; if it never is, annotate it "Tensor[Cpu]"', place)]


class Remedy(NamedTuple):
    """What to do about a mismatch. The note and the fix are both made from it."""

    notes: tuple[str, ...]
    device: DeviceName | None = None  # the notes say to pass this to the factory
    moves: bool = False  # the notes say that the tensor can be moved where it is used


def for_mismatch(obligation: Obligation, misplaced: Side, other: Side, inferred: InferredDevice | None) -> list[Note]:
    remedies = map(Note, remedy(obligation, misplaced, other).notes)
    return [*provenance(other), *provenance(misplaced), *from_outside(inferred), *remedies]


def remedy(obligation: Obligation, misplaced: Side, other: Side) -> Remedy:
    """Choose the repair for a mismatch, by where the misplaced tensor came from."""
    origin = misplaced.alternative.origin
    if origin and origin.remedy and not origin.plain_attribute:
        return Remedy((origin.remedy,))
    if origin is None or misplaced.device is not CPU:
        return Remedy(('Move one to the other with ".to()"',), moves=True)
    if origin.plain_attribute:
        register = "Keep layers in nn.ModuleList or nn.ModuleDict, and tensors in buffers that are read when used"
        if origin.store:
            value = getattr(origin.store[1], "value", None)
            text = ast.unparse(value) if value else ""
            quoted = text if 0 < len(text) <= MAX_QUOTED else "..."
            register = f'Use self.register_buffer("{origin.plain_attribute}", {quoted})'
        return Remedy((f'{register}, or move it with ".to()" where it is used', BUFFER_HAZARDS), moves=True)
    if origin.in_scope is None or not takes_device(origin.node):
        return Remedy(('Move it with ".to()" to the device of the tensor that it meets',), moves=True)
    if name := device_names.at(origin, other.device, obligation):
        return Remedy((f'Pass "device={name.text}" there',), name)
    return Remedy(('Make it on the device of the tensor that it meets, or move it there with ".to()"',), moves=True)


def takes_device(factory: ast.AST) -> bool:
    """Tell whether a factory can be given a GPU. These keywords tie it to the CPU, and "**" may bring any of them."""
    tying = ("generator", "pin_memory", "out", None)
    return isinstance(factory, ast.Call) and all(each.arg not in tying for each in factory.keywords)
