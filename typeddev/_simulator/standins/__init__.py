"""Replacements for the parts of torch that no mode can intercept. All of them go when the last simulation ends."""

from __future__ import annotations

import importlib

import torch

from typeddev._simulator.core.machine import Machine
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins import (
    accelerator,
    attention,
    autograd,
    compilers,
    cuda,
    distributed,
    dlpack,
    extensions,
    generators,
    legacy,
    mps,
    optimizers,
    parallel,
    storage,
    streams,
)


def install(patches: Patches) -> None:
    """What every backend needs."""
    # Dynamo keeps references to much of torch as it loads, and any optimizer loads it. It must get the real ones.
    importlib.import_module("torch._dynamo")
    importlib.import_module("torch.utils.flop_counter")  # it would warn that a CUDA build lacks Triton
    parts = accelerator, streams, generators, storage, dlpack, legacy, autograd, optimizers, parallel, compilers
    for part in (*parts, extensions):
        part.install(patches)


def install_backend(patches: Patches, kind: str) -> None:
    """A simulated machine has one kind of accelerator."""
    patches.forget(torch, "get_device_module")
    if kind == "cuda":
        cuda.install(patches)
        attention.install(patches)
        distributed.install(patches)
        mps.hide(patches)
    else:
        mps.install(patches)
        cuda.hide(patches)


def equip(machine: Machine) -> None:
    devices = (torch.device(machine.kind, index) for index in range(machine.gpus))
    machine.generators = tuple(map(generators.DefaultGenerator, devices))


def show(machine: Machine) -> None:
    """Set the variables in which torch remembers its devices. `install_backend` has seen to putting them back."""
    if machine.kind == "cuda":
        vars(torch.cuda).update(default_generators=machine.generators, _cached_device_count=machine.gpus)
    else:
        vars(torch.mps).update(_default_mps_generator=machine.generators[0])
