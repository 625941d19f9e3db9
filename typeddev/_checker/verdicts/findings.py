"""From verdicts to findings: which code each has, what it says, and where it is shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, Evidence
from typeddev._checker.domain.origins import LOADED
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.report import Finding, Note, Span
from typeddev._checker.source import syntax
from typeddev._checker.verdicts import advice, callers, gaps, judge
from typeddev._checker.verdicts.judge import Entry, Side, Status, Verdict
from typeddev._rules.model import Role

_JOINING = ("cat", "concat", "concatenate")


class Fault(NamedTuple):
    """What a finding rests on, from which the fixes pass works out its fix."""

    obligation: Obligation
    sides: tuple[Side, ...] = ()  # of a mismatch: the side to blame, and the other


class Candidate(NamedTuple):
    """A finding, before it is compared with the others."""

    finding: Finding
    path: tuple[Span, ...]  # the calls that lead from the entry point to the failing operation, and that operation
    cause: object = None  # candidates that share one are cured by one edit
    fault: Fault | None = None  # None where no fix can follow
    is_inherited: bool = False  # it arose where an inherited method was checked again, for a subclass


def of(obligation: Obligation, verdict: Verdict, entry: Entry) -> Candidate | None:
    """Word the finding for a violated obligation."""
    if remark := obligation.remark:
        candidate = _candidate(obligation, remark.code, obligation.message, remark.notes, remark.is_type_error)
        return candidate._replace(fault=Fault(obligation))
    if verdict.status is not Status.VIOLATED or obligation.is_presumption:
        return None
    if obligation.rule is Rule.SUPPORTED:
        return _unsupported(obligation, verdict)
    candidate = (_needs_cpu if obligation.rule is Rule.ON_CPU else _mismatch)(obligation, verdict)
    if _shows_both_devices(obligation, verdict, entry):
        sides = [side.device for side in verdict.sides]
        needs_gpu = any(map(devices.is_type_variable, sides)) and any(getattr(each, "is_gpu", False) for each in sides)
        return candidate._replace(finding=candidate.finding._replace(needs_gpu=needs_gpu))
    return candidate._replace(finding=candidate.finding._replace(code=_codes.ASSUMES_CPU.name, opt_in=True))


def _shows_both_devices(obligation: Obligation, verdict: Verdict, entry: Entry) -> bool:
    """Decide whether a clash is reported by default.

    A fixed, declared or picked device always counts. One that is only followed, as a module's own is, does not count
    against an explicit `.cpu()`, which is the author's choice, nor in a function that needs it to be the CPU anyway,
    nor where the callers decide whether the other tensor is on the CPU.
    """
    if obligation.is_unseen:
        return entry.answers_for(obligation) and verdict.inferred is None
    misplaced = _misplaced(verdict)[0]
    origin, is_promised = misplaced.alternative.origin, obligation.is_declared or entry.answers_for(obligation)
    if origin and not is_promised:
        if origin.is_empty and syntax.last_name(obligation.node) not in _JOINING:
            return False  # nothing else could compute with a placeholder, on any device
        if origin.why == LOADED and misplaced.role not in (Role.SAME, Role.CPU):
            return False  # a checkpoint holds numbers too, and one would do here
    if verdict.inferred is None:
        behind, moved = (side.device for side in _misplaced(verdict))
        return (
            not getattr(behind, "is_unpacked", False)
            or lattice.evidence(moved) is Evidence.PICKED
            or lattice.is_exact(moved)
        )
    evidence = lattice.evidence(verdict.inferred)
    if evidence is not Evidence.SHOWN:
        return evidence is Evidence.PICKED
    if obligation.is_declared:
        return True
    is_chosen = origin is None or origin.names_cpu or verdict.inferred in entry.on_host
    return not (is_chosen or callers.may_avoid(obligation, misplaced))


def unproved(obligation: Obligation, verdict: Verdict) -> Candidate:
    gap = gaps.of(obligation, verdict)
    return _candidate(obligation, _codes.UNPROVED, gap.message, gap.notes)._replace(cause=("gap", gap.identity))


def _misplaced(verdict: Verdict) -> tuple[Side, Side]:
    """Give the side to blame, and the other."""
    a, b = verdict.sides
    return (b, a) if b.device is CPU or judge.is_left_behind(b.device, a.device) else (a, b)


def _mismatch(obligation: Obligation, verdict: Verdict) -> Candidate:
    first, second = (lattice.describe(side.device) for side in verdict.sides)
    misplaced, other = _misplaced(verdict)
    if behind := getattr(misplaced.device, "stays_behind", None):
        misplaced = misplaced._replace(alternative=misplaced.alternative._replace(origin=behind))
    notes = advice.for_mismatch(obligation, misplaced, other, verdict.inferred)
    message = obligation.message.replace("{0}", first).replace("{1}", second)
    candidate = _candidate(obligation, _codes.MISMATCH, message, notes)
    candidate = candidate._replace(fault=Fault(obligation, (misplaced, other)))
    origin, path = misplaced.alternative.origin, candidate.path
    if behind and origin:
        return candidate._replace(cause=(origin.span, None))
    # One edit cures every use, or at least every way to this operation. Between stated devices, each use is shown.
    if origin and origin.is_default and (obligation.calls or verdict.inferred):
        is_whole = origin.in_scope is not None or not obligation.calls or origin.file.path != path[0].path
        return candidate._replace(cause=(origin.span, None if is_whole else path[-1]))
    return candidate._replace(cause=(origin.span, None)) if origin and verdict.inferred else candidate


def _needs_cpu(obligation: Obligation, verdict: Verdict) -> Candidate:
    side = verdict.sides[0]
    verb = "is" if devices.kind(side.tensor.device) else "may be on a GPU: it is"
    message = f"{obligation.message} needs a CPU tensor, but this one {verb} on {lattice.describe(side.device)}"
    notes = [*advice.provenance(side, "It"), *advice.from_outside(verdict.inferred), Note('Call ".cpu()" on it first')]
    return _candidate(obligation, _codes.NEEDS_CPU, message, notes)._replace(fault=Fault(obligation))


_PORTABLE = {
    "dtype": "Use 32 bits there, or keep 64 where a test such as 'x.device.type != \"mps\"' allows it",
    "kernel": "Run it on the CPU and move the result back, or set PYTORCH_ENABLE_MPS_FALLBACK=1",
    "device": 'Take the device as an argument, or ask "torch.cuda.is_available()" first',
}


def _unsupported(obligation: Obligation, verdict: Verdict) -> Candidate:
    message = obligation.message.replace("{0}", lattice.describe(verdict.sides[0].device))
    notes = [*advice.from_outside(verdict.inferred), Note(_PORTABLE[obligation.lacks])]
    candidate = _candidate(obligation, _codes.UNSUPPORTED, message, notes)
    return candidate._replace(cause=candidate.path[-1] if obligation.calls else None)


def _candidate(
    obligation: Obligation, code: _codes.Code, message: str, notes: Sequence[Note], is_type_error: bool = False
) -> Candidate:
    """Place a finding. What a caller's arguments cause is shown at the call, with notes that lead to the operation."""
    path, calls = obligation.path, obligation.calls
    chain = [Note(f'"{call.callee}" is called at {{place}}', at) for call, at in zip(calls[1:], path[1:], strict=False)]
    chain += [Note("The operation is at {place}", path[-1])] if calls else []
    opt_in = not (code.default or is_type_error)
    return Candidate(Finding(path[0], code.name, message, (*chain, *notes), None, "", opt_in, is_type_error), path)
