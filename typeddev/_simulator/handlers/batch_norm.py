"""The kernels beneath `SyncBatchNorm`, which torch has only for CUDA, written out of ordinary operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _across_channels(input: Tensor) -> list[int]:
    return [0, *range(2, input.dim())]


def _spread(per_channel: Tensor, input: Tensor) -> Tensor:
    return per_channel.reshape(-1, *[1] * (input.dim() - 2))


def _stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(input), _across_channels(input), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats_with_counts(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Combine the statistics of all processes. `mean` and `invstd` have a row for each."""
    counts = counts.to(mean.dtype)
    total = counts.sum()
    overall = counts @ mean / total
    squares = counts @ (invstd**-2 - eps + (mean - overall) ** 2)
    for running, value in ((running_mean, overall), (running_var, squares / (total - 1))):
        if running is not None:
            running.lerp_(value.to(running.dtype), momentum)
    return overall, (squares / total + eps).rsqrt()


def _elemt(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    result = (input - _spread(mean, input)) * _spread(invstd if weight is None else invstd * weight, input)
    return (result if bias is None else result + _spread(bias, input)).to(input.dtype)


def _backward_reduce(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *wanted: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    sum_dy = _wide(grad_out).sum(_across_channels(input))
    sum_dy_xmu = (grad_out * (input - _spread(mean, input))).sum(_across_channels(input))
    dtype = sum_dy.dtype if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


def _backward_elemt(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    total = count.sum()
    through_variance = (input - _spread(mean, input)) * _spread(invstd**2 * sum_dy_xmu / total, input)
    centred = grad_out - _spread(sum_dy / total, input) - through_variance
    return (centred * _spread(invstd if weight is None else invstd * weight, input)).to(input.dtype)


KERNELS: dict[str, Callable[..., Any]] = {
    f"batch_norm{kernel.__name__}": kernel
    for kernel in (_stats, _gather_stats_with_counts, _elemt, _backward_reduce, _backward_elemt)
}
