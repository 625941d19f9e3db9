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
from typeddev._simulator.handlers import attention, autocast, batch_norm, general, lacking, libraries
from typeddev._simulator.handlers.substitutes import SUBSTITUTES

__tracebackhide__ = True

_HALVES = (torch.float16, torch.bfloat16)
_WITH_OUT_DTYPE = frozenset({"mm", "bmm", "addmm", "baddbmm"})
_ONLY_ON_A_GPU = {**batch_norm.KERNELS, **attention.KERNELS}
_NORMS = frozenset({"layer_norm", "native_layer_norm", "group_norm", "native_group_norm"})


def handler(base: str) -> Handler | None:
    if base in _WITH_OUT_DTYPE:
        return _multiplying
    if base in _ONLY_ON_A_GPU:
        return _emulating
    if base in _NORMS:
        return _normalizing
    if base in SUBSTITUTES:
        return _substituting
    return attention.run if base == "scaled_dot_product_attention" else libraries.HANDLERS.get(base)


def _multiplying(op: Op, args: Args, kwargs: Kwargs) -> Any:
    if "out_dtype" in kwargs or (args and isinstance(args[-1], torch.dtype)):
        op = _with_out_dtype(op, args, kwargs)
    return general.run(op, args, kwargs)


def _with_out_dtype(op: Op, args: Args, kwargs: Kwargs) -> Op:
    """Handle a product that takes `out_dtype`.

    Only CUDA has the products that take `out_dtype`. They sum in it, and do not round.
    """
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


def _emulating(op: Op, args: Args, kwargs: Kwargs) -> Any:
    is_on_gpu = any(is_gpu(tag_of(tensor).device) for _, tensor in named_tensors(args, kwargs))
    return general.run(replace(op, func=_ONLY_ON_A_GPU[op.base]) if is_on_gpu else op, args, kwargs)


def _normalizing(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle a normalization.

    The CPU normalizes a half-precision input with float32 weights. CUDA does so only under autocast.
    """
    result = general.run(op, args, kwargs)
    input = args[0] if args else kwargs["input"]
    if input.dtype in _HALVES and tag_of(input).device.startswith("cuda") and not autocast.is_on():
        operands = named_tensors(args, kwargs)
        if input.numel() and any(tensor.dtype is torch.float32 for _, tensor in operands):
            report(f"expected scalar type {lacking.DTYPES[input.dtype]} but found Float", op.name, operands)
    return result
