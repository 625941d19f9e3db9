"""What NCCL refuses, and the functional collectives. gloo carries what is left: see `standins/collectives.py`."""

from __future__ import annotations

import os
import socket
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import CPU, tag_of
from typeddev._simulator.handlers import general

__tracebackhide__ = True

_LACKED = {torch.int16: "Short", torch.uint16: "UInt16", torch.uint32: "UInt32", torch.uint64: "UInt64"}
_BITWISE = ("BAND", "BOR", "BXOR")
# Whatever tells one rank's "cuda:0" from another's.
_NUMBERING = ("GROUP_RANK", "NODE_RANK", "CUDA_VISIBLE_DEVICES")

bound_devices: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # each group's `device_id`
_connected: weakref.WeakSet[Any] = weakref.WeakSet()


def _config(group: Any) -> str:
    return str(dist.distributed_c10d._world.pg_backend_config.get(group, ""))


def has_nccl(group: Any) -> bool:
    return "nccl" in _config(group)


def is_gpu_only(group: Any) -> bool:
    return has_nccl(group) and "cpu:" not in _config(group)


def takes(group: Any, tensors: Sequence[Tensor]) -> bool:
    """Tell whether NCCL gets the call. A group may have gloo beside it, for tensors on the CPU."""
    return has_nccl(group) and (is_gpu_only(group) or any(tag_of(tensor).device != CPU for tensor in tensors))


def refuse(headline: str, action: str, tensors: Sequence[Tensor], error: type[Exception] = ValueError) -> None:
    report(headline, action, [("tensor", tensor) for tensor in tensors], error)


def check_devices(group: Any, tensors: Sequence[Tensor], action: str, is_collective: bool = True) -> None:
    devices = list(dict.fromkeys(tag_of(tensor).device for tensor in tensors))
    if devices == [CPU]:
        refuse("No backend type associated with device type cpu", action, tensors, RuntimeError)
    elif CPU in devices:
        refuse("Tensors must be CUDA and dense", action, tensors)
    elif (bound := bound_devices.get(group)) and (strays := [device for device in devices if device != bound]):
        headline = f"Tensor found on device {strays[0]} but backend constrained to {bound}"
        refuse(headline, action, tensors, dist.DistBackendError)
    elif devices and is_collective and group not in _connected:
        _connected.add(group)
        _claim(group, devices[0], tensors, action)


def _claim(group: Any, device: str, tensors: Sequence[Tensor], action: str) -> None:
    """Claim a GPU for this rank.

    No two ranks may connect from one GPU, as they do when a program forgets `torch.cuda.set_device`.
    """
    store, mine = dist.distributed_c10d._world.pg_map[group][1], group.rank()
    key = f"typeddev/{socket.gethostname()}/{[os.environ.get(name) for name in _NUMBERING]}/{device}"
    if (first := int(store.compare_set(key, "", str(mine)))) != mine:
        headline = f"Duplicate GPU detected : rank {mine} and rank {first} both on CUDA device {device}"
        refuse(headline, action, tensors, dist.DistBackendError)


def check_dtypes(tensors: Sequence[Tensor], reduction: str | None, action: str) -> None:
    """Refuse the dtypes that NCCL refuses. `reduction` is the name of a `ReduceOp`."""
    if reduction in _BITWISE:
        refuse(f"Cannot use ReduceOp.{reduction} with NCCL", action, tensors)
    for tensor in tensors:
        if name := _LACKED.get(tensor.dtype):
            refuse(
                f"Input tensor data type is not supported for NCCL process group: {name}", action, [tensor], TypeError
            )
        elif reduction == "AVG" and tensor.dtype is torch.bool:
            refuse("Cannot use ReduceOp.AVG with boolean inputs", action, [tensor], TypeError)
        elif reduction == "PREMUL_SUM" and not tensor.is_floating_point():
            refuse("PreMulSum Data type must be half, float, bfloat16 or double", action, [tensor], TypeError)


def is_float8(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.itemsize == 1


def divide(total: Tensor, count: int) -> None:
    total.div_(count, rounding_mode=None if total.is_floating_point() or total.is_complex() else "trunc")


def run_functional(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Run one of `torch.ops._c10d_functional`, which reach their group through C++ alone."""
    group, tensors = _group_among(args, kwargs), list(tensors_in(args))
    if group is None or not takes(group, tensors):
        return general.run_registered(op, args, kwargs)
    reduction = args[1].upper() if "reduce" in op.base and isinstance(args[1], str) else None
    check_devices(group, tensors, op.name, is_collective=op.base not in ("isend", "irecv", "batch_p2p_ops"))
    check_dtypes(tensors, reduction, op.name)
    if reduction == "AVG":
        op = replace(op, func=_averaging(op.func, group.size()))
    elif reduction is None and len({tensor.dtype for tensor in tensors}) == 1 and is_float8(tensors[0]):
        op = replace(op, func=_as_bytes(op.func, tensors[0].dtype))
    return general.run_registered(op, args, kwargs)


def _group_among(args: Args, kwargs: Kwargs) -> Any:
    world = dist.distributed_c10d._world
    for value in (*args, *kwargs.values()):
        if isinstance(value, dist.ProcessGroup):
            return value
        if isinstance(value, str) and (named := [group for group, name in world.pg_names.items() if name == value]):
            return named[0]
    return None


def _averaging(collective: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Make a collective average, as older versions of gloo can only sum."""

    def run(inputs: Any, _: str, *args: Any, **kwargs: Any) -> Any:
        result = collective(inputs, "sum", *args, **kwargs)
        for total in tensors_in(result):
            torch.ops._c10d_functional.wait_tensor(total)
            divide(total, count)
        return result

    return run


def _as_bytes(collective: Callable[..., Any], dtype: torch.dtype) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.view(torch.uint8), (args, kwargs))
        return tree_map_only(Tensor, lambda tensor: tensor.view(dtype), collective(*args, **kwargs))

    return run
