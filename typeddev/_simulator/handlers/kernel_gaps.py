"""Where CUDA has a kernel that the CPU lacks, or lacks one that the CPU has."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, named_tensors
from typeddev._simulator.core.tags import is_gpu, tag_of
from typeddev._simulator.handlers import batch_norm, general
from typeddev._simulator.handlers.substitutes import SUBSTITUTES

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
_WITH_OUT_DTYPE = frozenset({"mm", "bmm", "addmm", "baddbmm"})


def handler(base: str) -> Handler | None:
    if base in _WITHOUT_INTEGERS:
        return refusing_integers
    if base in batch_norm.KERNELS:
        return _normalizing
    if base in SUBSTITUTES:
        return _substituting
    return _attending if base == "scaled_dot_product_attention" else None


def refusing_integers(op: Op, args: Args, kwargs: Kwargs) -> Any:
    if op.base in _WITH_OUT_DTYPE and ("out_dtype" in kwargs or (args and isinstance(args[-1], torch.dtype))):
        op = _with_out_dtype(op, args, kwargs)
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


def _with_out_dtype(op: Op, args: Args, kwargs: Kwargs) -> Op:
    """Only CUDA has the products that take `out_dtype`. They sum in it, and do not round."""
    if not any(tag_of(tensor).device.startswith("cuda") for _, tensor in named_tensors(args, kwargs)):
        return op

    def multiply(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
        *operands, dtype = (*args, kwargs.pop("out_dtype")) if "out_dtype" in kwargs else args
        left, right = (tensor for _, tensor in named_tensors(tuple(operands), kwargs)[-2:])
        if left.dtype is not right.dtype:
            raise RuntimeError("input dtypes must be the same")
        if dtype is not left.dtype and not (left.dtype in _HALVES and dtype is torch.float32):
            raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
        operands, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(dtype), (operands, kwargs))
        return getattr(torch, op.base)(*operands, **kwargs, out=out)

    return replace(op, func=multiply)


def _substituting(op: Op, args: Args, kwargs: Kwargs) -> Any:
    backend, substitute = SUBSTITUTES[op.base]
    if any(tag_of(tensor).device.startswith(backend) for _, tensor in named_tensors(args, kwargs)):
        op = replace(op, func=partial(substitute, op.func))
    return general.run(op, args, kwargs)


def _normalizing(op: Op, args: Args, kwargs: Kwargs) -> Any:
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
