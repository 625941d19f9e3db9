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
    run.faults.append(Fault(finding, tuple(reversed(path)), source, awaits))


def settle(faults: Iterable[Fault]) -> list[Fault]:
    """At the end of a root, when all evidence is in."""
    settled, blamed = [], set()
    for fault in faults:
        symbol = fault.awaits
        if symbol is None:
            settled.append(fault)
        elif symbol.solid and (fault.culprit or fault.path) not in blamed:
            blamed.add(fault.culprit or fault.path)  # the tensor went on as if it were right, and may clash again
            if devices.may_be_gpu(symbol):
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
        if tails and fault.culprit and _is_callee_own(fault):
            if fault.culprit in repeats:
                continue
            repeats.add(fault.culprit)
        kept.setdefault((finding.span.line, finding.code if finding.opt_in else ""), finding)
    return sorted(kept.values(), key=lambda finding: (finding.span, finding.code))


def _is_callee_own(fault: Fault) -> bool:
    """Whether the callee made the misplaced tensor without naming a device, so that one edit cures every caller."""
    cure = fault.finding.cure
    return (cure is not None and cure.kind == "add-device") or (
        fault.culprit is not None and fault.culprit.path != fault.path[0].path
    )
