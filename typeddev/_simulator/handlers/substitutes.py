"""Operations that a GPU does for arguments that the CPU refuses or treats otherwise, written out of other ones.

Each takes torch's own function first, and calls it for all other arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

__tracebackhide__ = True


def _nansum(original: Callable[..., Tensor], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if not input.is_complex():
        return original(input, *args, **kwargs)
    return _reduce_numbers(input, False, *args, **kwargs)


def _nanmean(original: Callable[..., Tensor], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if not input.is_complex():
        return original(input, *args, **kwargs)
    return _reduce_numbers(input, True, *args, **kwargs)


def _reduce_numbers(
    values: Tensor,
    is_mean: bool,
    /,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    wide = values.to(torch.promote_types(values.dtype, torch.complex64))
    is_number = ~wide.isnan()
    result = wide.where(is_number, 0).sum(dim, keepdim)
    if is_mean:
        result = result / is_number.sum(dim, keepdim)
    return result.to(dtype or values.dtype) if out is None else out.resize_(result.shape).copy_(result)


def _softmax(original: Callable[..., Tensor], input: Tensor, dim: int, half_to_float: bool, **kwargs: Any) -> Tensor:
    if half_to_float and input.dtype is torch.float16:
        return original(input.float(), dim, False, **kwargs)
    return original(input, dim, half_to_float, **kwargs)


def _bincount(
    original: Callable[..., Tensor], input: Tensor, weights: Tensor | None = None, minlength: int = 0
) -> Tensor:
    """Count as a GPU does.

    The CPU sums most weights in float64. MPS's rule is from `_bincount_mps` in torch's source.
    """
    counts = original(input, weights, minlength)
    if weights is None or counts.dtype is not torch.float64:
        return counts
    return counts.to(weights.dtype if weights.is_floating_point() else torch.int32)


# By ATen's name: the backend, and what it does.
SUBSTITUTES: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "nansum": ("cuda", _nansum),
    "nanmean": ("cuda", _nanmean),
    "_softmax": ("cuda", _softmax),
    "_log_softmax": ("cuda", _softmax),
    "bincount": ("mps", _bincount),
}
