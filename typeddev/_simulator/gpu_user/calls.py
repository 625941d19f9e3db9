"""Calls from the tests into the library."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from typeddev._simulator.gpu_user.ownership import Ownership, stack


@dataclass(eq=False, slots=True)
class LibraryCall:
    is_import: bool
    is_constructor: bool = False
    outer: tuple[LibraryCall, ...] = ()  # those around it, innermost first, since the library may call tests back
    built_a_model: bool = False  # which has been moved to the GPU since
    has_missing_dtype: bool = False  # the tests gave it one that the GPU lacks, as no user of that GPU could
    doubts: list[Any] = field(default_factory=list)  # its unsure cases


class Calls(threading.local):
    """A call is known by its outermost frame in the library, which is held so that its identity is not reused."""

    def __init__(self, ownership: Ownership, on_entry: Callable[[LibraryCall, list[FrameType]], None]) -> None:
        self._ownership = ownership
        self._on_entry = on_entry
        self._open: dict[FrameType, LibraryCall] = {}  # outermost first
        self._caller: FrameType | None = None  # of the innermost
        self._latest: tuple[FrameType, LibraryCall] | None = None

    def around(self, frame: FrameType) -> LibraryCall:
        """Return the call that a frame of the library belongs to."""
        if self._latest is not None and self._latest[0] is frame:
            return self._latest[1]
        frames = self._ownership.library_frames(frame)
        entry = frames[-1]
        call = self._open.get(entry)
        if call is None:
            if self._open and entry.f_back is self._caller:  # which spares a loop in the tests the walk up the stack
                self._open.popitem()
            else:
                self._open = {outer: self._open[outer] for outer in reversed(stack(entry)) if outer in self._open}
            name = entry.f_code.co_name
            call = LibraryCall(name == "<module>", name == "__init__", tuple(reversed(self._open.values())))
            self._open[entry], self._caller = call, entry.f_back
            self._on_entry(call, frames)
        self._latest = frame, call
        return call

    def forget(self) -> None:
        """Let go of the frames, and so of their tensors."""
        self._open, self._latest, self._caller = {}, None, None


def arguments(frame: FrameType) -> dict[str, Any]:
    """Return the present values of a function's parameters."""
    names = parameters(frame.f_code)
    values = frame.f_locals if names else {}
    return {name: values[name] for name in names if name in values}


@functools.lru_cache(maxsize=4096)
def parameters(code: CodeType) -> tuple[str, ...]:
    named, variadic, keywords = inspect.getargs(code)
    return tuple(name for name in (*named, variadic, keywords) if name is not None)


def receiver(frame: FrameType) -> Any:
    """Return the `self` of a method, or None."""
    return frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
