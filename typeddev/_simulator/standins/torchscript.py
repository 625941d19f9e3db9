"""TorchScript runs out of the mode's sight. Scripting returns the eager code, and what was compiled is flagged."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from typeddev._simulator.core import limits, sites, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches

__tracebackhide__ = True

_parameters: Any = torch._C.ParameterDict


def _may_script(_: object) -> bool:
    """Tell whether a function may really be scripted.

    Only torch itself may: forward-mode autograd scripts some formulas on first use, and needs their graphs.
    """
    module = sys.modules.get("torch._decomp.decompositions_for_jvp")
    return getattr(getattr(module, "__spec__", None), "_initializing", False)


def _run_torchscript(original: Callable[..., Any], script: Any, *args: Any, **kwargs: Any) -> Any:
    """Run what was scripted before the simulation began, or loaded from a file."""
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
    """Stand in for `torch.jit.script`.

    Like a real scripted module, the result shares the original's tensors and has a `save`.
    """
    result = original(*args, **kwargs)
    if isinstance(result, torch.nn.Module) and not hasattr(result, "save"):
        source, result = result, object.__new__(type(result))
        vars(result).update(vars(source), save=_refuse_saving)
    return result


def _script_later(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Have a function that is scripted in a simulation compiled once that has ended.

    It may outlive the simulation, as a library's do, and not all TorchScript is valid Python.
    """
    result = original(*args, **kwargs)
    if not inspect.isfunction(result):
        return result
    compiled = functools.cache(lambda: torch.jit.script(result))

    @functools.wraps(result)
    def scripted(*args: Any, **kwargs: Any) -> Any:
        return (result if machines else compiled())(*args, **kwargs)

    vars(scripted)["__prepare_scriptable__"] = lambda: result  # which is what its scripted callers compile
    return scripted


def _freeze(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    return original(module, *args, **kwargs) if _is_compiled(module) else module


def install(patches: Patches) -> None:
    patches.set(type(torch.jit._state._enabled), "__bool__", _may_script)
    patches.wrap("torch._C.ScriptFunction", "__call__", _run_torchscript)
    patches.wrap("torch._C.ScriptMethod", "__call__", _run_torchscript)
    for name in ("script", "trace", "trace_module"):
        patches.wrap(torch.jit, name, _script)
    patches.wrap(torch.jit, "script", _script_later)
    for name in ("freeze", "optimize_for_inference"):
        patches.wrap(torch.jit, name, _freeze)
    patches.wrap(torch.jit, "load", _load_torchscript)
    patches.wrap(torch.jit, "save", _save_torchscript)
