"""The verdict when devices meet, and when the CPU is required."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from typeddev import _codes
from typeddev._checker import advice, devices, faults, guards
from typeddev._checker.devices import CPU, META, Fixed, Symbol, Where
from typeddev._checker.report import Cure, Note
from typeddev._checker.values import Located, Tensor
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

FAILED = Tensor(None)


def meet(run: Run, node: Located, what: str, operands: Sequence[tuple[Role, Tensor]]) -> Tensor:
    """The operand that stands for the device that an operation runs on, or FAILED if it was reported."""
    if not run.frame.depth:
        run.operations.append((node, [tensor.where for _, tensor in operands]))
    first = operands[0][1]
    for _, tensor in operands:
        if tensor.where is not first.where:
            break
    else:
        return first

    bound: list[Tensor] = []
    indices: list[Tensor] = []
    loose: list[Tensor] = []  # excused, so they set the device only if nothing else does
    for role, tensor in operands:
        if role is Role.INDEX:
            if tensor.where is not CPU and (tensor.rank or tensor.loose):
                indices.append(tensor)
        elif role is Role.SAME or tensor.rank or (role is Role.CPU_SCALAR and tensor.where is not CPU):
            if all(tensor.where is not other.where for other in bound):
                bound.append(tensor)
        else:
            loose.append(tensor)
    for position, tensor in enumerate(bound):
        for other in (*bound[position + 1 :], *indices):
            if tensor.where is not META and other.where is not META and clash(run, node, what, tensor, other):
                return FAILED
    if bound:
        return max(bound, key=_certainty)
    return next((tensor for tensor in loose if tensor.where is not CPU), first)


def _certainty(tensor: Tensor) -> int:
    where = tensor.where
    if isinstance(where, Symbol):
        return 1 + where.solid + 2 * (where.solid and where.hot)
    if isinstance(where, Fixed):
        return 5 if where is CPU else 6 if len(where.options) > 1 or where is devices.CUDA else 7
    return 6 if where else 0


def clash(run: Run, node: Located, what: str, a: Tensor, b: Tensor, message: str = "") -> bool:
    """Report two tensors that must share a device and do not. `message` may name their devices as {0} and {1}."""
    symbol = None
    if not devices.differ(a.where, b.where):
        other = b.where if a.where is CPU else a.where if b.where is CPU else None
        if not isinstance(other, Symbol):
            return False
        symbol = other
    if _is_excused(run, a, b):
        return not symbol
    is_certain = symbol is None or (symbol.solid and devices.may_be_gpu(symbol) and not symbol.is_side_input)
    culprit, other_tensor = (b, a) if b.where is CPU else (a, b)
    text = (message or what + " mixes {0} and {1}").replace("{0}", devices.describe(a.where))
    notes, cure = advice.for_mismatch(culprit, other_tensor)
    faults.report(
        run,
        node,
        _codes.MISMATCH,
        text.replace("{1}", devices.describe(b.where)),
        notes,
        cure=cure,
        culprit=culprit.origin,
        awaits=None if is_certain else symbol,
        is_inferred=symbol is not None,
    )
    return is_certain


def need_cpu(run: Run, node: Located, what: str, tensor: Tensor, operand: ast.expr | None = None) -> bool:
    """Report a tensor that may be on a GPU. `operand` is the expression that `.cpu()` could follow."""
    where = tensor.where
    if not run.frame.depth:
        run.operations.append((node, [where]))
    is_certain = devices.may_be_gpu(where) and (not isinstance(where, Symbol) or where.solid)
    if not (is_certain or isinstance(where, Symbol)) or _is_excused(run, tensor):
        return False
    verb = "is" if isinstance(where, Fixed) else "may be on a GPU: it is"
    message = f"{what} needs a CPU tensor, but this one {verb} on {devices.describe(where)}"
    notes = [*advice.provenance(tensor, "It"), Note('Call ".cpu()" on it first')]
    cure = Cure("cpu-first", run.frame.scope.unit.span(operand)) if operand else None
    awaits = where if isinstance(where, Symbol) and not is_certain else None
    faults.report(run, node, _codes.NEEDS_CPU, message, notes, cure=cure, awaits=awaits)
    return is_certain


def _is_excused(run: Run, *tensors: Tensor) -> bool:
    causes = [
        [cause for cause in (t.origin and t.origin.doubt, getattr(t.where, "cause", None)) if cause] for t in tensors
    ]
    if any(guards.are_linked(a, b) for others in causes[1:] for a in causes[0] for b in others):
        return True
    if not any(causes) and all(isinstance(tensor.where, Fixed) for tensor in tensors):
        return False
    return guards.excuses(run.frame.guard, [cause for each in causes for cause in each])


def heat(where: Where) -> None:
    """Take note that a symbol holds tensors that may be on a GPU."""
    if isinstance(where, Symbol):
        where.hot = where.solid = True
