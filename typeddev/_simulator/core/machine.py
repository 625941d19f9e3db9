"""The simulated machine: its GPUs, each thread's current one, and how a `device` argument is read."""

from __future__ import annotations

import builtins
import os
import threading
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import torch

from typeddev._rules.backends import Backend
from typeddev._simulator.core.tags import CPU

if TYPE_CHECKING:
    from typeddev._simulator.core.mismatches import Mismatches

__tracebackhide__ = True


class RandomStream(Protocol):
    def drawing(self) -> AbstractContextManager[None]:
        """Have the CPU's kernels draw from this stream."""


class Supervisor(Protocol):
    """Takes a machine's errors in the place of the program, as `pytest --as-gpu-user` does."""

    def made(self, value: torch.Tensor | torch.Generator) -> None:
        """Hear of what is made without passing through a handler."""

    def refused(self, headline: str, action: str, operands: list[tuple[str, Any]], error: type[Exception]) -> None:
        """Hear of each call that a GPU would refuse. The call then runs on the CPU."""


class _Selection(threading.local):
    index = 0


class Machine:
    def __init__(self, gpus: int, mismatches: Mismatches | None, backend: Backend) -> None:
        self.gpus = gpus
        self.backend = backend
        self.kind = backend.name  # the type of its devices: "cuda" or "mps"
        self.has_fallen_back = False  # whether an operation has run on the CPU for want of a kernel
        self.mismatches = mismatches  # collects errors in keep-going mode
        self.supervisor: Supervisor | None = None
        self.selection = _Selection()
        self.generators: tuple[RandomStream, ...] = ()
        self.has_own_streams = False  # whether any generator has ever left the CPU's random stream
        self.default_type_is_cuda = False  # after `torch.set_default_tensor_type(torch.cuda.FloatTensor)`
        self.used = False  # whether CUDA would be initialised by now
        self.forked_after_use = False

    def gpu(self, index: int | None = None) -> str:
        if self.backend.has_one_device:
            return f"{self.kind}:0"
        if self.forked_after_use:
            raise RuntimeError(
                "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must use the "
                "'spawn' start method"
            )
        if index is None:
            index = self.selection.index
        elif not 0 <= index < self.gpus:
            raise getattr(torch, "AcceleratorError", RuntimeError)(
                f"CUDA error: invalid device ordinal\nThe code asks for cuda:{index}, but the number of simulated GPUs "
                f"is {self.gpus}. Use simulate(gpus={index + 1}), typeddev run --gpus {index + 1} or "
                f"pytest --simulated-gpus={index + 1}"
            )
        self.used = True
        return f"cuda:{index}"

    def resolve(self, device: Any) -> str:
        """Return the name that a tensor on `device` reports, such as "cuda:0" for "cuda"."""
        device = parse_device(device)
        kind = device.type
        if kind == self.kind:
            return self.gpu(device.index)
        if kind == "cuda":
            error, text = self.backend.messages["cuda"]
            raise getattr(builtins, error)(text)
        # Without an index, "mps" is no simulated GPU, and so is left to torch.
        return kind if kind in (CPU, "mps") else str(device)


def parse_device(device: Any) -> torch.device:
    if isinstance(device, torch.device):
        return device
    if hasattr(device, "__index__"):
        return torch.device(machines[-1].kind if machines else "cuda", device)
    return torch.device(device)


# Newest last. Simulation is a property of the process, as real GPUs are.
machines: list[Machine] = []


def _after_fork() -> None:
    for machine in machines:
        machine.forked_after_use = machine.used


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
