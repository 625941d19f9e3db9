"""What stands in the way of a proof, and how to close it."""

from __future__ import annotations

from typing import NamedTuple

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice, UnknownDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.report import Note, Span
from typeddev._checker.verdicts import advice
from typeddev._checker.verdicts.judge import Side, Status, Verdict

_CLOSE = 'Move it with ".to(...)", assert its device with "td.assert_device", or annotate where it comes from'


class Gap(NamedTuple):
    identity: object  # obligations that are open for the same reason share it
    message: str
    notes: tuple[Note, ...]


def of(obligation: Obligation, verdict: Verdict) -> Gap:
    if obligation.rule is Rule.PRESUMED:
        return Gap(obligation.file.span(obligation.node), f"Not proved: {obligation.message}", (Note(obligation.cure),))
    if not verdict.sides:
        subject = obligation.message.partition(" mixes ")[0]
        return Gap(obligation.node, f"Not proved: {subject} has too many operands to compare", (Note(_CLOSE),))
    sides = verdict.sides
    names = [lattice.describe(side.device) for side in sides]
    if obligation.rule is Rule.ON_CPU:
        message = f"Not proved: {obligation.message} needs a CPU tensor, and this one is on {names[0]}"
    else:
        message = "Not proved: " + obligation.message.replace(" mixes ", " may mix ").replace("{0}", names[0])
        message = message.replace("{1}", names[1])
    side = next((side for side in sides if not lattice.is_exact(side.device)), None)
    if side:
        site = side.device.annotation_site if isinstance(side.device, InferredDevice) else None
        why = why_unknown(side.device, side.alternative.origin)
        return Gap(site[0] if site else side.device, message, (why, Note(obligation.cure or _CLOSE)))
    notes = [note for each in sides for note in advice.provenance(each)]
    if verdict.status is Status.SUSPECT:
        notes.append(Note("They clash on a path that the tests around them may or may not rule out"))
    elif any(side.device is CPU and not side.tensor.rank.least for side in sides):
        notes.append(Note("A CPU tensor is excused here only if it has no dimensions, and its shape is not known"))
    else:
        notes.append(Note('They may be two devices; one type variable for both, such as "Dev", says that they are one'))
    close = Note('Move one to the other, or assert it with "td.assert_same_device"')
    sources = frozenset(map(_source, sides))
    identity = sources if any(isinstance(each, Span) for each in sources) else obligation.path[0]
    return Gap(identity, message, (*notes, close))


def _source(side: Side) -> object:
    """A tensor on a type variable is as good as any other there."""
    origin = side.alternative.origin
    return side.device if origin is None or devices.is_type_variable(side.device) else origin.span


def why_unknown(device: AbstractDevice, origin: Origin | None) -> Note:
    if isinstance(device, InferredDevice) and device.annotation_site:
        return Note(f"The {device.annotation_site[1]} at {{place}} has no declared device", device.annotation_site[0])
    text = reason(device)
    text = text[0].upper() + text[1:]
    return Note(f"{text}; it {origin.why}", origin.span) if origin else Note(text)


def reason(device: AbstractDevice) -> str:
    """A clause that says why a device is not known."""
    if isinstance(device, UnknownDevice):
        return f"an operand {device.reason}"
    site = device.annotation_site if isinstance(device, InferredDevice) else None
    return f"the device of {site[1]} is unknown" if site else f"no annotation gives {lattice.describe(device)}"
