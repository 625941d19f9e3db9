"""CUDA graphs and a program's own kernels need a real GPU, and so are refused."""

from __future__ import annotations

import torch

from typeddev._simulator.core.limits import refusing, refusing_class
from typeddev._simulator.core.patching import Patches


def install(patches: Patches) -> None:
    for module in ("torch.cuda", "torch.cuda.graphs"):
        for name in ("graph", "graph_pool_handle", "make_graphed_callables"):
            patches.replace(module, name, refusing("A CUDA graph"))
        patches.replace(module, "CUDAGraph", refusing_class("CUDAGraph", "A CUDA graph"))
    patches.replace("torch.accelerator", "Graph", refusing("A CUDA graph"))
    patches.replace(torch.cuda, "_compile_kernel", refusing("A CUDA kernel"))
    patches.set(torch._C, "_cuda_jiterator_compile_and_launch_kernel", refusing("A CUDA kernel"))
    patches.after_import(
        "triton.runtime.jit",
        lambda module: patches.set(module.KernelInterface, "__getitem__", refusing("A Triton kernel")),
    )
