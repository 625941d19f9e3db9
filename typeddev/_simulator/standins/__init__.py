"""Replacements for the parts of torch that no mode can intercept. All of them go when the last simulation ends."""

from __future__ import annotations

import contextlib
import importlib
import sys

import torch

from typeddev._simulator.core.machine import Machine
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins import accelerator, cuda, dynamo, features, generators, mps, streams


def install(patches: Patches) -> None:
    """Install the stand-ins that every backend needs."""
    dynamo.load()
    if dynamo.NAME in sys.modules:  # it loads the counter later, which would then warn that a CUDA build lacks Triton
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("torch.utils.flop_counter")
    for part in (accelerator, streams, generators):
        part.install(patches)
    for feature in features.OF_EVERY_BACKEND:
        feature.install(patches)


def install_backend(patches: Patches, kind: str) -> None:
    """Install the stand-ins for the machine's one kind of accelerator."""
    patches.forget(torch, "get_device_module")
    if kind == "cuda":
        vars(torch.version).setdefault("cuda", None)
        cuda.install(patches)
        for feature in features.OF_CUDA:
            feature.install(patches)
        mps.hide(patches)
    else:
        mps.install(patches)
        cuda.hide(patches)


def equip(machine: Machine) -> None:
    devices = (torch.device(machine.kind, index) for index in range(machine.gpus))
    machine.generators = tuple(map(generators.default_generator, devices))


def show(machine: Machine) -> None:
    """Set the variables in which torch remembers its devices. `install_backend` has seen to putting them back."""
    if machine.kind == "cuda":
        vars(torch.cuda).update(default_generators=machine.generators, _cached_device_count=machine.gpus)
    else:
        vars(torch.mps).update(_default_mps_generator=machine.generators[0])
