"""Record obligations. Nothing is judged here, but the flow goes on as if each had held."""

from __future__ import annotations

import ast
from collections.abc import Sequence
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
from typeddev._checker.engine.obligations import Obligation, Operand, Remark, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.source.syntax import Located
from typeddev._rules.model import Role

FAILED = Tensor(UNREACHED)


def record(run: Run, rule: Rule, node: Located, message: str, operands: Sequence[Operand], **details: Any) -> None:
    if not run.muted:
        frame = run.frame
        run.obligations.append(
            Obligation(
                rule,
                frame.scope.file,
                node,
                message,
                tuple(operands),
                frame.condition,
                frame.calls,
                frame.needs_proof and not frame.is_proved_apart,
                **details,
            )
        )


def common_device(run: Run, node: Located, what: str, operands: Sequence[Operand]) -> Tensor:
    """The operand that stands for the device that an operation runs on, or FAILED if it cannot run."""
    first = operands[0][1]
    for _, tensor in operands:
        if tensor.device is not first.device:
            break
    else:
        if not run.frame.depth or run.frame.needs_proof:
            record(run, Rule.MEET, node, what + " mixes {0} and {1}", operands)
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
    return _despite_scalars(bound) if run.frame.needs_proof and anchor.rank.is_scalar else anchor


def _despite_scalars(tensors: Sequence[Tensor]) -> Tensor:
    """A device test may have shown a 0-dim operand to be on the CPU. Then it does not place the result."""
    if others := [tensor for tensor in tensors if not tensor.rank.is_scalar]:
        return max(others, key=_certainty)
    return tensors[0].at(reduce(lattice.join, (tensor.device for tensor in tensors)), None)


def same_device(run: Run, node: Located, message: str, a: Tensor, b: Tensor, **details: Any) -> bool:
    """`message` may name their devices as {0} and {1}. False if the flow cannot go on."""
    _meet(run, node, message, [Operand(details.pop("role", Role.SAME), a), Operand(Role.SAME, b)], **details)
    return not _fails(run, a, b)


def _meet(run: Run, node: Located, message: str, operands: Sequence[Operand], **details: Any) -> None:
    if "RuntimeError" not in run.caught:
        varies = any(getattr(tensor.device, "varies_by_iteration", False) for _, tensor in operands)
        record(run, Rule.MEET, node, message, operands, varies=varies, **details)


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
    """`expression` is what `.cpu()` could follow. False if the flow cannot go on."""
    if "TypeError" not in run.caught:
        record(run, Rule.ON_CPU, node, what, [Operand(Role.CPU, tensor)], expression=expression)
    return not (lattice.is_exact(tensor.device) and lattice.must_differ(tensor.device, CPU))


def fits(run: Run, node: Located, message: str, tensor: Tensor, declared: AbstractDevice) -> None:
    operands = [Operand(Role.SAME, tensor), Operand(Role.SAME, Tensor(declared))]
    record(run, Rule.FITS, node, message, operands, is_declared=True)


def followed(run: Run, node: Located, what: str, cure: str = "Give it a signature with device annotations") -> None:
    """Some of the checked code was not followed, which a proof cannot pass over."""
    gap(run, node, f"{what} is not followed", cure)


def gap(run: Run, node: Located, message: str, cure: str) -> None:
    if run.frame.needs_proof:
        record(run, Rule.FOLLOWED, node, message, (), cure=cure)


def assumed(run: Run, node: Located, message: str, cure: str) -> None:
    """A gap in what the proofs of a class's methods assume, even if this method has no annotation."""
    if not run.muted and not run.frame.depth:
        record(run, Rule.FOLLOWED, node, message, (), cure=cure)
        run.obligations[-1] = run.obligations[-1]._replace(needs_proof=True)


def for_proof(run: Run, node: Located, message: str, a: Tensor, b: Tensor, cure: str = "") -> None:
    """Other proofs rest on their being on one device, though nothing fails here if they are not."""
    if run.frame.needs_proof and not lattice.must_be_same(a.device, b.device):
        operands = [Operand(Role.SAME, a), Operand(Role.SAME, b)]
        record(run, Rule.MEET, node, message, operands, is_proof_only=True, cure=cure)


def remark(run: Run, node: Located, message: str, stated: Remark) -> None:
    record(run, Rule.STATED, node, message, (), remark=stated)
