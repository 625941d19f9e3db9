"""The bookkeeping of torch's optimizers, which sorts tensors by device and asks each parameter the same questions.

Those questions are most of the calls in a training step, and none can fail on a GPU. So the mode is spared them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from typeddev._simulator.core import events
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, GRADIENT, PLAIN, devices_of, inherit, is_gpu, tag_of
from typeddev._simulator.handlers.attributes import as_device

__tracebackhide__ = True


def _zero_grad(original: Callable[..., Any], optimizer: Optimizer, set_to_none: bool = True) -> Any:
    is_plain = all(PLAIN.issuperset(map(type, group["params"])) for group in optimizer.param_groups)
    if not (set_to_none and is_plain) or events.this_thread.listeners:
        return original(optimizer, set_to_none)
    with torch._C.DisableTorchFunction():
        return original(optimizer, set_to_none)


def _init_group(original: Callable[..., Any], optimizer: Optimizer, group: Any, *args: Any, **kwargs: Any) -> Any:
    """Run an optimizer's `_init_group`.

    Once every parameter has its state, this makes no tensor. It only puts them in lists.
    """
    parameters = group["params"]
    if not (PLAIN.issuperset(map(type, parameters)) and all(map(optimizer.state.get, parameters))):
        return original(optimizer, group, *args, **kwargs)
    with torch._C.DisableTorchFunction():
        for parameter in parameters:
            if (gradient := parameter.grad) is not None:
                inherit(gradient, tag_of(parameter), GRADIENT)
        return original(optimizer, group, *args, **kwargs)


def _reading_quickly(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap `_get_value`, which reads each parameter's count of steps. `Patches.wrap` would cost what this saves."""

    def read(value: Any) -> Any:
        if type(value) is not Tensor or events.this_thread.listeners:
            return original(value)
        with torch._C.DisableTorchFunction():
            return value.item()

    return read


def _group(original: Callable[..., Any], lists: Sequence[Sequence[Tensor | None]], with_indices: bool = False) -> Any:
    """Group an optimizer's tensors by device and dtype.

    Torch groups by dtype, since all it sees is the CPU. Split each of its groups by device.
    """
    with torch._C.DisableTorchFunction():
        by_dtype = original(lists, True)
        devices = devices_of(lists[0])
        for tensors in lists[1:]:
            found = devices_of(tensors)
            if found and found != devices and not _are_steps(tensors, found):
                _check_beside(lists[0], tensors, devices)
    groups = {}
    for (real, dtype), (members, indices) in by_dtype.items():
        distinct = dict.fromkeys(map(devices.__getitem__, indices))
        for device in distinct:
            chosen = indices
            if len(distinct) > 1:
                chosen = [index for index in indices if devices[index] == device]
                members = [[tensors[index] for index in chosen] if tensors else [] for tensors in lists]
            groups[as_device(device) if is_gpu(device) else real, dtype] = members, chosen if with_indices else []
    return groups


def _are_steps(tensors: Sequence[Any], devices: list[str]) -> bool:
    """Tell quickly whether a list is the usual one of step counters."""
    return (
        devices.count(CPU) == len(tensors)
        and {*map(Tensor.numel, tensors)} == {1}
        and {tensor.dtype for tensor in tensors} == {torch.float32}
    )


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
    patches.wrap(torch._C, "_group_tensors_by_device_and_dtype", _group)
    patches.wrap(Optimizer, "zero_grad", _zero_grad)
    for kind in vars(torch.optim).values():
        if isinstance(kind, type) and "_init_group" in vars(kind):
            patches.wrap(kind, "_init_group", _init_group)
            if original := getattr(module := sys.modules[kind.__module__], "_get_value", None):
                patches.set(module, "_get_value", _reading_quickly(original))
