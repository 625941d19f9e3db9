"""Record obligations. Nothing is judged here, but the flow goes on as if each had held."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import (
    CPU,
    CUDA,
    META,
    UNREACHED,
    AbstractDevice,
    DeviceVariable,
    Evidence,
    InferredDevice,
    UnknownDevice,
)
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.values import Tensor
from typeddev._checker.engine import naming
from typeddev._checker.engine.obligations import Obligation, Operand, Remark, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.source.syntax import Located
from typeddev._rules.model import Role

FAILED = Tensor(UNREACHED)


def record(run: Run, rule: Rule, node: Located, message: str, operands: Sequence[Operand], **details: Any) -> None:
    if not run.muted:
        frame = run.frame
        if run.is_thorough and operands and not (frame.is_proved_apart or details.get("is_met")):
            details["names"] = naming.of(run, node, operands)
        run.obligations.append(
            Obligation(
                rule,
                frame.scope.file,
                node,
                message,
                tuple(operands),
                frame.condition,
                frame.calls,
                frame.is_proved_apart,
                **details,
            )
        )


def common_device(run: Run, node: Located, what: str, operands: Sequence[Operand]) -> Tensor:
    """Return the operand that stands for the device that an operation runs on, or FAILED if it cannot run."""
    first = operands[0][1]
    for _, tensor in operands:
        if tensor.device is not first.device:
            break
    else:
        if not run.frame.depth:
            _meet(run, node, what + " mixes {0} and {1}", operands)
        elif len(operands) > 1:
            presume(run, node, what + " mixes {0} and {1}", "", operands)
        return first

    _meet(run, node, what + " mixes {0} and {1}", operands)
    bound: list[Tensor] = []
    excused: list[Tensor] = []  # they set the device only if nothing else does
    for role, tensor in operands:
        if role is Role.SAME or (role is not Role.INDEX and tensor.rank.least):
            bound.append(tensor)
        elif role is Role.CPU_SCALAR and tensor.device is not CPU:
            (bound if CPU not in lattice.members(tensor.device) else excused).append(tensor)
        elif role is not Role.INDEX:
            excused.append(tensor)
    if not bound:
        return next((tensor for tensor in excused if tensor.device is not CPU), first)
    anchor = max(bound, key=_certainty)
    if any(_fails(run, anchor, tensor) for tensor in bound):
        return FAILED
    return _despite_scalars(bound) if anchor.rank.is_scalar else anchor


def _despite_scalars(tensors: Sequence[Tensor]) -> Tensor:
    """Choose the operand that places a result.

    A device test may have shown a 0-dim operand to be on the CPU. Then it does not place the result.
    """
    if others := [tensor for tensor in tensors if not tensor.rank.is_scalar]:
        return max(others, key=_certainty)
    joined = reduce(lattice.join, (tensor.device for tensor in tensors))
    return tensors[0] if joined is tensors[0].device else tensors[0].at(joined, None)


def same_device(run: Run, node: Located, message: str, a: Tensor, b: Tensor, **details: Any) -> bool:
    """Require two tensors to be on one device, and return False if the flow cannot go on.

    `message` may name their devices as {0} and {1}.
    """
    _meet(run, node, message, [Operand(details.pop("role", Role.SAME), a), Operand(Role.SAME, b)], **details)
    return not _fails(run, a, b)


def _meet(run: Run, node: Located, message: str, operands: Sequence[Operand], **details: Any) -> None:
    if "RuntimeError" in run.caught and not details.get("is_declared"):
        presume(run, node, message, "", operands)
    elif not run.muted:
        counters = (each.device for _, each in operands if getattr(each.device, "varies_by_iteration", False))
        varies = any(map(lattice.is_one_device, counters))
        record(run, Rule.MEET, node, message, operands, varies=varies, is_met=_are_together(operands), **details)


def _are_together(operands: Sequence[Operand]) -> bool:
    first = operands[0].tensor.device
    return all(lattice.must_be_same(first, tensor.device) for _, tensor in operands[1:])


def _fails(run: Run, a: Tensor, b: Tensor) -> bool:
    first, second = a.device, b.device
    if first is second or META in (first, second) or OneOf in (type(first), type(second)):
        return False
    if run.frame.condition and run.frame.condition.informative:
        return lattice.must_differ(first, second)
    is_free = any(devices.is_type_variable(each) and devices.options(each) is None for each in (first, second))
    return lattice.is_exact(first) and lattice.is_exact(second) and (is_free or lattice.must_differ(first, second))


def _certainty(tensor: Tensor) -> int:
    """Rank the operands that a result may follow. After a clash, it goes on as if the omission had been repaired."""
    device = tensor.device
    if isinstance(device, InferredDevice):
        return 1 + device.holds_tensor * (2 + min(lattice.evidence(device), Evidence.SHOWN) * 2)
    if isinstance(device, OneOf):
        return 2 + min(lattice.evidence(device), Evidence.SHOWN)
    if isinstance(device, UnknownDevice):
        return 10 if device is UNREACHED else 0
    return 6 if device is CPU else 8 if device is CUDA or isinstance(device, DeviceVariable) else 9


def on_cpu(run: Run, node: Located, what: str, tensor: Tensor, expression: ast.expr | None = None) -> bool:
    """Require a tensor to be on the CPU, and return False if the flow cannot go on.

    `expression` is what `.cpu()` could follow.
    """
    if "TypeError" in run.caught:
        presume_on_cpu(run, node, what, tensor)
    else:
        record(run, Rule.ON_CPU, node, what, [Operand(Role.CPU, tensor)], expression=expression)
    return not (lattice.is_exact(tensor.device) and lattice.must_differ(tensor.device, CPU))


def fits(run: Run, node: Located, message: str, tensor: Tensor, declared: AbstractDevice) -> None:
    operands = [Operand(Role.SAME, tensor), Operand(Role.SAME, Tensor(declared))]
    record(run, Rule.FITS, node, message, operands, is_declared=True)


def presume(
    run: Run,
    node: Located,
    message: str,
    cure: str,
    operands: Iterable[Operand] | None = None,
    *,
    is_declared: bool = False,
    is_lasting: bool = False,
) -> None:
    """Record that the interpreter goes on as if something held, which it does not know. Every presumption comes here.

    The proof makes each a gap, and the default check ignores them. With `operands`, what is presumed is that they
    meet, which the judge may yet prove; they are read only if that can matter. Outside an annotated function a
    presumption matters only if other proofs rest on it (`is_declared`), or the values that follow do (`is_lasting`).
    """
    if run.muted or not (run.is_annotated or is_declared or is_lasting):
        return
    details = {"cure": cure, "is_presumption": True, "is_declared": is_declared, "is_lasting": is_lasting}
    if operands is None:
        record(run, Rule.PRESUMED, node, message, (), **details)
    elif len(given := list(operands)) > 1 and not _are_together(given):
        record(run, Rule.MEET, node, message, given, **details)


@contextmanager
def for_other_proofs(run: Run) -> Iterator[None]:
    """Follow a call that other code may make. It changes nothing, and whatever is not proved of it is a gap."""
    start, mark, was_annotated = len(run.obligations), run.heap.mark(), run.is_annotated
    run.is_annotated = True
    yield
    run.is_annotated = was_annotated
    run.heap.undo(mark)
    run.obligations[start:] = [
        each._replace(is_declared=True, is_presumption=True) for each in run.obligations[start:] if not each.remark
    ]


@contextmanager
def only_for_proofs(run: Run, on: bool = True) -> Iterator[None]:
    """Turn what annotations demand in the block into presumptions, which can be gaps but not errors."""
    start = len(run.obligations)
    yield
    if on:
        demanded = run.obligations[start:]
        run.obligations[start:] = [
            each._replace(is_presumption=True) if each.is_declared else each for each in demanded
        ]


def presume_together(
    run: Run, node: Located, message: str, tensors: Iterable[Tensor], cure: str = "", *, is_declared: bool = False
) -> None:
    """Presume that tensors share a device. `message` may name the first two that may not as {0} and {1}."""
    presume(run, node, message, cure, (Operand(Role.SAME, tensor) for tensor in tensors), is_declared=is_declared)


def presume_on_cpu(run: Run, node: Located, what: str, tensor: Tensor) -> None:
    presume_together(run, node, what + " needs a tensor on {1}, and gets one on {0}", (tensor, Tensor(CPU)))


def unfollowed(run: Run, node: Located, what: str, cure: str = "Give it a signature with device annotations") -> None:
    """Presume that some of the checked code, which was not followed, cannot fail."""
    presume(run, node, f"{what} is not followed", cure)


def remark(run: Run, node: Located, message: str, stated: Remark) -> None:
    record(run, Rule.STATED, node, message, (), remark=stated)
