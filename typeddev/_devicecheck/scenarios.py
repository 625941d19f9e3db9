"""What GPU users do with a model. Each scenario is one function."""

from __future__ import annotations

import copy
import functools
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from typeddev._codes import HARD_CODED
from typeddev._devicecheck.bench import Bench, Target
from typeddev._devicecheck.subject import module_of, split
from typeddev._runtime.tracing.baked import baked_devices
from typeddev._simulator.core.tags import CPU
from typeddev._simulator.gpu_user import source
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.source import Spot
from typeddev._simulator.watching.guarding import guard

__tracebackhide__ = True


def _moved(bench: Bench, gpus: int = 1) -> None:
    with bench.machine(gpus) as gpu:
        bench.call(bench.move(bench.build(), gpu), gpu)


def _used_before_move(bench: Bench) -> None:
    with bench.machine() as gpu:
        target = bench.build()
        bench.call(target, CPU)
        bench.call(bench.move(target, gpu), gpu)


def _moved_back(bench: Bench) -> None:
    with bench.machine() as gpu:
        target = bench.build()
        bench.call(bench.move(target, gpu), gpu)
        bench.call(bench.move(target, CPU), CPU)


def _copied(bench: Bench) -> None:
    with bench.machine() as gpu:
        bench.call(bench.move(copy.deepcopy(bench.build()), gpu), gpu)


def _saved(bench: Bench) -> None:
    with bench.machine() as gpu:
        from_gpu = _save(bench.move(bench.build(), gpu))
    on_cpu = _load(bench.build(), from_gpu, CPU)
    from_cpu = _save(on_cpu)
    bench.call(on_cpu, CPU)
    with bench.machine() as gpu:
        target = _load(bench.move(bench.build(), gpu), from_cpu, None)
        bench.note_state(target)
        bench.call(target, gpu)


def _save(target: Target) -> bytes:
    module, file = module_of(target), io.BytesIO()
    assert module is not None
    torch.save(module.state_dict(), file)
    return file.getvalue()


def _load(target: Target, saved: bytes, map_location: str | None) -> Target:
    module = module_of(target)
    assert module is not None
    module.load_state_dict(torch.load(io.BytesIO(saved), map_location=map_location, weights_only=False))
    return target


class _Calling(nn.Module):
    """Holds a function or a method, since `torch.export` takes only modules."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.module, self.target = module_of(target), target

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)


def _exported(bench: Bench) -> None:
    target = bench.build()
    args, kwargs = split(bench.subject.arguments_on(CPU, bench.way._replace(tracks_inputs=False)))
    module = target if isinstance(target, nn.Module) else _Calling(target)
    for baked in baked_devices(torch.export.export(module, args, kwargs, strict=False)):
        place = source.definition(bench.subject.function)
        if baked.file and baked.line:
            place = Spot(baked.file, baked.line, 0, baked.line, 0, "")
        what = "a constant tensor" if baked.operation == "constant" else f'"{baked.operation}"'
        message = f'The exported graph fixes {what} to "{baked.device}"'
        bench.witness.cases.append(
            Case(f"{place.path}:{place.line}", HARD_CODED.name, message, place, "", None, baked.fix, "")
        )


def _no_sync(bench: Bench) -> None:
    with bench.machine() as gpu:
        bench.call(bench.move(bench.build(), gpu), gpu, functools.partial(guard, syncs="warn"))


class Scenario(NamedTuple):
    run: Callable[[Bench], None]
    needs_module: bool = False  # it does nothing new with a function
    in_both_modes: bool = True  # training and evaluation
    is_default: bool = True


SECOND_GPU = "second-gpu"
SCENARIOS = {
    "moved": Scenario(_moved),
    SECOND_GPU: Scenario(functools.partial(_moved, gpus=2)),
    "used-before-move": Scenario(_used_before_move),
    "moved-back": Scenario(_moved_back),
    "copied": Scenario(_copied, needs_module=True, in_both_modes=False),
    "saved": Scenario(_saved, needs_module=True, in_both_modes=False),
    "exported": Scenario(_exported, in_both_modes=False, is_default=False),
    "no-sync": Scenario(_no_sync, in_both_modes=False, is_default=False),
}
