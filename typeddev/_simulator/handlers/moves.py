"""`.to`, `.cuda`, `.cpu`, `.type` and pinning. A move always copies, so the two sides never share memory."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core import sites, tags
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument
from typeddev._simulator.core.tags import CPU, attach, is_gpu, tag_of
from typeddev._simulator.handlers import gradients, unsupported, wording

__tracebackhide__ = True


def deliver(action: str, tensor: Tensor, result: Tensor, device: str, non_blocking: bool = False) -> Tensor:
    """Put `result` on `device`. It is `tensor` after any conversion, and may still share its memory."""
    source = tag_of(tensor)
    unsupported.check_dtypes(action, result, device, [("self", tensor)])
    if device == source.device:
        if result is not tensor:
            attach(result, device, sites.here(action), source.history)
        return result
    history = tags.moved(source, action)
    tag = source if result is tensor else attach(result, device, history.move, history)
    if tag is source:
        result = result.to(result.dtype, copy=True)
        tag = attach(result, device, history.move, history)
    tag.pinned = non_blocking and device == CPU
    gradients.separate(result)
    return result


def is_non_blocking(args: Args, kwargs: Kwargs) -> bool:
    """Tell whether a move is asynchronous. In every signature that has it, `non_blocking` is the first bool."""
    for value in args:
        if type(value) is bool:
            return value
    return bool(kwargs.get("non_blocking"))


def _to(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    first = args[1] if len(args) > 1 else kwargs.get("device", kwargs.get("tensor"))
    if isinstance(first, Tensor):
        device = tag_of(first).device
    elif first is None or isinstance(first, (torch.dtype, type)):
        device = tag_of(tensor).device
    else:
        device = machines[-1].resolve(first)
        if is_gpu(device) and len(args) > 1:
            args = (tensor, CPU, *args[2:])
        elif is_gpu(device):
            kwargs = {**kwargs, "device": CPU}
    return deliver(op.name, tensor, op.func(*args, **kwargs), device, is_non_blocking(args, kwargs))


def _cuda(op: Op, args: Args, kwargs: Kwargs) -> Any:
    asked = argument(args, kwargs, 1, "device")
    device = machines[-1].resolve("cuda")
    if asked is not None:
        if parse_device(asked).type != "cuda":
            raise RuntimeError("Invalid device, must be cuda device")
        device = machines[-1].resolve(asked)
    result = args[0].to(CPU, memory_format=kwargs.get("memory_format", torch.preserve_format))
    return deliver(op.name, args[0], result, device)


def _cpu(op: Op, args: Args, kwargs: Kwargs) -> Any:
    return deliver(op.name, args[0], op.func(*args, **kwargs), CPU)


def _type_as(op: Op, args: Args, kwargs: Kwargs) -> Any:
    result = op.func(*args, **kwargs)
    return deliver(op.name, args[0], result, tag_of(argument(args, kwargs, 1, "other")).device)


def _type(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor, kind = args[0], argument(args, kwargs, 1, "dtype")
    device = tag_of(tensor).device
    if kind is None:
        return wording.legacy_name(op.func(tensor), device)
    if kind is Tensor:
        kind = wording.legacy_name(torch.empty(0, device=CPU).type(), "cuda" * machines[-1].default_type_is_cuda)
    elif isinstance(kind, type):
        kind = f"{kind.__module__}.{kind.__name__}"
    if isinstance(kind, str) and kind.startswith("torch.cuda."):
        kind, device = kind.replace(".cuda", ""), device if device.startswith("cuda") else machines[-1].resolve("cuda")
    elif isinstance(kind, str):
        device = CPU
    return deliver(op.name, tensor, op.func(tensor, kind), device, is_non_blocking(args, kwargs))


def _pin_memory(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    source = tag_of(tensor)
    if source.device != CPU:
        kind = wording.legacy_name(tensor.type(), source.device)
        report(f"cannot pin '{kind}' only dense CPU tensors can be pinned", op.name, [("self", tensor)])
    if source.pinned:
        return tensor
    result = tensor.clone()
    attach(result, CPU, sites.here(op.name), source.history).pinned = True
    return result


def _copy(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor, source = args[0], argument(args, kwargs, 1, "other", kwargs.get("src"))
    tag = tag_of(tensor)
    if isinstance(source, Tensor) and source.requires_grad and tag_of(source).device != tag.device:
        args, kwargs = (tensor, gradients.separate(source.clone())), {}
    result = op.func(*args, **kwargs)
    attach(result, tag.device, tag.made, tag.history)  # a sparse tensor has new values
    return result


HANDLERS: dict[str, Handler] = {
    "Tensor.to": _to,
    "Tensor.cuda": _cuda,
    "Tensor.cpu": _cpu,
    "Tensor.type": _type,
    "Tensor.type_as": _type_as,
    "Tensor.pin_memory": _pin_memory,
    "Tensor.copy_": _copy,
}
