"""`einsum`, whose kernels depend on its equation, and whose rule for a 0-dim CPU tensor on the other operands."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, named_tensors, tensors_in
from typeddev._simulator.core.tags import CPU, is_gpu, tag_of
from typeddev._simulator.handlers import general, lacking, wording

__tracebackhide__ = True


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle `einsum`.

    Torch gives each operand a dimension for every subscript, after which it is no scalar unless there are none.
    """
    if all(tensor.dim() for tensor in tensors_in(args)):
        result = general.run(op, args, kwargs)
        if (kernel := lacking.kernels_of("bmm").get(result.dtype)) and tag_of(result).device.startswith("cuda"):
            operands = named_tensors(args, kwargs)
            if isinstance(args[0], str) and _contracts(args[0], [tensor for _, tensor in operands]):
                lacking.report_lack(op, kernel, result.dtype, operands)
        return result
    operands = named_tensors(args, kwargs)
    placed = [(tag_of(tensor).device, tensor.dim()) for _, tensor in operands]
    gpu = next((device for device, _ in placed if is_gpu(device)), None)
    if gpu is None or (CPU, 0) not in placed:
        return general.run(op, args, kwargs)
    if any(rank for _, rank in placed):
        report(wording.two_devices(gpu, CPU), op.name, operands)
    return general.run(replace(op, rule=None), args, kwargs)


def _contracts(equation: str, tensors: list[Tensor]) -> bool:
    """Tell whether two operands share a dimension that is summed over, which takes a matrix product."""
    terms, _, kept = equation.replace(" ", "").partition("->")
    shared = Counter[str]()
    for term, tensor in zip(terms.split(","), tensors, strict=True):
        first, _, last = term.partition("...")
        sizes = (*zip(first, tensor.shape, strict=False), *zip(last[::-1], tensor.shape[::-1], strict=False))
        shared.update({label for label, size in sizes if size > 1 and label not in kept})
    return all(tensor.numel() for tensor in tensors) and any(count > 1 for count in shared.values())
