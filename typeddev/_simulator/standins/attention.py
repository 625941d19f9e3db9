"""Which fused attention kernels an A100 would accept. Programs ask before they choose a path."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core import tags
from typeddev._simulator.core.patching import Patches

_HALVES = (torch.float16, torch.bfloat16)
_WIDEST_HEAD = 256


def _suits_any(params: Any, dtypes: tuple[torch.dtype, ...], can_group_heads: bool) -> bool:
    query, key, value = tensors = params.query, params.key, params.value
    if not all(tags.is_gpu(tags.device_of(tensor)) and tensor.dim() == 4 for tensor in tensors):
        return False
    if not (query.dtype in dtypes and query.dtype == key.dtype == value.dtype and query.size(3) == key.size(3)):
        return False
    if query.is_nested:
        return params.attn_mask is None
    is_grouped = can_group_heads and params.enable_gqa and key.size(1) and query.size(1) % key.size(1) == 0
    return bool(
        query.size(0) == key.size(0) == value.size(0)
        and key.size(1) == value.size(1)
        and (is_grouped or query.size(1) == key.size(1))
        and query.size(2)
        and key.size(2)
        and all(_has_dense_rows(tensor) for tensor in (*tensors, params.attn_mask) if tensor is not None)
    )


def _has_dense_rows(tensor: Tensor) -> bool:
    return tensor.stride(-1) == 1


def _can_use_flash(params: Any, debug: bool = False) -> bool:
    return bool(
        torch._C._get_flash_sdp_enabled()
        and _suits_any(params, _HALVES, can_group_heads=True)
        and params.attn_mask is None
        and params.query.size(3) == params.value.size(3) <= _WIDEST_HEAD
        and not (params.is_causal and params.query.size(2) != params.key.size(2))
    )


def _can_use_efficient(params: Any, debug: bool = False) -> bool:
    return bool(
        torch._C._get_mem_efficient_sdp_enabled()
        and _suits_any(params, (*_HALVES, torch.float32), can_group_heads=False)
        and all(tensor.size(3) * tensor.itemsize % 16 == 0 for tensor in (params.query, params.value))
    )


def install(patches: Patches) -> None:
    patches.set(torch._C, "_is_flash_attention_available", lambda: True)
    patches.set(torch._C, "_can_use_flash_attention", _can_use_flash)
    patches.set(torch._C, "_can_use_mem_efficient_attention", _can_use_efficient)
    patches.set(torch._C, "_can_use_cudnn_attention", lambda params, debug=False: False)
