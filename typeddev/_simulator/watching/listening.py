"""Attach a listener to the calling thread for the length of a block."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from typeddev._simulator.core import events
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches, Shared
from typeddev._simulator.dispatch import mode

__tracebackhide__ = True


def _watch_real_waits(patches: Patches) -> None:
    """Listen for the waits of a real GPU.

    No mode sees explicit waits or copies of storages. The simulator's stand-ins announce their own.
    """
    if machines or not torch.accelerator.is_available():
        return

    def announcing(action: str) -> Callable[..., Any]:
        def wait(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            events.publish_wait(action)
            return original(*args, **kwargs)

        return wait

    def copy(original: Callable[..., Any], storage: Any, source: Any, non_blocking: bool = False) -> Any:
        transfer = events.Transfer(str(source.device), str(storage.device), storage.nbytes())
        if transfer.source != transfer.target and "meta" not in transfer[:2]:
            events.publish_transfer("Storage.copy_", transfer, blocking=not non_blocking)
        return original(storage, source, non_blocking)

    patches.wrap(torch.UntypedStorage, "copy_", copy)  # as `torch.save` and `torch.load` do
    patches.wrap(torch._C, "_cuda_synchronize", announcing("torch.cuda.synchronize"))
    patches.wrap(torch._C, "_mps_deviceSynchronize", announcing("torch.mps.synchronize"))
    patches.wrap(torch._C, "_accelerator_synchronizeDevice", announcing("torch.accelerator.synchronize"))
    patches.wrap(torch.cuda.Stream, "synchronize", announcing("Stream.synchronize"))
    patches.wrap(torch.cuda.Event, "synchronize", announcing("Event.synchronize"))


_real_waits = Shared(_watch_real_waits)


@contextlib.contextmanager
def listening(listener: events.Listener, is_first: bool = False) -> Iterator[None]:
    listeners = events.this_thread.listeners
    listeners.insert(0 if is_first else len(listeners), listener)
    try:
        with _real_waits, mode.intercepting():
            yield
    finally:
        listener.is_open = False
        if listener in listeners:  # not in a forked child
            listeners.remove(listener)
