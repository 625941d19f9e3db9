"""Dtypes that have a CPU kernel and no CUDA one, such as those of an integer matrix product."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, named_tensors
from typeddev._simulator.handlers.dtypes import rows
from typeddev._simulator.handlers.widening import stem

__tracebackhide__ = True

# By the names in torch's errors. Left out are complex32 and the wide unsigned dtypes, which gain kernels each release.
DTYPES = {
    torch.bool: "Bool",
    torch.uint8: "Byte",
    torch.int8: "Char",
    torch.int16: "Short",
    torch.int32: "Int",
    torch.int64: "Long",
    torch.float8_e4m3fn: "Float8_e4m3fn",
    torch.float8_e5m2: "Float8_e5m2",
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.complex64: "ComplexFloat",
    torch.complex128: "ComplexDouble",
}


@functools.cache
def _gaps() -> dict[str, dict[torch.dtype, str]]:
    gaps: dict[str, dict[torch.dtype, str]] = {}
    for name, kernel, *dtypes in rows("refuse"):
        gaps.setdefault(name, {}).update({getattr(torch, dtype): kernel for dtype in dtypes})
    return gaps


def kernels_of(base: str) -> dict[torch.dtype, str]:
    """Return each dtype of its result that an operation lacks on CUDA, with the name of the kernel that says so."""
    return _gaps().get(stem(base), {})


def dtype_of(result: Any) -> torch.dtype | None:
    """Return the dtype that a call was computed in, which is that of its first result."""
    first = result[0] if isinstance(result, tuple) and result else result
    return first.dtype if isinstance(first, Tensor) else None


def reaches_kernel(name: str, tensors: list[Tensor], result: Any) -> bool:
    """Tell whether a call gets as far as its dense kernel.

    Many operations return early for an empty tensor or a single number, and sparse ones have other kernels.
    """
    if not all(tensor.layout is torch.strided and tensor.numel() for tensor in tensors):
        return False
    if name.startswith("upsample_"):
        return bool(result.shape != tensors[0].shape)  # or it is a copy
    if name == "tensordot":
        return bool(result.numel() > 1)  # or it is the sum of a product
    return any(tensor.dim() for tensor in tensors) and (name != "einsum" or len(tensors) > 1)


def refuse(op: Op, args: Args, kwargs: Kwargs, result: Any, dtype: torch.dtype) -> None:
    operands = named_tensors(args, kwargs)
    if reaches_kernel(stem(op.base), [tensor for _, tensor in operands], result):
        is_matmul = stem(op.base) in ("matmul", "linalg_matmul")
        kernel = _matmul_kernel(*(tensor.dim() for _, tensor in operands)) if is_matmul else op.lacking[dtype]
        report_lack(op, kernel, dtype, operands)


def report_lack(op: Op, kernel: str, dtype: torch.dtype, operands: list[tuple[str, Tensor]]) -> None:
    report(f"\"{kernel}\" not implemented for '{DTYPES[dtype]}'", op.name, operands, NotImplementedError)


def _matmul_kernel(left: int, right: int, *_: int) -> str:
    if right == 1:
        return "dot" if left == 1 else "addmv_impl_cuda"
    return "addmm_cuda" if right == 2 else "baddbmm_cuda"
