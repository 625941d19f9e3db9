"""The C++ beneath `DataParallel`, which spreads tensors over GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches

__tracebackhide__ = True


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(device) for device in devices]


def _broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> list[Tensor]:
    return [target.copy_(tensor) for target in out]


def _broadcast_coalesced(tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int) -> list[list[Tensor]]:
    for tensor in tensors:
        if tensor.get_device() != devices[0]:
            report(f"All tensors must be on devices[0]: {devices[0]}", "broadcast_coalesced", [("tensor", tensor)])
    return [[tensor.to(device) for tensor in tensors] for device in devices]


def _scatter(tensor: Tensor, devices: Sequence[int], sizes: Any, dim: int, streams: object) -> list[Tensor]:
    chunks = tensor.chunk(len(devices), dim) if sizes is None else torch.split(tensor, list(sizes), dim)
    return [chunk.to(device, non_blocking=True) for chunk, device in zip(chunks, devices, strict=False)]


def _scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: object) -> list[Tensor]:
    chunks = torch.split(tensor, [target.size(dim) for target in out], dim)
    return [target.copy_(chunk, non_blocking=True) for target, chunk in zip(out, chunks, strict=True)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return torch.cat([tensor.cpu() if destination == -1 else tensor.to(destination) for tensor in tensors], dim)


def _gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    return torch.cat([tensor.to(out.device) for tensor in tensors], dim, out=out)


def install(patches: Patches) -> None:
    for standin in (_broadcast, _broadcast_out, _broadcast_coalesced, _scatter, _scatter_out, _gather, _gather_out):
        patches.set(torch._C, standin.__name__, standin)
    patches.replace("torch.cuda.nccl", "is_available", lambda tensors: False)
