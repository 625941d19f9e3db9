"""An A100's fused attention kernels: which of them accept a call, and what they compute, in ordinary operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typeddev._simulator.core import limits
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, argument, named_tensors
from typeddev._simulator.core.tags import device_of, is_gpu, tag_of
from typeddev._simulator.handlers import autocast, general

__tracebackhide__ = True

_HALVES = (torch.float16, torch.bfloat16)
_WIDEST_HEAD = 256
# After 2.13, every kernel takes grouped heads, a single key head and inputs without a batch.
_IS_RECENT = torch.__version__ >= "2.14"
_LOWER_RIGHT = 2  # a `custom_mask_type`. 1 is the upper left, and 0 is no mask


class Params(NamedTuple):
    """The part of `torch.backends.cuda.SDPAParams` that decides."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None
    is_causal: bool
    enable_gqa: bool


def _suits_any(params: Params, dtypes: tuple[torch.dtype, ...], can_group_heads: bool) -> bool:
    query, key, value = tensors = params.query, params.key, params.value
    if not all(is_gpu(device_of(tensor)) and tensor.dim() == 4 for tensor in tensors):
        return False
    if not (query.dtype in dtypes and query.dtype == key.dtype == value.dtype and query.size(3) == key.size(3)):
        return False
    if query.is_nested:
        return params.attn_mask is None
    may_group = params.enable_gqa and (can_group_heads or _IS_RECENT)
    is_grouped = (may_group and key.size(1) and query.size(1) % key.size(1) == 0) or (_IS_RECENT and key.size(1) == 1)
    return bool(
        query.size(0) == key.size(0) == value.size(0)
        and key.size(1) == value.size(1)
        and (is_grouped or query.size(1) == key.size(1))
        and query.size(2)
        and key.size(2)
        and all(tensor.stride(-1) == 1 for tensor in (*tensors, params.attn_mask) if tensor is not None)
    )


def can_use_flash(params: Params, debug: bool = False) -> bool:
    return bool(
        torch._C._get_flash_sdp_enabled()
        and _suits_any(params, _HALVES, can_group_heads=True)
        and params.attn_mask is None
        and params.query.size(3) == params.value.size(3) <= _WIDEST_HEAD
        and not (params.is_causal and params.query.size(2) != params.key.size(2))
    )


def can_use_efficient(params: Params, debug: bool = False) -> bool:
    return bool(
        torch._C._get_mem_efficient_sdp_enabled()
        and _suits_any(params, (*_HALVES, torch.float32), can_group_heads=False)
        and all(tensor.size(3) * tensor.itemsize % 16 == 0 for tensor in (params.query, params.value))
    )


def _may_use_cudnn(params: Params) -> bool:
    """Tell whether cuDNN's attention may accept a call.

    Its other limits change with cuDNN's version, so only what every version refuses is refused.
    """
    return torch._C._get_cudnn_sdp_enabled() and params.query.dtype in _HALVES and params.query.dim() == 4


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Run `scaled_dot_product_attention`. Where only fused kernels are allowed, the plain one stands in for them."""
    if torch._C._get_math_sdp_enabled() or not is_gpu(device := tag_of(argument(args, kwargs, 0, "query")).device):
        return general.run(op, args, kwargs)
    torch._C._set_sdp_use_math(True)
    try:
        result = general.run(op, args, kwargs)
    finally:
        torch._C._set_sdp_use_math(False)
    if device.startswith("cuda") and result.numel() and not _has_fused_kernel(args, kwargs):
        report("No available kernel. Aborting execution.", op.name, named_tensors(args, kwargs))
    return result


def _has_fused_kernel(args: Args, kwargs: Kwargs) -> bool:
    query, key, value, mask = (argument(args, kwargs, *place) for place in enumerate(Params._fields[:4]))
    if autocast.is_on():
        query, key, value = autocast.lowered((query, key, value))
    if _IS_RECENT and query.dim() == key.dim() == value.dim() == 3:
        query, key, value = query[None], key[None], value[None]
    params = Params(query, key, value, mask, argument(args, kwargs, 5, "is_causal"), kwargs.get("enable_gqa", False))
    return can_use_flash(params) or can_use_efficient(params) or _may_use_cudnn(params)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, dropout: float, mask_type: int, scale: float | None
) -> tuple[Tensor, Tensor]:
    """Return the result, and the logarithm of each row's sum. The heads come before the positions."""
    key, value = (tensor.repeat_interleave(query.size(1) // tensor.size(1), 1).float() for tensor in (key, value))
    scores = query.float() @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    if bias is not None:
        scores = scores + bias
    if mask_type:
        rows, columns = scores.shape[-2:]
        seen = scores.new_ones(rows, columns, dtype=torch.bool).tril(columns - rows if mask_type == _LOWER_RIGHT else 0)
        scores = scores.masked_fill(~seen, -torch.inf)
    weights = torch.dropout(torch.ops.aten._safe_softmax(scores, -1), dropout, train=True)
    return (weights @ value).to(query.dtype), scores.detach().logsumexp(-1)


def _unused(query: Tensor, count: int) -> list[Tensor]:
    """Stand for the random state that a kernel hands to its own backward pass."""
    return [query.new_zeros((), dtype=torch.int64) for _ in range(count)]


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    if query.dtype not in _HALVES:
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    results = _attend(query, key, value, None, dropout_p, _LOWER_RIGHT * is_causal, scale)
    return *results, None, None, query.size(2), key.size(2), *_unused(query, 2), query.new_empty(0)


def _efficient(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    result, sums = _attend(query, key, value, attn_bias, dropout_p, is_causal, scale)
    return result, _padded(sums, compute_log_sumexp), *_unused(query, 2)


def _efficient_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    max_seqlen_q: int | None,
    max_seqlen_k: int | None,
    dropout_p: float,
    custom_mask_type: int,
    compute_log_sumexp: bool = False,
    *,
    scale: float | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Compute memory-efficient attention. Here the positions come before the heads."""
    if any(option is not None for option in (cu_seqlens_q, cu_seqlens_k, *options.values())):
        limits.refuse("Fused attention over packed sequences or a window", limits.SKIP_IT)
    by_head = [tensor.transpose(1, 2) for tensor in (query, key, value)]
    result, sums = _attend(by_head[0], by_head[1], by_head[2], bias, dropout_p, custom_mask_type, scale)
    return result.transpose(1, 2), _padded(sums, compute_log_sumexp), *_unused(query, 2), query.size(1), key.size(1)


def _padded(sums: Tensor, is_wanted: bool) -> Tensor:
    """Pad the sums to blocks of 32, as the memory-efficient kernel gives them."""
    return torch.constant_pad_nd(sums, (0, -sums.size(2) % 32), torch.inf) if is_wanted else sums[..., :0]


KERNELS: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention": _flash,
    "_scaled_dot_product_efficient_attention": _efficient,
    "_efficient_attention_forward": _efficient_forward,
}
