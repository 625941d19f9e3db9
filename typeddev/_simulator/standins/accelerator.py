"""`torch.accelerator`, and the parts of it on which `torch.cuda` and `torch.mps` are built too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from typeddev._simulator.core import events, limits, memory
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches

__tracebackhide__ = True


def current() -> int:
    return int(machines[-1].gpu().partition(":")[2])


def select(index: int) -> int:
    """Make `index` current, unless it is negative, and return the one that was."""
    if index < 0:
        return -1
    machine = machines[-1]
    machine.gpu(index)
    previous, machine.selection.index = machine.selection.index, index
    return previous


def ledger(index: int) -> memory.Ledger:
    return memory.ledgers[machines[-1].gpu(index)]


def free_and_total(index: int) -> tuple[int, int]:
    return memory.CAPACITY - ledger(index).current, memory.CAPACITY


def constant(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def waiting(action: str) -> Callable[..., None]:
    return lambda *args: events.publish_wait(action)


def _kind() -> torch.device:
    return torch.device(machines[-1].kind)


def install(patches: Patches) -> None:
    native: dict[str, Callable[..., Any]] = {
        "_get_accelerator": _kind,
        "_accelerator_getAccelerator": _kind,
        "_accelerator_deviceCount": lambda: machines[-1].gpus,
        "_accelerator_getDeviceIndex": current,
        "_accelerator_setDeviceIndex": select,
        "_accelerator_exchangeDevice": select,
        "_accelerator_maybeExchangeDevice": select,
        "_accelerator_synchronizeDevice": waiting("torch.accelerator.synchronize"),
        "_accelerator_isAllocatorInitialized": constant(True),
        "_accelerator_getDeviceStats": lambda index: ledger(index).statistics(),
        "_accelerator_resetPeakStats": lambda index: ledger(index).reset_peak(),
        "_accelerator_resetAccumulatedStats": lambda index: ledger(index).reset_accumulated(),
        "_accelerator_getMemoryInfo": free_and_total,
        "_accelerator_getDefaultGenerator": lambda index: machines[-1].generators[index],
        "_accelerator_getDeviceCapability": limits.refusing('"torch.accelerator.get_device_capability"'),
        "_accelerator_emptyCache": constant(None),
        "_accelerator_emptyHostCache": constant(None),
        "_accelerator_setAllocatorSettings": constant(None),
    }
    for name, standin in native.items():
        patches.set(torch._C, name, standin)
