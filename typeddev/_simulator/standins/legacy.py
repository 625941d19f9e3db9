"""Constructors that bypass modes: `torch.Tensor`, `torch.cuda.FloatTensor`, `torch.from_numpy` and their kin."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core import events, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, is_gpu
from typeddev._simulator.dispatch import mode
from typeddev._simulator.handlers import data, general, wording
from typeddev._simulator.standins.lookalike import lookalike

__tracebackhide__ = True

_CLASSES = getattr(torch, "_tensor_classes", ())
# By name, for every type that torch has: "torch.FloatTensor", "torch.cuda.sparse.LongTensor".
_REAL: dict[str, Any] = {f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES}


def _stamp(tensor: Tensor, device: str, action: str) -> Tensor:
    with torch._C.DisableTorchFunction():
        history = tags.born(action)
        tags.attach(tensor, device, history.birth, history)
        if machines and machines[-1].supervisor is not None:
            machines[-1].supervisor.made(tensor)
    return tensor


def _construct(name: str, *args: Any, **kwargs: Any) -> Any:
    if not machines:
        return _REAL[name](*args, **kwargs)
    if ".cuda." in name and machines[-1].kind != "cuda":
        raise TypeError(f"type {name} not available. Torch not compiled with CUDA enabled.")
    device = data.legacy_device(machines[-1].gpu() if ".cuda." in name else CPU, kwargs)
    with torch._C.DisableTorchFunction():
        if ".sparse." in name and len(args) > 1 and all(isinstance(part, Tensor) for part in args[:2]):
            device = _sparse_device(name, *args[:2])
        else:
            data.check_legacy(name, args, device)
        first = next((tags.tag_of(value).device for value in args if isinstance(value, Tensor)), CPU)
    result = _REAL[name.replace(".cuda", "")](*args, **{k: v for k, v in kwargs.items() if k != "device"})
    if is_gpu(device) and args and not isinstance(args[0], int | torch.Size | Tensor) and hasattr(args[0], "__len__"):
        with torch._C.DisableTorchFunction():
            result = result if torch.is_storage(args[0]) else result.clone()  # it may share an array's memory
        events.publish_transfer(name, events.Transfer(CPU, device, result.nbytes))
    return _stamp(result, first if is_gpu(first) and is_gpu(device) else device, name)


def _sparse_device(name: str, indices: Tensor, values: Tensor) -> str:
    """Give the device of a legacy sparse tensor.

    Given its parts, a sparse tensor is where they are, whatever its type says.
    """
    device, found = tags.tag_of(indices).device, tags.tag_of(values).device
    if found != device:
        report(wording.two_devices(device, found), name, [("indices", indices), ("values", values)])
    return found


def _is_instance(name: str, value: Any) -> bool:
    return isinstance(value, Tensor) and Tensor.type(value) == name


def _after_construction(tensor: Tensor, *args: Any, **kwargs: Any) -> None:
    if machines and mode.is_watching() and not tags.is_wrapper(tensor):
        _stamp(tensor, general.fallback_device(), "torch.Tensor")


def _make_wrapper(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    asked = kwargs.get("device")
    device = CPU if asked is None else machines[-1].resolve(asked)
    wrapper = original(*args, **({**kwargs, "device": CPU} if is_gpu(device) else kwargs))
    # "cpu" proves nothing, since it is what every tensor says inside a handler.
    return _stamp(wrapper, device, type(wrapper).__name__) if is_gpu(device) else wrapper


def _nested_tensor(original: Callable[..., Any], members: Any, **kwargs: Any) -> Any:
    asked = kwargs.get("device")
    if asked is None and members and isinstance(members[0], Tensor):
        asked = members[0].device
    device = general.fallback_device() if asked is None else machines[-1].resolve(asked)
    with torch._C.DisableTorchFunction():
        result = original(members, **{**kwargs, "device": CPU if is_gpu(device) else device})
    return _stamp(result, device, "torch.nested.nested_tensor")


def _from_host(action: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _stamp(original(*args, **kwargs), CPU, action)


def _set_default_type(original: Callable[..., Any], kind: Any) -> Any:
    name = f"{getattr(kind, '__module__', '')}.{getattr(kind, '__name__', '')}"
    if ".cuda." in name:
        machines[-1].resolve("cuda")  # fails if there is none
    result = original(_REAL.get(name.replace(".cuda", ""), kind))
    machines[-1].default_type_is_cuda = ".cuda." in name
    return result


@functools.cache
def _standin(name: str) -> type:
    return lookalike(_REAL[name], functools.partial(_construct, name), functools.partial(_is_instance, name))


def install(patches: Patches) -> None:
    for name, kind in _REAL.items():
        if name.replace(".cuda", "") in _REAL:
            patches.replace(kind.__module__, kind.__name__, _standin(name))
    patches.set(Tensor, "__init__", _after_construction)
    patches.wrap(Tensor, "_make_wrapper_subclass", _make_wrapper)
    patches.wrap("torch._C._nested", "nested_tensor", _nested_tensor)
    for name in ("from_numpy", "frombuffer"):
        patches.wrap(torch, name, functools.partial(_from_host, f"torch.{name}"))
    patches.wrap(torch._C, "_set_default_tensor_type", _set_default_type)
    patches.wrap(torch._C, "_get_default_device", lambda real: "cuda" if machines[-1].default_type_is_cuda else real())
