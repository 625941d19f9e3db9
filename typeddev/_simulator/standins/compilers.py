"""`torch.compile` runs its code eagerly, and `torch.export` refuses tensors on a simulated GPU."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import FakeTensor

from typeddev._simulator.core import limits, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.dispatch import mode
from typeddev._simulator.standins import dynamo

__tracebackhide__ = True


def _fake_tensor(
    original: Callable[..., Any], cls: type, fake_mode: Any, elem: Any, device: Any, *args: Any, **kwargs: Any
) -> Any:
    """Refuse a fake tensor on a simulated GPU.

    On a CPU build, autograd aborts the process when it meets a fake tensor that claims to be on a GPU.
    """
    if torch.device(device).type == machines[-1].kind:
        if mode.is_watching():
            limits.refuse(
                'Tracing GPU tensors with fake ones, as "torch.export" does,',
                "Move the model and its inputs to the CPU first, or test this on a real GPU",
            )
        device = torch.device(tags.CPU)  # inside one operation, as when a DTensor works out its result's shape
    return original(cls, fake_mode, elem, device, *args, **kwargs)


def install(patches: Patches) -> None:
    # Making the stance already sets it, and leaving it restores the one before.
    if dynamo.NAME in sys.modules:
        patches.enter_context(torch.compiler.set_stance("force_eager"))
    # `torch.compiler.reset` imports these from a build that says it has CUDA.
    for name in ("_cuda_CUDAAllocator_AllocatorState", "_set_cached_tensors_enabled"):
        if not hasattr(torch._C, name):
            patches.set(torch._C, name, limits.refusing_class(name, "A CUDA graph"))
    patches.wrap(FakeTensor, "__new__", _fake_tensor)
