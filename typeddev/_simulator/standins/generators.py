"""A GPU's random number generators, as CPU generators that report another device.

Note [One random stream]: after `torch.manual_seed`, the GPUs draw from the CPU's stream. So a seeded program gives
the values that it would on the CPU, and noise made on a GPU never repeats data made on the CPU, as it would with two
streams of one algorithm and one seed. A GPU that is seeded or restored apart from the CPU gets a stream of its own.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Self

import torch

from typeddev._simulator.core import limits, tags
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins.lookalike import lookalike

__tracebackhide__ = True

_Real = torch._C.Generator
_cpu = torch.default_generator


def _check_state(state: Any) -> None:
    if machines and isinstance(state, torch.Tensor) and tags.is_gpu(tags.device_of(state)):
        report("RNG state must be a torch.ByteTensor", "Generator.set_state", [("state", state)], TypeError)


def _on_cpu(state: torch.Tensor) -> torch.Tensor:
    with torch._C.DisableTorchFunction():
        tags.attach(state, tags.CPU, None, tags.UNSEEN)
    return state


class Generator(_Real):
    _device: torch.device

    def __new__(cls, device: torch.device) -> Self:
        generator = super().__new__(cls)
        generator._device = device
        return generator

    def __init__(self, device: torch.device) -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def get_state(self) -> torch.Tensor:
        return _on_cpu(super().get_state())

    def set_state(self, state: torch.Tensor) -> Self:
        _check_state(state)
        super().set_state(state)
        return self

    def get_offset(self) -> int:
        limits.refuse("The offset of a CUDA generator", limits.SKIP_IT)

    def set_offset(self, offset: int) -> Self:
        limits.refuse("The offset of a CUDA generator", limits.SKIP_IT)

    def clone_state(self) -> Generator:
        return Generator(self._device).set_state(self.get_state())

    def __reduce__(self) -> Any:
        return _restore, (self._device, self.get_state())


def _restore(device: torch.device, state: torch.Tensor) -> Any:
    return torch.Generator(device).set_state(state)


class DefaultGenerator(Generator):
    """See Note [One random stream]."""

    _is_shared = True

    def _separate_unless(self, is_shared: bool) -> None:
        with torch._C.DisableTorchFunction():
            self._is_shared = is_shared or torch.equal(_Real.get_state(self), _cpu.get_state())
        if not self._is_shared and machines:
            machines[-1].has_own_streams = True

    def manual_seed(self, seed: int) -> Self:
        super().manual_seed(seed)
        self._separate_unless(_is_seeding_everything())
        return self

    def seed(self) -> int:
        seed = super().seed()
        self._separate_unless(False)
        return seed

    def initial_seed(self) -> int:
        return _cpu.initial_seed() if self._is_shared else super().initial_seed()

    def get_state(self) -> torch.Tensor:
        return _on_cpu(_cpu.get_state()) if self._is_shared else super().get_state()

    def set_state(self, state: torch.Tensor) -> Self:
        super().set_state(state)
        self._separate_unless(False)
        return self

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Have the CPU's kernels draw from this generator."""
        if self._is_shared:
            yield
            return
        saved = _cpu.get_state()
        _cpu.set_state(_Real.get_state(self))
        try:
            yield
        finally:
            _Real.set_state(self, _cpu.get_state())
            _cpu.set_state(saved)


def _is_seeding_everything() -> bool:
    """`torch.manual_seed` seeds the GPUs before the CPU, so comparing their states cannot tell."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("torch.cuda", "torch.mps")):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "torch.random"


def _build(device: Any = "cpu") -> Any:
    if not machines or device is None:
        return _Real(device)
    device = parse_device(device)
    generator = Generator(device) if device.type in (machines[-1].kind, "cpu") else _Real(device)
    if machines[-1].supervisor is not None:
        machines[-1].supervisor.made(generator)
    return generator


def _set_rng_state(original: Any, new_state: torch.Tensor) -> Any:
    _check_state(new_state)
    return original(new_state)


def install(patches: Patches) -> None:
    patches.set(torch, "Generator", lookalike(_Real, _build))
    for module in (torch, torch.random):
        patches.wrap(module, "set_rng_state", _set_rng_state)
        patches.wrap(module, "get_rng_state", lambda original: _on_cpu(original()))
