"""Storages on a GPU. Saving, loading and `copy.deepcopy` are built on them, and need nothing more."""

from __future__ import annotations

import functools
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from typeddev._simulator.core import events, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, KEY, GpuTag, Tag, is_gpu
from typeddev._simulator.dispatch import mode
from typeddev._simulator.handlers.attributes import as_device

__tracebackhide__ = True

_Base: Any = torch._C.StorageBase


def _pretended(storage: Any) -> str:
    tag = getattr(storage, "_untyped_storage", storage).__dict__.get(KEY)
    return CPU if tag is None else str(tag.device)


def _device(storage: UntypedStorage) -> Any:
    device = _pretended(storage)
    return as_device(device) if is_gpu(device) and mode.is_watching() else _Base.device.__get__(storage)


def _tagged(storage: UntypedStorage, device: str) -> UntypedStorage:
    if KEY not in storage.__dict__ and _Base.device.__get__(storage).type == CPU:
        history = tags.born("torch.UntypedStorage")
        about = device, history.birth, history
        storage.__dict__[KEY] = GpuTag(*about, storage.nbytes()) if is_gpu(device) else Tag(*about)
    return storage


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    if machines and kwargs.get("device") is not None and is_gpu(device := machines[-1].resolve(kwargs["device"])):
        return _tagged(_Base.__new__(cls, *args, **{**kwargs, "device": CPU}), device)
    return _Base.__new__(cls, *args, **kwargs)


def _getitem(original: Callable[..., Any], storage: UntypedStorage, index: Any) -> Any:
    part = original(storage, index)
    return _tagged(part, _pretended(storage)) if isinstance(part, UntypedStorage) else part


def _copy(original: Callable[..., Any], storage: UntypedStorage, source: Any, non_blocking: bool = False) -> Any:
    result = original(storage, source, non_blocking)
    transfer = events.Transfer(_pretended(source), _pretended(storage), storage.nbytes())
    if transfer.source != transfer.target:
        events.publish_transfer("Storage.copy_", transfer, blocking=not non_blocking)
    return result


def _is_shared(original: Callable[..., Any], storage: UntypedStorage) -> Any:
    return (is_gpu(_pretended(storage)) and mode.is_watching()) or original(storage)


def _resize(original: Callable[..., Any], storage: UntypedStorage, size: int) -> Any:
    result = original(storage, size)
    if isinstance(tag := storage.__dict__.get(KEY), GpuTag):
        tag.resized(size)
    return result


def _set(original: Callable[..., Any], tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if not mode.is_watching():
        return original(tensor, *args, **kwargs)
    source = args[0] if args else kwargs.get("source")
    with torch._C.DisableTorchFunction():
        own = tags.tag_of(tensor)
        if source is not None:
            found = tags.tag_of(source).device if isinstance(source, Tensor) else _pretended(source)
            if found != own.device and (is_gpu(found) or is_gpu(own.device)):
                headline = (
                    f'Attempted to set the storage of a tensor on device "{own.device}" to a storage on different '
                    f'device "{found}".  This is no longer allowed; the devices must match.'
                )
                report(headline, "Tensor.set_", [("self", tensor)])
        result = original(tensor, *args, **kwargs)
        tags.attach(result, own.device, own.made, own.history)
    return result


def _share(original: Callable[..., Any], tensor: Tensor) -> Any:
    """Share a GPU tensor between processes. Shared memory does for CUDA's IPC."""
    device = tags.device_of(tensor) if mode.is_watching() else CPU
    if not is_gpu(device) or tensor.layout is not torch.strided:
        return original(tensor)
    if tensor.requires_grad and not tensor.is_leaf:
        return original(tensor)  # refuses
    if device.startswith("mps"):
        report("_share_filename_: only available on CPU", "Sharing with another process", [("tensor", tensor)])
    with torch._C.DisableTorchFunction():
        return _rebuild, (bytes(ForkingPickler.dumps(tensor)), device)


def _rebuild(pickled: bytes, device: str) -> Tensor:
    with torch._C.DisableTorchFunction():
        tensor: Tensor = ForkingPickler.loads(pickled)
        tags.attach(tensor, device, None, tags.UNSEEN)
    return tensor


def install(patches: Patches) -> None:
    patches.set(UntypedStorage, "device", property(_device))
    patches.set(UntypedStorage, "__new__", staticmethod(_new))
    patches.wrap(UntypedStorage, "__getitem__", _getitem)
    patches.wrap(UntypedStorage, "copy_", _copy)
    patches.wrap(UntypedStorage, "resize_", _resize)
    patches.wrap(UntypedStorage, "is_shared", _is_shared)
    patches.wrap(Tensor, "set_", _set)
    reducers = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    for kind in (Tensor, torch.nn.Parameter):
        patches.callback(reducers.__setitem__, kind, reducers[kind])
        reducers[kind] = functools.partial(_share, reducers[kind])
