"""Streams and events. Work is done by the time a call returns, so they only keep the books."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import torch

from typeddev._simulator.core import events, limits
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins.lookalike import lookalike

__tracebackhide__ = True

_DEVICE_TYPES = {"cuda": 1, "mps": 13}  # in c10::DeviceType
_CUDA = _DEVICE_TYPES["cuda"]
_numbers = itertools.count(1)


class _Current(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, int] = {}
        self.outer: list[tuple[int, int]] = []  # for each open `with stream`: the device, and its own device's stream


_current = _Current()


class Event:
    ipc_handle = from_ipc_handle = limits.refusing("An event shared between processes")

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> None:
        self._is_timed = enable_timing
        self._time: float | None = None
        self.device: torch.device | None = None

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()
        self.device = (stream or _current_stream(machines[-1].selection.index)).device

    def wait(self, stream: Any = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        if self._time is not None:
            events.publish_wait("Event.synchronize")

    def elapsed_time(self, end_event: Event) -> float:
        """Return milliseconds of the CPU's time, which say nothing about a GPU's."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time - self._time) * 1000


class Stream(torch._C.Stream):
    """The stand-in for a CUDA stream.

    It has the real base, since torch's argument parser wants that of `record_stream`.
    """

    priority = 0

    def __new__(cls, device: Any = None, priority: int = 0, **identity: int) -> Self:
        if not identity:
            kind, _, index = (machines[-1].gpu() if device is None else machines[-1].resolve(device)).partition(":")
            identity = {"stream_id": next(_numbers), "device_index": int(index), "device_type": _DEVICE_TYPES[kind]}
        stream: Self = super().__new__(cls, **identity)
        stream.priority = priority
        return stream

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        events.publish_wait("Stream.synchronize")

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Any) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def __enter__(self) -> Self:
        _current.outer.append((machines[-1].selection.index, _current.by_device.get(self.device_index, 0)))
        _select(self.stream_id, self.device_index)
        return self

    def __exit__(self, *_: object) -> None:
        machines[-1].selection.index, _current.by_device[self.device_index] = _current.outer.pop()


def _select(stream_id: int, device_index: int, device_type: int = _CUDA) -> None:
    _current.by_device[device_index] = stream_id
    machines[-1].selection.index = device_index


def _current_stream(index: int) -> Stream:
    return _stream(_current.by_device.get(index, 0), index, _DEVICE_TYPES[machines[-1].kind])


@functools.lru_cache
def _stream(number: int, index: int, kind: int) -> Stream:
    return Stream(stream_id=number, device_index=index, device_type=kind)


def _for_any_device(original: type, on_gpu: Callable[..., Any], kind: type) -> type:
    def build(device: Any = None, **kwargs: Any) -> Any:
        if machines and (device is None or parse_device(device).type == machines[-1].kind):
            return on_gpu(device, **kwargs)
        return original(**kwargs) if device is None else original(device, **kwargs)

    return lookalike(original, build, lambda value: isinstance(value, original | kind))


def install(patches: Patches) -> None:
    patches.replace(torch, "Stream", _for_any_device(torch._C.Stream, Stream, Stream))
    patches.replace(torch, "Event", _for_any_device(torch._C.Event, lambda device, **kwargs: Event(**kwargs), Event))
    patches.set(torch._C, "_accelerator_getStream", _current_stream)
    patches.set(torch._C, "_accelerator_setStream", lambda stream: _select(stream.stream_id, stream.device_index))
    patches.callback(_current.by_device.clear)


def install_cuda(patches: Patches) -> None:
    for module in ("torch.cuda", "torch.cuda.streams"):
        patches.replace(module, "Stream", Stream)
        patches.replace(module, "Event", Event)
        patches.replace(module, "ExternalStream", limits.refusing_class("ExternalStream", "Another library's stream"))
    patches.set(torch._C, "_cuda_getCurrentStream", lambda index: (_current.by_device.get(index, 0), index, _CUDA))
    patches.set(torch._C, "_cuda_getDefaultStream", lambda index: (0, index, _CUDA))
    patches.set(torch._C, "_cuda_setStream", _select)
    patches.set("torch.cuda.graphs", "_cuda_isCurrentStreamCapturing", lambda: False)
    patches.replace("torch.nn.parallel._functions", "_streams", None)
