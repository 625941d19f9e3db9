"""`einsum`, whose rule for a 0-dim CPU tensor depends on the other operands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, named_tensors
from typeddev._simulator.core.tags import CPU, is_gpu, tag_of
from typeddev._simulator.handlers import general, wording

__tracebackhide__ = True


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle `einsum`.

    Torch gives each operand a dimension for every subscript, after which it is no scalar unless there are none.
    """
    operands = named_tensors(args, kwargs)
    placed = [(tag_of(tensor).device, tensor.dim()) for _, tensor in operands]
    gpu = next((device for device, _ in placed if is_gpu(device)), None)
    if gpu is None or (CPU, 0) not in placed:
        return general.run(op, args, kwargs)
    if any(rank for _, rank in placed):
        report(wording.two_devices(gpu, CPU), op.name, operands)
    return general.run(replace(op, rule=None), args, kwargs)
