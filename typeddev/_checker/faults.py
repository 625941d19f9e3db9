"""From what a run saw to findings: where each is shown, and one error for one fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from typeddev import _codes
from typeddev._checker import devices
from typeddev._checker.devices import Symbol
from typeddev._checker.report import Cure, Finding, Note, Span
from typeddev._checker.values import Located, Origin

if TYPE_CHECKING:
    from typeddev._checker.run import Run


class Fault(NamedTuple):
    finding: Finding
    path: tuple[Span, ...]  # the calls that lead from the root to the failing operation, and that operation
    culprit: Span | None  # where the misplaced tensor came from
    awaits: Symbol | None  # it is an error only if, by the end of the root, this proves to hold GPU tensors
    is_default: bool = False  # nothing chose the misplaced tensor's device
    is_omission: bool = False  # it is from a factory that was given no device
    is_inferred: bool = False  # the other side's device is neither fixed nor declared


def report(
    run: Run,
    node: Located,
    code: _codes.Code,
    message: str,
    notes: Sequence[Note] = (),
    *,
    cure: Cure | None = None,
    culprit: Origin | None = None,
    awaits: Symbol | None = None,
    is_inferred: bool = False,
    always: bool = False,
    is_type_error: bool = False,
) -> None:
    """What a caller's arguments cause is shown at the root's own call, with notes that lead to the operation."""
    if run.muted:
        return
    frame = run.frame
    path = [frame.scope.unit.span(node)]
    chain = [Note("The operation is at {place}", path[0])] if frame.parent else []
    while frame.parent:
        assert frame.call and frame.function
        path.append(frame.parent.scope.unit.span(frame.call))
        if frame.parent.parent:
            chain.append(Note(f'"{frame.function.name}" is called at {{place}}', path[-1]))
        frame = frame.parent
    shown = (*reversed(chain), *notes)
    finding = Finding(path[-1], code.name, message, shown, cure, "", not (code.default or always), is_type_error)
    source = culprit.unit.span(culprit.node) if culprit else None
    causes = (culprit.is_default, culprit.is_omission) if culprit else (False, False)
    run.faults.append(Fault(finding, tuple(reversed(path)), source, awaits, *causes, is_inferred))


def withdraw(run: Run, moved: Origin) -> None:
    """A result was moved off the CPU after all, so the side input that it met may be meant to stay there."""
    culprit = moved.unit.span(moved.node)
    run.faults[:] = [f for f in run.faults if not (f.awaits and f.awaits.is_side_input and f.culprit == culprit)]


def settle(faults: Iterable[Fault], serves_any_device: Callable[[Span], bool]) -> list[Fault]:
    """At the end of a root, when all evidence is in."""
    settled: list[Fault] = []
    blamed = set()
    for fault in faults:
        symbol = fault.awaits
        if symbol is None:
            shown = (earlier.culprit for earlier in settled if earlier.awaits and not earlier.finding.opt_in)
            if fault.culprit is None or fault.culprit not in shown:
                settled.append(fault)
        elif symbol.solid and (fault.culprit or fault.path) not in blamed:
            blamed.add(fault.culprit or fault.path)  # the tensor went on as if it were right, and may clash again
            is_open = symbol.is_offered and fault.is_omission
            if devices.may_be_gpu(symbol) or (is_open and serves_any_device(fault.path[0])):
                settled.append(fault)
            elif symbol.blame and len(fault.path) == 1:
                message = f"This works only if {symbol.name} is the CPU"
                finding = fault.finding._replace(code=_codes.ASSUMES_CPU.name, message=message, opt_in=True)
                settled.append(fault._replace(finding=finding))
    return settled


def distinct(faults: Sequence[Fault], shown_elsewhere: Callable[[str], set[tuple[Span, ...]]]) -> list[Finding]:
    """Drop a fault that a root nearer to the operation shows too, in this file or in the file that it calls into."""
    paths = {fault.path for fault in faults if not fault.finding.opt_in}
    kept: dict[object, Finding] = {}
    repeats = set()
    for fault in sorted(faults, key=lambda fault: (fault.finding.opt_in, len(fault.path))):
        finding, path = fault.finding, fault.path
        tails = [path[start:] for start in range(1, len(path))]
        if any(tail in (paths if tail[0].path == path[0].path else shown_elsewhere(tail[0].path)) for tail in tails):
            continue
        if finding.code == _codes.ASSUMES_CPU.name and any(other[-1] == path[-1] for other in paths):
            continue
        # One edit cures every use, or at least every way to this operation. Between stated devices, each use is shown.
        if fault.culprit and fault.is_default and (tails or fault.is_inferred):
            is_whole = fault.is_omission or (tails and fault.culprit.path != path[0].path)
            cause = (fault.culprit, None if is_whole else path[-1], finding.opt_in)
            if cause in repeats:
                continue
            repeats.add(cause)
        kept.setdefault((finding.span.line, finding.code if finding.opt_in else ""), finding)
    return sorted(kept.values(), key=lambda finding: (finding.span, finding.code))
