"""Compiled code runs out of the mode's sight. It is run eagerly where it can be, and otherwise flagged or refused."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from typeddev._simulator import limits, sites, tags
from typeddev._simulator.op import tensors_in
from typeddev._simulator.patching import Patches

__tracebackhide__ = True

_SKIP_IT = "Take the program's plain PyTorch path, or test this on a real GPU"


def _refusing(what: str) -> Callable[..., None]:
    return lambda *args, **kwargs: limits.refuse(what, _SKIP_IT)


def _run_torchscript(original: Callable[..., Any], script: Any, *args: Any, **kwargs: Any) -> Any:
    """For what was scripted before the simulation began, or loaded from a file."""
    source = getattr(script, "_torchdynamo_inline", None)
    if inspect.isfunction(source):
        return source(*args, **kwargs)
    owner = getattr(script, "owner", None)
    weights = [value for _, value in torch._C.ParameterDict(owner).items()] if owner is not None else []
    with torch._C.DisableTorchFunction():
        operands = [tags.tag_of(tensor) for tensor in tensors_in([*tree_leaves((args, kwargs)), *weights])]
        result = original(script, *args, **kwargs)
        lead = next((tag for tag in operands if tags.is_gpu(tag.device)), None)
        if lead is not None:
            tags.attach_all(tree_leaves(result), lead.device, sites.here("TorchScript"), lead.history)
    if lead is not None:
        limits.warn_unchecked(f'The TorchScript function "{script.name}"')
    return result


def _load_torchscript(
    original: Callable[..., Any], file: Any, map_location: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if map_location is not None and torch.device(map_location).type == "cuda":
        return original(file, "cpu", *args, **kwargs).to(map_location)
    return original(file, map_location, *args, **kwargs)


def _save_torchscript(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(module, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        limits.refuse("Saving TorchScript", "Scripting and tracing return the eager code while a GPU is simulated")
    return original(module, *args, **kwargs)


def _build_extension(original: Callable[..., Any], name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
    if any(str(source).endswith((".cu", ".cuh")) for source in ([sources] if isinstance(sources, str) else sources)):
        limits.refuse(f'The CUDA extension "{name}"', _SKIP_IT)
    return original(name, sources, *args, **kwargs)


def install(patches: Patches) -> None:
    # Making the stance already sets it, and leaving it restores the one before.
    patches.enter_context(torch.compiler.set_stance("force_eager"))
    patches.set(torch.jit._state._enabled, "enabled", False)
    patches.wrap(torch._C.ScriptFunction, "__call__", _run_torchscript)
    patches.wrap(torch._C.ScriptMethod, "__call__", _run_torchscript)
    patches.wrap(torch.jit, "load", _load_torchscript)
    patches.wrap(torch.jit, "save", _save_torchscript)

    for module in (torch.cuda, torch.cuda.graphs):
        for name in ("graph", "graph_pool_handle", "make_graphed_callables"):
            patches.set(module, name, _refusing("A CUDA graph"))
        patches.set(module, "CUDAGraph", type("CUDAGraph", (), {"__init__": _refusing("A CUDA graph")}))
    patches.wrap(torch.accelerator, "Graph", _refusing("A CUDA graph"))
    patches.wrap(torch.cuda, "_compile_kernel", _refusing("A CUDA kernel"))
    patches.set(torch._C, "_cuda_jiterator_compile_and_launch_kernel", _refusing("A CUDA kernel"))

    def refuse_triton(module: ModuleType) -> None:
        patches.set(module.KernelInterface, "__getitem__", _refusing("A Triton kernel"))

    patches.after_import("triton.runtime.jit", refuse_triton)
    patches.after_import(
        "torch.utils.cpp_extension", lambda module: patches.wrap(module, "_jit_compile", _build_extension)
    )
