"""`torch.mps` and `torch.backends.mps`. Their Python layers stay, over stand-ins for the C++ functions beneath."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from typeddev._simulator.core import limits, memory
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins import streams
from typeddev._simulator.standins.accelerator import constant, ledger, waiting

__tracebackhide__ = True

_MACOS = (15, 0)
_CACHED = ("is_available", "is_macos_or_newer", "is_macos13_or_newer", "get_name", "get_core_count")


def install(patches: Patches) -> None:
    native: dict[str, Callable[..., Any]] = {
        "_mps_is_available": constant(True),
        "_mps_is_on_macos_or_newer": lambda major, minor: (major, minor) <= _MACOS,
        "_mps_get_name": constant("typeddev simulated GPU"),
        "_mps_get_core_count": constant(40),
        "_mps_deviceSynchronize": waiting("torch.mps.synchronize"),
        "_mps_currentAllocatedMemory": lambda: ledger(0).current,
        "_mps_driverAllocatedMemory": lambda: ledger(0).current,
        "_mps_recommendedMaxMemory": constant(memory.CAPACITY),
        "_mps_isCaptureEnabled": constant(False),
        "_mps_isCapturing": constant(False),
    }
    for name in ("emptyCache", "setMemoryFraction", "profilerStartTrace", "profilerStopTrace", "stopCapture"):
        native[f"_mps_{name}"] = constant(None)
    for name in ("compileShader", "loadMetalllib", "loadMetallibFromPath"):
        native[f"_mps_{name}"] = limits.refusing("A Metal kernel")
    native["_mps_startCapture"] = limits.refusing("A capture of Metal's commands")
    for name, standin in native.items():
        patches.set(torch._C, name, standin)
    patches.set(torch._C, "_has_mps", True)
    patches.set(torch.mps, "_default_mps_generator", None)
    for module in ("torch.mps", "torch.mps.event"):
        patches.replace(module, "Event", streams.Event)
    patches.forget(torch.backends.mps, *_CACHED)


def hide(patches: Patches) -> None:
    patches.set(torch._C, "_mps_is_available", constant(False))
    patches.forget(torch.backends.mps, *_CACHED)
