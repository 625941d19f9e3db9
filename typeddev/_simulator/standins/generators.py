"""A GPU's random number generators, as CPU generators that report another device.

Note [One random stream]: after `torch.manual_seed`, the GPUs draw from the CPU's stream. So a seeded program gives
the values that it would on the CPU, and noise made on a GPU never repeats data made on the CPU, as it would with two
streams of one algorithm and one seed. A GPU that is seeded or restored apart from the CPU gets a stream of its own.

Note [Sixteen bytes]: a CUDA generator's state is a seed and an offset, too little for the state of a CPU stream. So a
stream of its own is seeded afresh from the two for each call, and any process can take it up. The state of a GPU on
the CPU's stream has a digest of that stream as its offset, and rejoins it when both are restored, as checkpoints do.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import struct
import sys
from collections import OrderedDict
from collections.abc import Iterator
from types import FrameType
from typing import Any, Self

import torch

from typeddev._simulator.core import tags
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins.lookalike import lookalike

__tracebackhide__ = True

_Real = torch._C.Generator
_cpu = torch.default_generator
_STATE = struct.Struct("<Qq")  # the seed and the offset
_STEP = 4  # of the offset
_REMEMBERED = 256
# The streams behind the latest digests, for a program that restores a GPU's state without the CPU's.
_streams: OrderedDict[tuple[int, int], torch.Tensor] = OrderedDict()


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

    def advance(self) -> None:
        """Take note that a call may have drawn from this generator."""

    def clone_state(self) -> Any:
        return _restore(self._device, self.get_state())

    def __reduce__(self) -> Any:
        return _restore, (self._device, self.get_state())


def _restore(device: torch.device, state: torch.Tensor) -> Any:
    return torch.Generator(device).set_state(state)


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())


def _position(source: _Real) -> tuple[int, int]:
    """Return a seed and an offset that stand for where a CPU stream is now."""
    with torch._C.DisableTorchFunction():
        stream = _Real.get_state(source)
        position = _Real.initial_seed(source), _STEP * _digest(ctypes.string_at(stream.data_ptr(), stream.nbytes))
    _streams[position] = stream
    _streams.move_to_end(position)
    if len(_streams) > _REMEMBERED:
        _streams.popitem(last=False)
    return position


def _unpacked(state: Any) -> tuple[int, int]:
    _check_state(state)
    with torch._C.DisableTorchFunction():
        if not isinstance(state, torch.Tensor) or state.dtype is not torch.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if not state.is_contiguous():
            raise RuntimeError("RNG state must be contiguous")
        if state.numel() not in (_STATE.size // 2, _STATE.size):  # early releases saved only the seed
            raise RuntimeError("RNG state is wrong size")
        return _STATE.unpack(bytes(state.flatten().tolist()).ljust(_STATE.size, b"\0"))


class CudaGenerator(Generator):
    """See Note [Sixteen bytes]."""

    _seeded: tuple[tuple[int, int], torch.Tensor] | None = None  # the last position it was seeded for, and its stream

    def __init__(self, device: torch.device) -> None:
        self._seek(_Real.initial_seed(self), 0)

    def _seek(self, seed: int, offset: int) -> None:
        if offset % _STEP:
            raise RuntimeError(f"offset must be a multiple of {_STEP}")
        with torch._C.DisableTorchFunction():
            if (stream := _streams.get((seed, offset))) is not None:
                self._seeded = None
                _Real.set_state(self, stream)
            else:
                _Real.manual_seed(self, _digest(_STATE.pack(seed, offset)) if offset else seed)
                self._seeded = (seed, offset), _Real.get_state(self)

    def _has_drawn(self) -> bool:
        with torch._C.DisableTorchFunction():
            return self._seeded is None or not torch.equal(self._seeded[1], _Real.get_state(self))

    def _tell(self) -> tuple[int, int]:
        self.advance()
        return self._seeded[0] if self._seeded else _position(self)

    def advance(self) -> None:
        """Move the offset past a call that has drawn from this generator."""
        if self._seeded and self._has_drawn():
            seed, offset = self._seeded[0]
            self._seek(seed, offset + _STEP)

    def manual_seed(self, seed: int) -> Self:
        _Real.manual_seed(self, seed)
        self._seek(_Real.initial_seed(self), 0)
        return self

    def seed(self) -> int:
        return self.manual_seed(_Real.seed(self)).initial_seed()

    def initial_seed(self) -> int:
        return self._seeded[0][0] if self._seeded else _Real.initial_seed(self)

    def get_state(self) -> torch.Tensor:
        with torch._C.DisableTorchFunction():
            return _on_cpu(torch.tensor([*_STATE.pack(*self._tell())], dtype=torch.uint8))

    def set_state(self, state: torch.Tensor) -> Self:
        self._seek(*_unpacked(state))
        return self

    def get_offset(self) -> int:
        return self._tell()[1]

    def set_offset(self, offset: int) -> Self:
        self._seek(self.initial_seed(), offset)
        return self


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
            self.advance()


class DefaultCudaGenerator(DefaultGenerator, CudaGenerator):
    """See both notes. The state is CUDA's even while the stream is the CPU's."""

    get_state = CudaGenerator.get_state

    def _tell(self) -> tuple[int, int]:
        return _position(_cpu) if self._is_shared else super()._tell()

    def set_state(self, state: torch.Tensor) -> Self:
        _position(_cpu)  # in case the state names it
        return super().set_state(state)

    def set_offset(self, offset: int) -> Self:
        super().set_offset(offset)
        self._separate_unless(False)
        return self

    def rejoin(self) -> None:
        """Go back to the CPU's stream, if that has just been restored to where this generator's state was taken."""
        self._is_shared = self._is_shared or self._tell() == _position(_cpu)


def default_generator(device: torch.device) -> DefaultGenerator:
    return (DefaultCudaGenerator if device.type == "cuda" else DefaultGenerator)(device)


def _is_seeding_everything() -> bool:
    """Tell whether `torch.manual_seed` is running.

    `torch.manual_seed` seeds the GPUs before the CPU, so comparing their states cannot tell.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("torch.cuda", "torch.mps")):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "torch.random"


def _build(device: Any = "cpu") -> Any:
    if not machines or device is None:
        return _Real(device)
    device = parse_device(device)
    simulated = CudaGenerator if device.type == "cuda" else Generator
    generator = simulated(device) if device.type in (machines[-1].kind, "cpu") else _Real(device)
    if machines[-1].supervisor is not None:
        machines[-1].supervisor.made(generator)
    return generator


def _set_rng_state(original: Any, new_state: torch.Tensor) -> None:
    _check_state(new_state)
    original(new_state)
    for generator in machines[-1].generators if machines else ():
        if isinstance(generator, DefaultCudaGenerator):
            generator.rejoin()


def install(patches: Patches) -> None:
    patches.set(torch, "Generator", lookalike(_Real, _build))
    for module in (torch, torch.random):
        patches.wrap(module, "set_rng_state", _set_rng_state)
        patches.wrap(module, "get_rng_state", lambda original: _on_cpu(original()))
