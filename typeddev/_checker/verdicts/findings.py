"""From verdicts to findings: what each says, where it is shown, and one finding for one fault."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, InferredDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.report import Finding, Note, Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located
from typeddev._checker.verdicts import advice, gaps, judge
from typeddev._checker.verdicts.judge import Side, Status, Verdict


class Fault(NamedTuple):
    """What a finding rests on, from which the fixes pass works out its fix."""

    obligation: Obligation
    sides: tuple[Side, ...] = ()  # of a mismatch: the side to blame, and the other


class Candidate(NamedTuple):
    """A finding, before it is compared with the others."""

    finding: Finding
    path: tuple[Span, ...]  # the calls that lead from the entry point to the failing operation, and that operation
    cause: object = None  # candidates that share one are cured by one edit
    is_presumed: bool = False  # it rests on a tensor's coming from outside, or on a guess that two tensors meet
    on_host: InferredDevice | None = None  # the device of a tensor whose data is read on the host
    fault: Fault | None = None  # None where no fix can follow


def of(obligation: Obligation, verdict: Verdict, staged: Collection[Located]) -> Candidate | None:
    if obligation.remark:
        remark = obligation.remark
        candidate = _candidate(obligation, remark.code, obligation.message, remark.notes, remark.is_type_error)
        return candidate._replace(cause=remark.cause and (remark.cause, None), fault=Fault(obligation))
    inferred = verdict.inferred
    is_violated = verdict.status is Status.VIOLATED
    if obligation.is_proof_only or (not is_violated and obligation.needs_proof):
        return None
    if not is_violated and not (inferred and inferred.annotation_site and not obligation.calls):
        return None
    if obligation.rule is Rule.SUPPORTED:
        return _unsupported(obligation, verdict)
    is_by_policy = inferred is not None and not _is_shown(inferred, obligation, verdict)
    candidate = (_needs_cpu if obligation.rule is Rule.ON_CPU else _mismatch)(obligation, verdict)
    origin = _misplaced(verdict)[0].alternative.origin
    if inferred and _is_presumably_on_cpu(obligation, inferred, origin, is_by_policy, staged):
        is_violated = False
    if is_violated:
        is_read = inferred is not None and _may_be_host_code(obligation, inferred)
        is_presumed = is_by_policy or (inferred is not None and obligation.rule is Rule.BESIDE)
        return candidate._replace(is_presumed=is_presumed, on_host=inferred if is_read else None)
    assert inferred
    if (
        obligation.needs_proof  # a presumption is a gap there
        or not inferred.annotation_site
        or obligation.calls
        or (lattice.may_be_gpu(inferred) and not inferred.may_stay_on_cpu)
    ):
        return None
    return _assuming_cpu(candidate, inferred)


def _assuming_cpu(candidate: Candidate, inferred: InferredDevice) -> Candidate:
    message = f"This works only if {inferred.name} is the CPU"
    finding = candidate.finding._replace(code=_codes.ASSUMES_CPU.name, message=message, opt_in=True)
    return candidate._replace(finding=finding)


def sparing_host_code(found: Sequence[Candidate], file: ParsedFile) -> list[Candidate]:
    """One slip is a bug. A file that takes tensors to the host as they are, as a rule, was written for the CPU."""
    uses = {each.path for each in found if each.on_host}
    if len(uses) < 2 or len(uses) <= file.moves_to_cpu():
        return list(found)
    return [_assuming_cpu(each, each.on_host) if each.on_host else each for each in found]


def unproved(obligation: Obligation, verdict: Verdict) -> Candidate:
    gap = gaps.of(obligation, verdict)
    return _candidate(obligation, _codes.UNPROVED, gap.message, gap.notes)._replace(cause=("gap", gap.identity))


def _is_presumably_on_cpu(
    obligation: Obligation,
    inferred: InferredDevice,
    origin: Origin | None,
    is_by_policy: bool,
    staged: Collection[Located],
) -> bool:
    """Whether the code's structure speaks against weak evidence that a tensor may be on a GPU."""
    if obligation.rule is Rule.ON_CPU:  # code that takes a tensor to the host as it is may well expect it there
        is_expected = inferred.is_detached or (inferred.is_annotated_tensor and obligation.file.follows_devices())
        if inferred.may_be_sample and _may_be_host_code(obligation, inferred):
            return True
        return is_by_policy and (inferred.is_host_data or not is_expected)
    if origin and origin.is_empty and syntax.last_name(obligation.node) not in ("cat", "concat", "concatenate"):
        return True  # a placeholder, which nothing else could compute with on any device
    if inferred.is_meant_for_cpu or (origin and origin.node in staged):
        return is_by_policy or inferred.may_stay_on_cpu
    is_declared_result = inferred.is_annotated_tensor and isinstance(obligation.node, ast.Return)
    if obligation.rule is Rule.BESIDE and is_by_policy and not is_declared_result:
        return True  # nothing shows that the two tensors ever meet, or that either is on a GPU
    is_tied = origin is not None and origin.in_scope is not None and not origin.is_omission  # by a generator
    is_cpu_chosen = origin is not None and (is_tied or not origin.is_default) and not origin.remedy
    return is_by_policy and (inferred.is_host_data or is_cpu_chosen)


def _may_be_host_code(obligation: Obligation, inferred: InferredDevice) -> bool:
    """Whether it reads a tensor's data on the host, and nothing says that the tensor takes part in training."""
    names_device = any(keyword.arg == "device" for keyword in getattr(obligation.node, "keywords", ()))
    is_converted = inferred.is_annotated_tensor and syntax.last_name(obligation.node) == "numpy"
    is_read = obligation.rule is Rule.ON_CPU and not (names_device or obligation.needs_proof)
    return is_read and not (inferred.is_detached or (is_converted and not inferred.may_be_sample))


def _is_shown(inferred: InferredDevice, obligation: Obligation, verdict: Verdict) -> bool:
    origin = _misplaced(verdict)[0].alternative.origin
    is_offered = inferred.is_annotated_tensor and origin is not None and origin.is_omission
    return lattice.may_be_gpu(inferred) or (is_offered and obligation.file.follows_devices())


def _misplaced(verdict: Verdict) -> tuple[Side, Side]:
    """The side to blame, and the other."""
    a, b = verdict.sides
    return (b, a) if b.device is CPU or judge.is_left_behind(b.device, a.device) else (a, b)


def _mismatch(obligation: Obligation, verdict: Verdict) -> Candidate:
    first, second = (lattice.describe(side.device) for side in verdict.sides)
    misplaced, other = _misplaced(verdict)
    if behind := getattr(misplaced.device, "stays_behind", None):
        misplaced = misplaced._replace(alternative=misplaced.alternative._replace(origin=behind))
    notes = advice.for_mismatch(obligation, misplaced, other, verdict.inferred)
    message = obligation.message.replace("{0}", first).replace("{1}", second)
    candidate = _candidate(obligation, _codes.MISMATCH, message, notes)._replace(
        fault=Fault(obligation, (misplaced, other))
    )
    origin, path = misplaced.alternative.origin, candidate.path
    if behind and origin:
        return candidate._replace(cause=(origin.span, None))
    # One edit cures every use, or at least every way to this operation. Between stated devices, each use is shown.
    if origin and origin.is_default and (obligation.calls or verdict.inferred):
        is_whole = origin.is_omission or not obligation.calls or origin.file.path != path[0].path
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
    obligation: Obligation,
    code: _codes.Code,
    message: str,
    notes: Sequence[Note],
    is_type_error: bool = False,
) -> Candidate:
    """What a caller's arguments cause is shown at the entry point's own call, with notes that lead to the operation."""
    path, calls = obligation.path, obligation.calls
    chain = [Note(f'"{call.callee}" is called at {{place}}', at) for call, at in zip(calls[1:], path[1:], strict=False)]
    chain += [Note("The operation is at {place}", path[-1])] if calls else []
    opt_in = not (code.default or is_type_error)
    return Candidate(Finding(path[0], code.name, message, (*chain, *notes), None, "", opt_in, is_type_error), path)


def distinct(candidates: Sequence[Candidate], shown_in: Callable[[str], Sequence[Candidate]]) -> list[Candidate]:
    """Of those that tell of one fault, keep the one with the best evidence, and then the nearest to the operation.

    `shown_in` gives the candidates of another file, which the path of a call may lead into.
    """
    errors = [each for each in candidates if not each.finding.opt_in]
    operations = {each.path[-1] for each in errors}
    shown_operations = {each.path[-1] for each in errors if not each.is_presumed}

    @cache
    def paths_in(file: str) -> dict[tuple[Span, ...], bool]:
        own = errors if errors and file == errors[0].path[0].path else shown_in(file)
        ordered = sorted((each for each in own if not each.finding.opt_in), key=lambda each: not each.is_presumed)
        return {each.path: each.is_presumed for each in ordered}

    def is_shown_nearer(candidate: Candidate) -> bool:
        tails = (candidate.path[start:] for start in range(1, len(candidate.path)))
        found = (paths_in(tail[0].path).get(tail) for tail in tails)
        return any(presumed is not None and presumed <= candidate.is_presumed for presumed in found)

    def is_shown_where_made(candidate: Candidate) -> bool:
        made = candidate.cause[0] if isinstance(candidate.cause, tuple) else None
        others = shown_in(made.path) if isinstance(made, Span) and made.path != candidate.path[0].path else ()
        alike = (each for each in others if each.cause == candidate.cause and not each.finding.opt_in)
        return any(each.is_presumed <= candidate.is_presumed for each in alike)

    kept: dict[object, Candidate] = {}
    causes = set()
    for candidate in sorted(candidates, key=lambda each: (each.finding.opt_in, each.is_presumed, len(each.path))):
        finding, path = candidate.finding, candidate.path
        is_gap = finding.code == _codes.UNPROVED.name
        if is_gap and (finding.span.line, "") in kept:
            continue
        if finding.code == _codes.ASSUMES_CPU.name and path[-1] in operations:
            continue
        if (candidate.is_presumed and path[-1] in shown_operations) or (not is_gap and is_shown_nearer(candidate)):
            continue
        if is_shown_where_made(candidate):
            continue
        if candidate.cause:
            if (candidate.cause, finding.opt_in) in causes:
                continue
            causes.add((candidate.cause, finding.opt_in))
        kept.setdefault((finding.span.line, finding.code if finding.opt_in else ""), candidate)
    return sorted(kept.values(), key=lambda each: (each.finding.span, each.finding.code))
