"""What stands in the way of a proof, and how to close it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice, UnknownDevice
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.report import Note, Span
from typeddev._checker.verdicts import advice
from typeddev._checker.verdicts.judge import MAX_OPERANDS, Side, Status, Verdict


class Gap(NamedTuple):
    identity: object  # obligations that are open for the same reason share it
    message: str
    notes: tuple[Note, ...]


def of(obligation: Obligation, verdict: Verdict) -> Gap:
    """Word a gap. It names the value, the place where its device was lost, and an edit that closes it."""
    if obligation.rule is Rule.PRESUMED:
        return Gap(obligation.file.span(obligation.node), f"Not proved: {obligation.message}", (Note(obligation.cure),))
    sides = verdict.sides
    if not sides:
        message = f"Not proved: this operation has operands on more than {MAX_OPERANDS // 2} devices"
        return Gap(obligation.node, message, (Note('Move them to one device with ".to()"'),))
    side = max((each for each in sides if not _is_known(each)), key=_is_unknown, default=None)
    if side is None:
        return _between_known_devices(obligation, verdict)
    other = sides[side is sides[0]]
    site = side.device.annotation_site if isinstance(side.device, InferredDevice) else None
    cure = ", or ".join(filter(None, [_annotation(site, other), _move(side, other)]))
    notes = (_why_unknown(side, obligation), Note(obligation.cure or cure[0].upper() + cure[1:]))
    return Gap(site[0] if site else side.named.lost_at or side.device, _message(obligation, sides), notes)


def _is_known(side: Side) -> bool:
    device = side.device
    is_named = isinstance(device, InferredDevice) and device.extent is not None and not device.annotation_site
    return is_named or lattice.is_exact(device)


def _is_unknown(side: Side) -> bool:
    return isinstance(side.device, UnknownDevice)


def _describe(side: Side) -> str:
    name = side.named.value
    return f'the unknown device of "{name}"' if name and _is_unknown(side) else lattice.describe(side.device)


def _message(obligation: Obligation, sides: Sequence[Side]) -> str:
    first, second = map(_describe, sides)
    if obligation.rule is Rule.ON_CPU:
        return f"Not proved: {obligation.message} needs a CPU tensor, and this one is on {first}"
    if first == second:
        second = "that of another of its items" if sides[0].device.is_plural else "another that may differ"
    text = obligation.message.replace(" mixes ", " may mix ").replace("{0}", first).replace("{1}", second)
    return f"Not proved: {text}"


def _why_unknown(side: Side, obligation: Obligation) -> Note:
    device, origin, (name, _, lost_at) = side.device, side.alternative.origin, side.named
    if isinstance(device, InferredDevice) and device.annotation_site:
        return Note(f"The {device.annotation_site[1]} at {{place}} has no declared device", device.annotation_site[0])
    if not isinstance(device, UnknownDevice):
        text = f"No annotation gives {lattice.describe(device)}"
        return Note(f"{text}; it {origin.why}", origin.span) if origin else Note(text)
    place = lost_at or (origin.span if origin else obligation.file.span(obligation.node))
    subject = f'"{name}"' if name else "a value"
    return Note(f"The device of {subject} is lost at {{place}}: it {device.reason}", place)


def _annotation(site: tuple[Span, str] | None, other: Side) -> str:
    if site is None:
        return ""
    device = lattice.spell(other.device) if lattice.is_exact(other.device) else "Dev"
    return f'annotate the {site[1]} where it is defined, as in "Tensor[{device}]"'


def _move(side: Side, other: Side) -> str:
    value, device = side.named.value, other.named.device or ("'cpu'" if other.device is CPU else "")
    if not device:
        return 'move it with ".to()", or assert where it is with "td.assert_same_device"'
    if not value:
        return f'move it with ".to({device})", or assert that it is there with "td.assert_device"'
    return f'write "{value}.to({device})", or "td.assert_device({value}, {device})" if it is there already'


def _between_known_devices(obligation: Obligation, verdict: Verdict) -> Gap:
    sides = verdict.sides
    notes = list(dict.fromkeys(note for each in sides for note in advice.provenance(each)))
    if verdict.status is Status.SUSPECT:
        notes.append(Note("They clash on a path that the tests around them may or may not rule out"))
    elif any(side.device is CPU and not side.tensor.rank.least for side in sides):
        notes.append(Note("A CPU tensor is excused here only if it has no dimensions, and its shape is not known"))
    else:
        notes.append(Note('They may be two devices; one type variable for both, such as "Dev", says that they are one'))
    close = obligation.cure or 'Move one to the other, or assert it with "td.assert_same_device"'
    sources = frozenset(map(_source, sides))
    identity = sources if any(isinstance(each, Span) for each in sources) else obligation.path[0]
    return Gap(identity, _message(obligation, sides), (*notes, Note(close)))


def _source(side: Side) -> object:
    """Give the key by which gaps of one cause are merged. A tensor on a type variable is as good as any other there."""
    origin = side.alternative.origin
    return side.device if origin is None or devices.is_type_variable(side.device) else origin.span


def reason(device: AbstractDevice) -> str:
    """Return a clause that says why a device is not known."""
    if isinstance(device, UnknownDevice):
        return f"an operand {device.reason}"
    site = device.annotation_site if isinstance(device, InferredDevice) else None
    return f"the device of {site[1]} is unknown" if site else f"no annotation gives {lattice.describe(device)}"
