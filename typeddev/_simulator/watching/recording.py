"""Write each event to a trace file as it happens, so that memory stays flat."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter_ns

from typeddev._simulator.core import sites
from typeddev._simulator.core.blocks import Block
from typeddev._simulator.core.events import Event
from typeddev._simulator.watching.listening import listening
from typeddev._simulator.watching.trace import FOOTER, HEADER, Trace, TracedOp

__tracebackhide__ = True

_BATCH = 500
_position = functools.lru_cache(maxsize=4096)(sites.position)
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _Recorder:
    def __init__(self, path: Path) -> None:
        # Unbuffered, so that a forked child has nothing of ours to flush.
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._process, self._start = os.getpid(), perf_counter_ns()
        self._lock = threading.RLock()
        title = {"ph": "M", "name": "process_name", "pid": self._process, "args": {"name": "typeddev"}}
        self._pending = [HEADER, _encode(title) + "\n"]
        self.is_open = True
        self.flush()

    def notice(self, event: Event) -> None:
        file, line = _position(event.site)
        about: dict[str, object] = {"file": file, "line": line, "inputs": event.inputs, "outputs": event.outputs}
        if event.transfers:
            about["transfers"] = event.transfers
        if event.waits:
            about["waits"] = True
        entry = {
            "ph": "X",
            "name": event.site[0],
            "cat": "transfer" if event.transfers else "wait" if event.waits else "op",
            "pid": self._process,
            "tid": threading.get_native_id(),
            "ts": (event.start - self._start) / 1000,
            "dur": (event.end - event.start) / 1000,
            "args": about,
        }
        with self._lock:
            self._pending.append(f",{_encode(entry)}\n")
            if len(self._pending) >= _BATCH:
                self.flush()

    def flush(self) -> None:
        if os.getpid() == self._process:
            with self._lock:
                if not self._file.closed:
                    self._file.write("".join(self._pending).encode())
                self._pending.clear()

    def close(self) -> None:
        self._pending.append(FOOTER)
        self.flush()
        self._file.close()


class _LiveTrace(Trace):
    """A trace that can be read before its block has ended."""

    def __init__(self, path: Path, recorder: _Recorder) -> None:
        super().__init__(path)
        self._recorder = recorder

    def __iter__(self) -> Iterator[TracedOp]:
        self._recorder.flush()
        yield from super().__iter__()


def _discard(path: str, owner: int) -> None:
    if os.getpid() == owner:
        Path(path).unlink(missing_ok=True)


def record(path: str | os.PathLike[str] | None = None) -> Block[Trace]:
    """Record each operation of a block, with its devices and its source line, on a simulated GPU or a real one.

    The trace goes to `path`, or else to a temporary file that lasts as long as the `Trace` does.
    """
    return Block(functools.partial(_record, path))


@contextlib.contextmanager
def _record(path: str | os.PathLike[str] | None) -> Iterator[Trace]:
    is_temporary = path is None
    if path is None:
        handle, path = tempfile.mkstemp(prefix="typeddev-", suffix=".json")
        os.close(handle)
    recorder = _Recorder(Path(path))
    trace = _LiveTrace(Path(path).absolute(), recorder)
    if is_temporary:
        weakref.finalize(trace, _discard, os.fspath(path), os.getpid())
    # It comes before any guard, so that the operation at which a guard stops is recorded too.
    with contextlib.closing(recorder), listening(recorder, is_first=True):
        yield trace
