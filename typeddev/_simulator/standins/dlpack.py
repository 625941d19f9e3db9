"""DLPack. A tensor on a GPU can pass from torch to torch. Any other library would take it for the CPU's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core import tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.dispatch import mode
from typeddev._simulator.handlers.attributes import check_export

__tracebackhide__ = True


class _Capsule:
    """Takes the place of the real capsule, which nobody could be stopped from opening."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, *args: Any, **kwargs: Any) -> None:
        check_export(tags.device_of(self.tensor))

    __dlpack_device__ = __dlpack__


def _is_on_gpu(value: Any) -> bool:
    return isinstance(value, Tensor) and mode.is_watching() and tags.is_gpu(tags.device_of(value))


def _to_dlpack(original: Callable[..., Any], tensor: Tensor, **kwargs: Any) -> Any:
    return _Capsule(tensor.detach()) if _is_on_gpu(tensor) else original(tensor, **kwargs)


def _from_dlpack(original: Callable[..., Any], ext_tensor: Any, **kwargs: Any) -> Any:
    if isinstance(ext_tensor, _Capsule):
        return ext_tensor.tensor
    if not _is_on_gpu(ext_tensor):
        return original(ext_tensor, **kwargs)
    with torch._C.DisableTorchFunction():
        original(ext_tensor)  # refuses a tensor that needs a gradient, or is not dense
    own, asked, copy = tags.device_of(ext_tensor), kwargs.get("device"), kwargs.get("copy")
    device = own if asked is None else machines[-1].resolve(asked)
    if device != own and copy is False:
        raise ValueError(f"cannot move DLPack tensor from device {own} to {device} without copying")
    return ext_tensor.detach().to(device, copy=bool(copy))


def install(patches: Patches) -> None:
    for module in ("torch", "torch.utils.dlpack"):
        patches.wrap(module, "to_dlpack", _to_dlpack)
        patches.wrap(module, "from_dlpack", _from_dlpack)
