"""Start and end a simulation."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import torch

from typeddev._rules import backends
from typeddev._simulator import standins, startup
from typeddev._simulator.core.blocks import Block
from typeddev._simulator.core.machine import Machine, machines
from typeddev._simulator.core.mismatches import Mismatches
from typeddev._simulator.core.patching import Patches, Shared
from typeddev._simulator.core.versions import relying_on_torch
from typeddev._simulator.dispatch import mode
from typeddev._simulator.watching.recording import record

__tracebackhide__ = True

_MOST_GPUS = 127  # torch keeps a device's index in a signed byte
_INHERITED = "TYPEDDEV_SIMULATION"
# Unless this says no, transformers swaps the layers of a model on a GPU for compiled ones, which cannot be simulated.
_HUB_KERNELS = "USE_HUB_KERNELS"


def simulate(gpus: int = 1, *, keep_going: bool = False, backend: str = "cuda") -> Block[None]:
    """Pretend that this machine has GPUs. Use it as a context manager or a decorator.

    The CPU computes real values, and an operation fails where a GPU's would. Threads and Python processes started
    inside the block see the same GPUs. `backend` is "cuda", or "mps" for a Mac's one GPU.

    With `keep_going`, a device mismatch does not stop the block. One `RuntimeError` lists them all at its end.
    """
    if callable(gpus):
        raise TypeError('"simulate" must be called to make a decorator: write "@simulate()"')
    check_gpus(gpus, backend)
    return Block(functools.partial(_simulate, gpus, keep_going, backend))


def check_gpus(gpus: object, backend: str = "cuda") -> None:
    if isinstance(gpus, bool) or not isinstance(gpus, int):
        raise TypeError(f'"gpus" must be a whole number, not {gpus!r}')
    if backends.get(backend).has_one_device and gpus != 1:
        raise ValueError(f'"gpus" must be 1, not {gpus}, because the backend "{backend}" has only one device')
    if not 1 <= gpus <= _MOST_GPUS:
        raise ValueError(f'"gpus" must be from 1 to {_MOST_GPUS}, not {gpus}')


@contextlib.contextmanager
def _simulate(gpus: int, keep_going: bool, backend: str) -> Iterator[None]:
    with (
        collecting(keep_going) as mismatches,
        mismatches.raised_afterwards() if mismatches else contextlib.nullcontext(),
        running(gpus, mismatches, backend=backend),
    ):
        yield


@contextlib.contextmanager
def collecting(keep_going: bool) -> Iterator[Mismatches | None]:
    if not keep_going:
        yield None
        return
    # A `TemporaryDirectory` would go with the exit handlers, which `typeddev run` calls before it reads the folder.
    mismatches = Mismatches(Path(tempfile.mkdtemp(prefix="typeddev-")), os.getpid())
    try:
        yield mismatches
    finally:
        if os.getpid() == mismatches.owner:
            shutil.rmtree(mismatches.folder, ignore_errors=True)


@contextlib.contextmanager
def running(
    gpus: int,
    mismatches: Mismatches | None,
    trace: Path | None = None,
    backend: str = "cuda",
    *,
    is_inherited: bool = True,
) -> Iterator[None]:
    """Run a simulation for the length of a block.

    `trace` tells child processes where to record. The caller records this one.
    """
    machine = Machine(gpus, mismatches, backends.get(backend, torch.__version__))
    for_children = {
        "gpus": gpus,
        "backend": backend,
        "mismatches": mismatches and [str(mismatches.folder), mismatches.owner],
        "trace": trace and str(trace.absolute()),
    }
    with contextlib.ExitStack() as stack:
        with relying_on_torch():
            stack.enter_context(_standins)
            stack.callback(_process.remove, machine)
            _process.add(machine, json.dumps(for_children) if is_inherited else None)
            stack.callback(_drop_simulated_default, _global_default(), backend)
            stack.enter_context(mode.intercepting())
        yield


class _Process:
    """Shows torch, and child processes, the newest machine that is still running.

    Blocks in different threads or tasks can end in any order, so none may put back what it found at its start.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._for_children: dict[Machine, str | None] = {}
        self._environment: dict[str, str | None] = {}  # as it was
        self._backend: str | None = None
        self._patches = Patches()

    def add(self, machine: Machine, for_children: str | None) -> None:
        with self._lock:
            self._for_children[machine] = for_children
            machines.append(machine)
            standins.equip(machine)
            self._show(machine)

    def remove(self, machine: Machine) -> None:
        with self._lock:
            del self._for_children[machine]
            machines.remove(machine)
            if machines:
                self._show(machines[-1])
            else:
                self._backend = None
                self._patches.close()

    def _show(self, machine: Machine) -> None:
        if self._backend != machine.kind:
            self._backend = None
            self._patches.close()
            self._environment = {name: os.environ.get(name) for name in (_INHERITED, "PYTHONPATH", _HUB_KERNELS)}
            self._patches.callback(self._restore, *self._environment)
            os.environ.setdefault(_HUB_KERNELS, "NO")
            standins.install_backend(self._patches, machine.kind)
            self._backend = machine.kind
        standins.show(machine)
        self._tell_children(next(filter(None, reversed(self._for_children.values())), None))

    def _tell_children(self, settings: str | None) -> None:
        if settings is None:
            self._restore(_INHERITED, "PYTHONPATH")
            return
        os.environ[_INHERITED] = settings
        folder, path = os.path.dirname(startup.__file__), os.environ.get("PYTHONPATH", "")
        if path.partition(os.pathsep)[0] != folder:
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, path]))

    def _restore(self, *names: str) -> None:
        for name in names:
            if (value := self._environment[name]) is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


_standins = Shared(standins.install)
_process = _Process()


def _global_default() -> torch.device | None:
    return getattr(getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None), "device", None)


def _drop_simulated_default(before: torch.device | None, backend: str) -> None:
    """Restore the default device if it is a simulated GPU, which is about to go."""
    now = _global_default()
    if now != before and now is not None and now.type == backend:
        torch.set_default_device(before)


def trace_path(path: Path, is_child: bool = False) -> Path:
    """Name this process's trace file, as the processes of one job must not share one."""
    # A rank's own workers inherit its number, so a child adds its process's.
    labels = [f"rank{os.environ['RANK']}"] if os.environ.get("RANK") else []
    labels += [f"pid{os.getpid()}"] if is_child else []
    return path.with_name(".".join([path.stem, *labels]) + path.suffix)


def join_parent() -> None:
    """Simulate the same GPUs as the process that started this one, if that simulates, until this one ends."""
    if _INHERITED not in os.environ:
        return
    settings = json.loads(os.environ[_INHERITED])
    mismatches = (
        Mismatches(Path(settings["mismatches"][0]), settings["mismatches"][1]) if settings["mismatches"] else None
    )
    trace = Path(settings["trace"]) if settings["trace"] else None
    stack = contextlib.ExitStack()
    stack.enter_context(running(settings["gpus"], mismatches, trace, settings["backend"]))
    if trace:
        stack.enter_context(record(trace_path(trace, is_child=True)))
    atexit.register(stack.close)
