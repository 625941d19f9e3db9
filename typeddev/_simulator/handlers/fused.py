"""The fused optimizers and the gradient scaler's kernels, which read each tensor straight from the GPU's memory."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, named_tensors, tensors_in
from typeddev._simulator.core.tags import CPU, devices_of
from typeddev._simulator.handlers import general, wording
from typeddev._simulator.handlers.layout import is_dense

__tracebackhide__ = True

_UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"
_ADAM = "params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout"
# For each optimizer: how many of its lists must be laid out alike, and torch's words if they are not.
_ALIKE = {
    "_fused_adam_": (5, _ADAM),
    "_fused_adamw_": (5, _ADAM),
    "_fused_adagrad_": (3, "params, grads, and state_sums must have same dtype, device, and layout"),
    "_fused_sgd_": (3, "Expected at::native::check_fast_path_restrictions({params, grads}) to be true, but got false."),
}


def _run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle a fused optimizer's kernel. Not even a 0-dim tensor may be on the CPU, except for the learning rate."""
    operands = {name: value for name, value in kwargs.items() if name != "lr" or not _is_on_cpu(value)}
    devices = list(dict.fromkeys(devices_of([*tensors_in((args, [*operands.values()]))])))
    if not any(device.startswith("cuda") for device in devices):
        return general.run(op, args, kwargs)
    if len(devices) > 1:
        report(wording.two_devices(*devices[:2]), op.name, named_tensors(args, operands))
    elif op.base == _UNSCALE and (halves := [grad for grad in args[0] if grad.dtype is torch.bfloat16]):
        headline = "\"_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for 'BFloat16'"
        report(headline, op.name, [("a gradient", halves[0])], NotImplementedError)
    elif op.base in _ALIKE:
        count, headline = _ALIKE[op.base]
        for members in zip(*filter(None, args[:count]), strict=False):
            if not _are_alike(*members):
                report(headline, op.name, named_tensors(members, {}))
    return op.func(*args, **kwargs)


def _is_on_cpu(value: Any) -> bool:
    return isinstance(value, Tensor) and devices_of([value]) == [CPU]


def _are_alike(parameter: Tensor, *others: Tensor) -> bool:
    """Tell whether a parameter, its gradient and its state have one layout.

    The kernel walks through all of them in the order of their memory. A state may be in bfloat16.
    """
    return is_dense(parameter) and all(
        other.shape == parameter.shape
        and other.dtype in (parameter.dtype, torch.bfloat16)
        and (other.stride() == parameter.stride() or _steps(other) == _steps(parameter))
        for other in others
    )


def _steps(tensor: Tensor) -> list[int]:
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size != 1]


HANDLERS: dict[str, Handler] = dict.fromkeys((*_ALIKE, _UNSCALE, "_amp_update_scale_"), _run)
