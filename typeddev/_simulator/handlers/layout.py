"""How a tensor lies in memory, for the kernels that walk through it and ignore its strides."""

from __future__ import annotations

from torch import Tensor


def in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def is_dense(tensor: Tensor) -> bool:
    """Tell whether its elements fill one block of memory, in any order."""
    return tensor.is_contiguous() or in_memory_order(tensor).is_contiguous()
