"""The C++ beneath `DataParallel` and the optimizers, which spreads tensors over GPUs or sorts them by device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, devices_of, is_gpu, tag_of
from typeddev._simulator.handlers.attributes import as_device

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


def _group(original: Callable[..., Any], lists: Sequence[Sequence[Tensor | None]], with_indices: bool = False) -> Any:
    """Torch groups by dtype, since all it sees is the CPU. Split each of its groups by device."""
    with torch._C.DisableTorchFunction():
        by_dtype = original(lists, True)
        devices = devices_of([tensor for tensor in lists[0] if tensor is not None])
        for tensors in lists[1:]:
            found = devices_of([tensor for tensor in tensors if tensor is not None])
            if found and found != devices:
                _check_beside(lists[0], tensors, devices)
    groups = {}
    for (real, dtype), (members, indices) in by_dtype.items():
        for device in dict.fromkeys([devices[index] for index in indices]):
            chosen = [index for index in indices if devices[index] == device]
            if chosen != indices:
                members = [[tensors[index] for index in chosen] if tensors else [] for tensors in lists]
            groups[as_device(device) if is_gpu(device) else real, dtype] = members, chosen if with_indices else []
    return groups


def _check_beside(firsts: Sequence[Tensor | None], tensors: Sequence[Tensor | None], devices: list[str]) -> None:
    for first, tensor, device in zip(firsts, tensors, devices, strict=False):
        if tensor is not None and tag_of(tensor).device != device and not _may_be_step(tensor):
            headline = (
                "Tensors of the same index must be on the same device and the same dtype except `step` "
                "tensors that can be CPU and float32/64 notwithstanding"
            )
            report(headline, "the optimizer's step", [("parameter", first), ("its gradient or state", tensor)])


def _may_be_step(tensor: Tensor) -> bool:
    return tag_of(tensor).device == CPU and tensor.numel() == 1 and tensor.dtype in (torch.float32, torch.float64)


def install(patches: Patches) -> None:
    for standin in (_broadcast, _broadcast_out, _broadcast_coalesced, _scatter, _scatter_out, _gather, _gather_out):
        patches.set(torch._C, standin.__name__, standin)
    patches.set(torch.cuda.nccl, "is_available", lambda tensors: False)
    patches.wrap(torch._C, "_group_tensors_by_device_and_dtype", _group)
