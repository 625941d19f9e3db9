"""The stand-ins that a simulation can do without. One that does not fit this torch takes only itself away."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import NoReturn

import torch

from typeddev._simulator.core import limits, versions
from typeddev._simulator.core.patching import Patches

__tracebackhide__ = True


@dataclass(frozen=True)
class Feature:
    """A module of this package, with the functions through which a program would reach what it stands in for."""

    module: str
    entrances: tuple[str, ...] = ()

    def install(self, patches: Patches) -> None:
        """Install the whole module. Failing that, install none of it, and have each entrance say why."""
        own = patches.enter_context(Patches())
        try:
            importlib.import_module(f"{__package__}.{self.module}").install(own)
        except versions.MISFITS as error:
            own.close()
            for entrance in self.entrances:
                _bar(patches, entrance, versions.lack(error))


def _bar(patches: Patches, entrance: str, lack: str) -> None:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        limits.refuse(f'With torch {torch.__version__} ({lack}), "{entrance}"', versions.ADVICE)

    owner, _, name = entrance.rpartition(".")
    patches.replace(owner, name, refuse)


def _within(owner: str, names: str) -> tuple[str, ...]:
    return tuple(f"{owner}.{name}" for name in names.split())


OF_EVERY_BACKEND = (
    Feature("storage", _within("torch", "save load Tensor.__deepcopy__")),
    Feature("dlpack", _within("torch", "to_dlpack from_dlpack")),
    Feature("legacy", _within("torch", "from_numpy frombuffer nested.nested_tensor")),
    Feature("autograd", ("torch.autograd.Function.apply", "torch.autograd.graph.saved_tensors_hooks.__enter__")),
    Feature("optimizers"),  # the operations of a step are checked all the same
    Feature("parallel", ("torch.nn.DataParallel.forward",)),
    Feature("compilers", ("torch.compile", "torch.export.export")),
    Feature("torchscript", _within("torch.jit", "script trace trace_module load")),
    Feature("device_code", ("torch.cuda.CUDAGraph.capture_begin",)),
    Feature("extensions", _within("torch.utils.cpp_extension", "load load_inline")),
)
OF_CUDA = (
    Feature("attention", _within("torch.backends.cuda", "can_use_flash_attention can_use_efficient_attention")),
    Feature("distributed", ("torch.distributed.init_process_group",)),
)
