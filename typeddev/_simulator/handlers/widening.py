"""Dtypes that have a CUDA kernel and no CPU one. The CPU computes in a wider dtype, and the result is cast back."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from typeddev._simulator.core.op import Args, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import attach, tag_of
from typeddev._simulator.handlers.dtypes import rows

__tracebackhide__ = True

_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32)
WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2), torch.float32),
    torch.complex32: torch.complex64,
    # Not int64, so that an operation's own results of that dtype, such as indices, can be told apart.
    **dict.fromkeys(_INTEGERS, torch.float64),
    torch.uint64: torch.int64,
}
_HALVES = {torch.float16: torch.float32, torch.complex32: torch.complex64}  # the one may give the other
_ABOUT_DTYPE = re.compile(
    r"not implemented for '|Unsupported dtype|n't support tensors? of type|not support complex"
    r"|Double but found \w*Half"  # the FFT of a build without MKL
)
# What an operation makes of integers, where that is not their own dtype.
_FROM_INTEGERS = {"trace": torch.int64, "count_nonzero": torch.int64, "softsign": torch.float32}


def stem(base: str) -> str:
    return base.strip("_")


def is_about_dtype(error: Exception) -> bool:
    return _ABOUT_DTYPE.search(str(error)) is not None


@functools.cache
def _gaps() -> dict[str, set[torch.dtype]]:
    return {name: {getattr(torch, dtype) for dtype in dtypes} for name, *dtypes in rows("widen")}


def lacked_dtype(op: Op, args: Args, kwargs: Kwargs, error: Exception) -> torch.dtype | None:
    """Return the dtype for which the CPU raised `error`, if a GPU has the kernel."""
    gaps = _gaps().get(stem(op.base), set()) if is_about_dtype(error) else set()
    return next((tensor.dtype for tensor in tensors_in((args, [*kwargs.values()])) if tensor.dtype in gaps), None)


def call(base: str, func: Callable[..., Any], args: Args, kwargs: Kwargs, dtype: torch.dtype) -> Any:
    wider = _HALVES if dtype in _HALVES else {dtype: WIDER[dtype]}
    narrower = {wide: narrow for narrow, wide in wider.items()}
    if dtype in _INTEGERS or dtype is torch.uint64:
        narrower[WIDER[dtype]] = _FROM_INTEGERS.get(stem(base), dtype)
    elif dtype is torch.bfloat16 and base.startswith(("fft_", "stft")):
        narrower = {}  # CUDA itself transforms these in float32
    else:  # beside an operand that was wide already, the result is wide on a GPU too
        for tensor in tensors_in((args, [*kwargs.values()])):
            narrower.pop(tensor.dtype, None)
    copies: dict[int, tuple[Tensor, Tensor]] = {}

    def widen(tensor: Tensor) -> Tensor:
        # After the first operand, int64 is the dtype of indices.
        if tensor.dtype not in wider or (dtype is torch.int64 and copies):
            return tensor
        tag, copy = tag_of(tensor), tensor.to(wider[tensor.dtype])
        attach(copy, tag.device, tag.made, tag.history)
        copies[id(copy)] = tensor, copy
        return copy

    def narrow(tensor: Tensor) -> Tensor:
        if id(tensor) not in copies:
            return tensor.to(narrower.get(tensor.dtype, tensor.dtype))
        original = copies[id(tensor)][0]  # written in place, or given as `out`
        return (original if original.shape == tensor.shape else original.resize_(tensor.shape)).copy_(tensor)

    args, kwargs = tree_map_only(Tensor, widen, (args, kwargs))
    if asked := kwargs.get("dtype"):
        kwargs["dtype"] = wider.get(asked, asked)
        narrower = {kwargs["dtype"]: asked}
    return tree_map_only(Tensor, narrow, func(*args, **kwargs))
