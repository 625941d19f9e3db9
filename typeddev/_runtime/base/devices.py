"""Naming devices, and reading the `device` argument that our functions take."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch

from typeddev._runtime.base.dynamo import untraced
from typeddev._runtime.base.errors import DeviceError

Placement: TypeAlias = torch.device | str | int | torch.Tensor
"""A device, its name, an accelerator's index, or a tensor to follow."""


def cpu() -> torch.device:
    """The host."""
    return torch.device("cpu")


def cuda(index: int | None = None) -> torch.device:
    """The CUDA device of that index, or the current one."""
    return torch.device("cuda") if index is None else torch.device("cuda", index)


def mps() -> torch.device:
    """Apple's GPU."""
    return torch.device("mps")


def xpu(index: int | None = None) -> torch.device:
    """The Intel GPU of that index, or the current one."""
    return torch.device("xpu") if index is None else torch.device("xpu", index)


def meta() -> torch.device:
    """The device of tensors that have a shape and no data."""
    return torch.device("meta")


def missing_device(name: str, call: str, tail: str = "") -> TypeError:
    """The error for a call that names no device. `call` is its text up to where the device belongs."""
    return TypeError(
        f'td.{name}() needs a "device", and None is not one. Follow a tensor or name the device:\n'
        f"    td.{name}({call}device=x){tail}\n"
        f"    td.{name}({call}device=td.cpu()){tail}"
    )


def as_device(placement: object) -> torch.device:
    if isinstance(placement, torch.device):
        return placement
    if isinstance(placement, torch.Tensor):
        return placement.device
    if isinstance(placement, str):
        try:
            return torch.device(placement)
        except RuntimeError:
            raise ValueError(f'"{placement}" is not a device. Use a name such as "cpu", "cuda" or "cuda:1"') from None
    if isinstance(placement, int) and not isinstance(placement, bool):
        if placement < 0:
            raise ValueError(f'A device index cannot be negative, as {placement} is. For the host, use "cpu"')
        return torch.device(_accelerator(), placement)
    kind = getattr(placement, "_device_type", None)
    if isinstance(kind, str):
        raise TypeError(f"{kind.title()} is a type, for annotations. The device itself is td.{kind}()")
    raise TypeError(
        f'A device must be a torch.device, a string, an index or a tensor to follow, not "{type(placement).__name__}"'
    )


def exact(placement: object) -> torch.device:
    """The `.device` that a tensor made there would have: "cuda" is the current GPU, and "cpu:0" is "cpu"."""
    device = as_device(placement)
    if device.type in ("cpu", "meta"):
        return torch.device(device.type)
    return device if device.index is not None else torch.device(device.type, _current_index(device.type))


@untraced
def _accelerator() -> str:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return "cuda" if accelerator is None else accelerator.type


@untraced
def _current_index(kind: str) -> int:
    backend: Any = getattr(torch, kind, None)
    # Asking an idle backend would start it, and a process that has started CUDA cannot fork.
    return int(backend.current_device()) if hasattr(backend, "is_initialized") and backend.is_initialized() else 0


def require_present(device: torch.device) -> None:
    backend = getattr(torch, device.type, None)
    if device.type == "cpu" or backend is None or not hasattr(backend, "device_count"):
        return
    count = backend.device_count() if backend.is_available() else 0
    if (device.index or 0) < count:
        return
    if count:
        present = ", ".join(f'"{device.type}:{index}"' for index in range(count))
        raise DeviceError(f'The device "{device}" is absent: this machine has only {present}')
    unbuilt = device.type == "cuda" and torch.version.cuda is None and torch.version.hip is None
    cause = "this build of PyTorch has no CUDA support" if unbuilt else f'PyTorch finds no "{device.type}" device'
    simulated = ", or simulate a GPU with td.simulate()" if device.type == "cuda" else ""
    raise DeviceError(f'The device "{device}" is absent: {cause}. Use td.cpu(){simulated}')
