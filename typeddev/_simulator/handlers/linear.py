"""`linear`, whose rule for a 0-dim CPU bias depends on the rank of its input."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, argument
from typeddev._simulator.core.tags import CPU, is_gpu, tag_of
from typeddev._simulator.handlers import general, wording

__tracebackhide__ = True


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle `linear`.

    A matrix goes to `addmm`, which excuses no scalar. To any other input the bias is added with `+`.
    """
    bias = argument(args, kwargs, 2, "bias")
    if isinstance(bias, Tensor) and not bias.dim() and tag_of(bias).device == CPU:
        input, weight = argument(args, kwargs, 0, "input"), argument(args, kwargs, 1, "weight")
        if isinstance(input, Tensor) and isinstance(weight, Tensor) and input.dim() == 2:
            device = tag_of(input).device
            if is_gpu(device) and tag_of(weight).device == device:  # any other mismatch is the rule table's
                operands = [("input", input), ("weight", weight), ("bias", bias)]
                report(wording.misplaced("mat1", device, CPU), op.name, operands)
    return general.run(op, args, kwargs)
