"""Where CUDA has a kernel that the CPU lacks, or lacks one that the CPU has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, named_tensors
from typeddev._simulator.core.tags import attach, is_gpu, tag_of
from typeddev._simulator.handlers import autocast, batch_norm, general

__tracebackhide__ = True

_INTEGERS = {torch.uint8: "Byte", torch.int8: "Char", torch.int16: "Short", torch.int32: "Int", torch.int64: "Long"}
# The CUDA kernels that take no integers, and the operations that always reach them.
_WITHOUT_INTEGERS = {
    base: kernel
    for kernel, bases in {
        "addmm_cuda": "mm addmm addmm_ addbmm addbmm_ linear tensordot matmul linalg_matmul linalg_multi_dot",
        "addmv_impl_cuda": "mv addmv addmv_",
        "baddbmm_cuda": "bmm baddbmm baddbmm_",
        "dot": "dot vdot",
        "slow_conv2d_cuda": "conv1d conv2d",
        "avg_pool2d_out_cuda_frame": "avg_pool2d",
        "max_pool2d_with_indices_out_cuda_frame": "max_pool2d",
    }.items()
    for base in bases.split()
}
_HALVES = (torch.float16, torch.bfloat16)
# The dtypes that only CUDA takes, and the one in which the CPU can do the same work.
_WIDENED = {
    **dict.fromkeys(("avg_pool3d", "rrelu", "multi_margin_loss", "multilabel_margin_loss"), (_HALVES, torch.float32)),
    "histc": (tuple(_INTEGERS), torch.float64),
}


def handler(base: str) -> Handler | None:
    if base in _WITHOUT_INTEGERS:
        return _refusing_integers
    if base in _WIDENED or base.startswith("fft_"):
        return _widening
    if base in batch_norm.KERNELS:
        return _substituting
    return _attending if base == "scaled_dot_product_attention" else None


def _refusing_integers(op: Op, args: Args, kwargs: Kwargs) -> Any:
    result = general.run(op, args, kwargs)
    if isinstance(result, Tensor) and result.dtype in _INTEGERS and tag_of(result).device.startswith("cuda"):
        operands = named_tensors(args, kwargs)
        if all(tensor.layout is torch.strided and tensor.numel() for _, tensor in operands):
            kernel = _matmul_kernel(*(tensor.dim() for _, tensor in operands)) if "matmul" in op.base else None
            headline = f"\"{kernel or _WITHOUT_INTEGERS[op.base]}\" not implemented for '{_INTEGERS[result.dtype]}'"
            report(headline, op.name, operands, NotImplementedError)
    return result


def _matmul_kernel(left: int, right: int, *_: int) -> str:
    if right == 1:
        return "dot" if left == 1 else "addmv_impl_cuda"
    return "addmm_cuda" if right == 2 else "baddbmm_cuda"


def _widening(op: Op, args: Args, kwargs: Kwargs) -> Any:
    narrow, wide = _WIDENED.get(op.base, ((torch.float16,), torch.float32))
    tensor = args[0] if args else None
    if not isinstance(tensor, Tensor) or tensor.dtype not in narrow or not is_gpu((tag := tag_of(tensor)).device):
        return general.run(op, args, kwargs)
    widened = tensor.to(wide)
    attach(widened, tag.device, tag.made, tag.history)
    result = general.run(op, (widened, *args[1:]), kwargs)
    if autocast.is_on() and op.base.endswith("_loss"):
        return result
    narrowed = result.to(torch.complex32 if result.is_complex() else tensor.dtype)
    attach(narrowed, tag.device, tag_of(result).made, tag.history)
    return narrowed


def _substituting(op: Op, args: Args, kwargs: Kwargs) -> Any:
    is_on_gpu = any(is_gpu(tag_of(tensor).device) for _, tensor in named_tensors(args, kwargs))
    return general.run(replace(op, func=batch_norm.KERNELS[op.base]) if is_on_gpu else op, args, kwargs)


def _attending(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """A program may allow only the fused attention kernels of a GPU. The plain one stands in for them."""
    query = args[0] if args else kwargs["query"]
    if torch._C._get_math_sdp_enabled() or not is_gpu(tag_of(query).device):
        return general.run(op, args, kwargs)
    torch._C._set_sdp_use_math(True)
    try:
        return general.run(op, args, kwargs)
    finally:
        torch._C._set_sdp_use_math(False)
