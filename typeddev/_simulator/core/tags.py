"""Every tensor is really on the CPU. A tag on its storage says where it pretends to be, and how it got there.

Views, `detach()` and `param.data = ...` share or replace storages just as they do on a GPU, so they need no code here.
Everything in this module expects the simulator's mode to be off, as it is inside a handler.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _functorch

from typeddev._simulator.core import sites
from typeddev._simulator.core.memory import Ledger, ledgers
from typeddev._simulator.core.sites import Site

CPU = "cpu"
GPUS = ("cuda", "mps:")  # how their names begin
KEY = "_typeddev_tag"
PLAIN = frozenset({Tensor, torch.nn.Parameter})  # no `__torch_function__` of their own
_storage_of, _tagged_device = torch._C.TensorBase.untyped_storage, operator.attrgetter(f"{KEY}.device")
_is_transformed = _functorch.is_functorch_wrapped_tensor


class History(NamedTuple):
    """What decided a tensor's device. Results inherit it from the operand whose device they take."""

    birth: Site | None = None
    birth_caller: Site | None = None
    move: Site | None = None
    move_caller: Site | None = None
    moved_from: str = ""
    origin: Any = None  # a supervisor's own account of the latest birth or move


UNSEEN = History()
GRADIENT: Site = ("the backward pass", None, 0)  # in the place of `made`, for a `.grad`


class Tag:
    __slots__ = ("device", "history", "made", "pinned")

    def __init__(self, device: str, made: Site | None, history: History) -> None:
        self.device, self.made, self.history, self.pinned = device, made, history, False


class GpuTag(Tag):
    """The mark that a storage is on a GPU. It dies with its storage, which is when a GPU would free the memory."""

    __slots__ = ("booked", "ledger")

    def __init__(self, device: str, made: Site | None, history: History, nbytes: int) -> None:
        self.device = device
        self.made = made
        self.history = history
        self.pinned = False
        self.ledger: Ledger = ledgers[device]
        self.booked = self.ledger.add(nbytes)

    def resized(self, nbytes: int) -> None:
        self.ledger.current -= self.booked
        self.booked = self.ledger.add(nbytes)

    def __del__(self) -> None:
        self.ledger.current -= self.booked


class _Context(threading.local):
    # Where a tensor with no tag is. In a backward pass, such tensors are gradients that C++ has just made.
    ambient = CPU
    # Where the operation in progress runs. Saved-tensor hooks see its results before the simulator does.
    running = CPU


context = _Context()


def born(action: str, depth: int = 1) -> History:
    site = sites.here(action, depth + 1)
    return History(site, sites.caller_of(site))


def moved(source: Tag, action: str) -> History:
    site = sites.here(action)
    return History(*source.history[:2], site, sites.caller_of(site), source.device)


def tag_of(tensor: Tensor) -> Tag:
    try:
        tag: Tag = tensor.untyped_storage()._typeddev_tag  # type: ignore[attr-defined]
    except (AttributeError, RuntimeError, ValueError):
        return attach(tensor, context.ambient, None, UNSEEN)
    return tag


def devices_of(tensors: Sequence[Any]) -> list[str]:
    """List the devices in an optimizer's long lists, without a Python call for each member. `None` is left out."""
    try:
        return [*map(_tagged_device, map(_storage_of, tensors))]
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return [tag_of(tensor).device for tensor in tensors if tensor is not None]


def inherit(result: Tensor, source: Tag, made: Site | None) -> None:
    """Put a result where `source` is. This is `attach`, with a short way for a plain tensor, since most are."""
    try:
        is_plain = type(result) is Tensor and not result.is_sparse and not _is_transformed(result)
        storage = result.untyped_storage() if is_plain else None
    except (RuntimeError, ValueError):
        storage = None
    if storage is None or type(source) is not GpuTag or not result.is_cpu:
        attach(result, source.device, made, source.history)
    elif KEY not in (names := storage.__dict__):
        names[KEY] = GpuTag(source.device, made, source.history, storage.nbytes())


def is_tagged(tensor: Tensor) -> bool:
    """Tell quickly whether a tensor has a tag. It may say no of anything but a plain, dense tensor."""
    try:
        return type(tensor) is Tensor and not tensor.is_sparse and KEY in tensor.untyped_storage().__dict__
    except (RuntimeError, ValueError):
        return False


def attach(tensor: Tensor, device: str, made: Site | None, history: History) -> Tag:
    """Tag a tensor, unless its storage has a tag already: then it is an alias, and stays where it is."""
    if type(tensor) is not Tensor and is_wrapper(tensor):
        return _attach_wrapper(tensor, device, made, history)
    holder = _holder(tensor)
    names = holder.__dict__
    tag: Tag | None = names.get(KEY)
    if tag is None:
        if not tensor.is_cpu:
            tag = Tag(str(tensor.device), made, history)
        elif device == CPU:
            tag = Tag(CPU, made, history)
        else:
            tag = GpuTag(device, made, history, 0 if holder is tensor else holder.nbytes())
        names[KEY] = tag
    return tag


def retag(tensor: Tensor, device: str, history: History) -> None:
    """Put a tensor and all its aliases on a GPU, as if they had been made there."""
    made, holder = tag_of(tensor).made, _holder(tensor)
    holder.__dict__[KEY] = GpuTag(device, made, history, 0 if holder is tensor else holder.nbytes())


def _attach_wrapper(wrapper: Tensor, device: str, made: Site | None, history: History) -> Tag:
    """Tag a subclass that wraps other tensors.

    It is where its first inner tensor is. Those that its `__torch_dispatch__` made had no mode to tag them.
    """
    inner, names = _flattened(wrapper), _holder(wrapper).__dict__
    if KEY not in names:
        if inner:
            device = attach(inner[0], device, made, history).device
        names[KEY] = Tag(device if wrapper.is_cpu else str(wrapper.device), made, history)
    tag: Tag = names[KEY]
    attach_all([*inner, *vars(wrapper).values()], tag.device, made, tag.history)
    return tag


def is_wrapper(tensor: Tensor) -> bool:
    """Tell whether it is of a subclass that has `__torch_dispatch__`, and so keeps its values in other tensors."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _flattened(wrapper: Any) -> list[Tensor]:
    try:
        members = [getattr(wrapper, name) for name in wrapper.__tensor_flatten__()[0]]
    except AttributeError:  # it has no such method, or is still being built
        return []
    return [member for member in members if isinstance(member, Tensor)]


def attach_all(result: Any, device: str, made: Site | None, history: History) -> None:
    if isinstance(result, Tensor):
        attach(result, device, made, history)
    elif isinstance(result, (list, tuple)):
        for member in result:
            attach_all(member, device, made, history)


def _holder(tensor: Tensor) -> Any:
    """Return the object that carries the tag: the storage of the values, or failing that the tensor itself."""
    if _is_transformed(tensor):
        return _holder(_functorch.get_unwrapped(tensor))
    if tensor.is_sparse:  # asked first, since torch takes many microseconds to raise an error
        return _holder(tensor._values())
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        if tensor.layout in (torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc):
            return _holder(tensor.detach().values())
        return tensor


def device_of(tensor: Tensor) -> str:
    """Return a tensor's simulated device, for code that runs outside a handler."""
    with torch._C.DisableTorchFunction():
        return tag_of(tensor).device


def is_known_on_gpu(tensor: Tensor) -> bool:
    """Tell whether a tensor's tag puts it on a GPU.

    Unlike `tag_of`, it makes no guess about a tensor that has no tag.
    """
    tag = _holder(tensor).__dict__.get(KEY)
    return tag is not None and is_gpu(tag.device)


def is_gpu(device: str) -> bool:
    return device.startswith(GPUS)
