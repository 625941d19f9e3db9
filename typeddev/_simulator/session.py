"""Start and end a simulation."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from typeddev._simulator import standins, startup
from typeddev._simulator.core.machine import Machine, machines
from typeddev._simulator.core.mismatches import Mismatches
from typeddev._simulator.core.patching import Patches, Shared
from typeddev._simulator.dispatch import mode
from typeddev._simulator.standins import generators
from typeddev._simulator.watching.recording import record

__tracebackhide__ = True

_MOST_GPUS = 127  # torch keeps a device's index in a signed byte
_INHERITED = "TYPEDDEV_SIMULATION"
_standins = Shared(standins.install)


def simulate(gpus: int = 1, *, keep_going: bool = False) -> contextlib._GeneratorContextManager[None]:
    """Pretend that this machine has CUDA GPUs. Use it as a context manager or a decorator.

    The CPU computes real values, and an operation fails where a GPU's would. Threads and Python processes started
    inside the block see the same GPUs.

    With `keep_going`, a device mismatch does not stop the block. One `RuntimeError` lists them all at its end.
    """
    if callable(gpus):
        raise TypeError('"simulate" must be called to make a decorator: write "@simulate()"')
    check_gpus(gpus)
    return _simulate(gpus, keep_going)


def check_gpus(gpus: object) -> None:
    if isinstance(gpus, bool) or not isinstance(gpus, int):
        raise TypeError(f'"gpus" must be a whole number, not {gpus!r}')
    if not 1 <= gpus <= _MOST_GPUS:
        raise ValueError(f'"gpus" must be from 1 to {_MOST_GPUS}, not {gpus}')


@contextlib.contextmanager
def _simulate(gpus: int, keep_going: bool) -> Iterator[None]:
    with (
        collecting(keep_going) as mismatches,
        mismatches.raised_afterwards() if mismatches else contextlib.nullcontext(),
        running(gpus, mismatches),
    ):
        yield


@contextlib.contextmanager
def collecting(keep_going: bool) -> Iterator[Mismatches | None]:
    if not keep_going:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="typeddev-") as folder:
        yield Mismatches(Path(folder), os.getpid())


@contextlib.contextmanager
def running(
    gpus: int, mismatches: Mismatches | None, trace: Path | None = None, *, is_inherited: bool = True
) -> Iterator[None]:
    """`trace` tells child processes where to record. The caller records this one."""
    machine = Machine(gpus, mismatches)
    with Patches() as patches:
        patches.enter_context(_standins)
        machines.append(machine)
        patches.callback(machines.remove, machine)
        generators.equip(machine, patches)
        patches.set(torch.cuda, "_cached_device_count", gpus)
        patches.callback(_drop_cuda_default, _global_default())
        if is_inherited:
            _tell_children(patches, gpus, mismatches, trace)
        with mode.intercepting():
            yield


def _global_default() -> torch.device | None:
    return getattr(getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None), "device", None)


def _drop_cuda_default(before: torch.device | None) -> None:
    """A simulated GPU cannot stay the default device once it is gone."""
    now = _global_default()
    if now != before and now is not None and now.type == "cuda":
        torch.set_default_device(before)


def _tell_children(patches: Patches, gpus: int, mismatches: Mismatches | None, trace: Path | None) -> None:
    settings = {
        "gpus": gpus,
        "mismatches": mismatches and [str(mismatches.folder), mismatches.owner],
        "trace": trace and str(trace.absolute()),
    }
    path = os.pathsep.join(filter(None, [os.path.dirname(startup.__file__), os.environ.get("PYTHONPATH")]))
    for name, value in ((_INHERITED, json.dumps(settings)), ("PYTHONPATH", path)):
        patches.callback(_restore_variable, name, os.environ.get(name))
        os.environ[name] = value


def _restore_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def trace_path(path: Path, is_child: bool = False) -> Path:
    """Processes of one job must not share a file."""
    # A rank's own workers inherit its number, so a child adds its process's.
    labels = [f"rank{os.environ['RANK']}"] if os.environ.get("RANK") else []
    labels += [f"pid{os.getpid()}"] if is_child else []
    return path.with_name(".".join([path.stem, *labels]) + path.suffix)


def join_parent() -> None:
    """If a simulating process started this one, simulate the same GPUs until it ends."""
    if _INHERITED not in os.environ:
        return
    settings = json.loads(os.environ[_INHERITED])
    mismatches = (
        Mismatches(Path(settings["mismatches"][0]), settings["mismatches"][1]) if settings["mismatches"] else None
    )
    trace = Path(settings["trace"]) if settings["trace"] else None
    stack = contextlib.ExitStack()
    stack.enter_context(running(settings["gpus"], mismatches, trace))
    if trace:
        stack.enter_context(record(trace_path(trace, is_child=True)))
    atexit.register(stack.close)
