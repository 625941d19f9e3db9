"""Compiled code runs out of the mode's sight. It is run eagerly where it can be, and otherwise flagged or refused."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves

from typeddev._simulator.core import limits, sites, tags
from typeddev._simulator.core.limits import refusing, refusing_class
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.dispatch import mode

__tracebackhide__ = True

_parameters: Any = torch._C.ParameterDict


def _may_script(_: object) -> bool:
    """Only torch itself may: forward-mode autograd scripts some formulas on first use, and needs their graphs."""
    module = sys.modules.get("torch._decomp.decompositions_for_jvp")
    return getattr(getattr(module, "__spec__", None), "_initializing", False)


def _run_torchscript(original: Callable[..., Any], script: Any, *args: Any, **kwargs: Any) -> Any:
    """For what was scripted before the simulation began, or loaded from a file."""
    source = getattr(script, "_torchdynamo_inline", None)
    if inspect.isfunction(source):
        return source(*args, **kwargs)
    owner = getattr(script, "owner", None)
    weights = [value for _, value in _parameters(owner).items()] if owner is not None else []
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
    if map_location is not None and tags.is_gpu(machines[-1].resolve(map_location)):
        return original(file, "cpu", *args, **kwargs).to(map_location)
    return original(file, map_location, *args, **kwargs)


def _is_compiled(value: Any) -> bool:
    return isinstance(value, torch.jit.ScriptModule | torch.jit.ScriptFunction)


def _refuse_saving(*args: Any, **kwargs: Any) -> None:
    limits.refuse("Saving TorchScript", "Scripting and tracing return the eager code while a GPU is simulated")


def _save_torchscript(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    return original(module, *args, **kwargs) if _is_compiled(module) else _refuse_saving()


def _script(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Like a real scripted module, the result shares the original's tensors and has a `save`."""
    result = original(*args, **kwargs)
    if isinstance(result, torch.nn.Module) and not hasattr(result, "save"):
        source, result = result, object.__new__(type(result))
        vars(result).update(vars(source), save=_refuse_saving)
    return result


def _freeze(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    return original(module, *args, **kwargs) if _is_compiled(module) else module


def _fake_tensor(
    original: Callable[..., Any], cls: type, fake_mode: Any, elem: Any, device: Any, *args: Any, **kwargs: Any
) -> Any:
    """On a CPU build, autograd aborts the process when it meets a fake tensor that claims to be on a GPU."""
    if torch.device(device).type == machines[-1].kind:
        if mode.is_watching():
            limits.refuse(
                'Tracing GPU tensors with fake ones, as "torch.export" does,',
                "Move the model and its inputs to the CPU first, or test this on a real GPU",
            )
        device = torch.device(tags.CPU)  # inside one operation, as when a DTensor works out its result's shape
    return original(cls, fake_mode, elem, device, *args, **kwargs)


def install(patches: Patches) -> None:
    # Making the stance already sets it, and leaving it restores the one before.
    patches.enter_context(torch.compiler.set_stance("force_eager"))
    patches.set(type(torch.jit._state._enabled), "__bool__", _may_script)
    # `torch.compiler.reset` imports these from a build that says it has CUDA.
    for name in ("_cuda_CUDAAllocator_AllocatorState", "_set_cached_tensors_enabled"):
        if not hasattr(torch._C, name):
            patches.set(torch._C, name, refusing_class(name, "A CUDA graph"))
    patches.wrap(torch._C.ScriptFunction, "__call__", _run_torchscript)
    patches.wrap(torch._C.ScriptMethod, "__call__", _run_torchscript)
    for name in ("script", "trace", "trace_module"):
        patches.wrap(torch.jit, name, _script)
    for name in ("freeze", "optimize_for_inference"):
        patches.wrap(torch.jit, name, _freeze)
    patches.wrap(FakeTensor, "__new__", _fake_tensor)
    patches.wrap(torch.jit, "load", _load_torchscript)
    patches.wrap(torch.jit, "save", _save_torchscript)

    for module in (torch.cuda, torch.cuda.graphs):
        for name in ("graph", "graph_pool_handle", "make_graphed_callables"):
            patches.set(module, name, refusing("A CUDA graph"))
        patches.set(module, "CUDAGraph", refusing_class("CUDAGraph", "A CUDA graph"))
    patches.wrap(torch.accelerator, "Graph", refusing("A CUDA graph"))
    patches.wrap(torch.cuda, "_compile_kernel", refusing("A CUDA kernel"))
    patches.set(torch._C, "_cuda_jiterator_compile_and_launch_kernel", refusing("A CUDA kernel"))

    def refuse_triton(module: ModuleType) -> None:
        patches.set(module.KernelInterface, "__getitem__", refusing("A Triton kernel"))

    patches.after_import("triton.runtime.jit", refuse_triton)
