"""Replacements for the parts of torch that no mode can intercept. All of them go when the last simulation ends."""

from __future__ import annotations

import importlib

from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins import (
    autograd,
    compilers,
    cuda,
    distributed,
    extensions,
    generators,
    legacy,
    parallel,
    storage,
    streams,
)


def install(patches: Patches) -> None:
    # Dynamo keeps references to much of torch as it loads, and any optimizer loads it. It must get the real ones.
    importlib.import_module("torch._dynamo")
    importlib.import_module("torch.utils.flop_counter")  # it would warn that a CUDA build lacks Triton
    for part in (cuda, streams, generators, storage, legacy, autograd, parallel, distributed, compilers, extensions):
        part.install(patches)
