"""What a tensor says about its device, and the ways out of torch that need to know it."""

from __future__ import annotations

import functools
from typing import Any

import torch

from typeddev._simulator.core import limits
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op
from typeddev._simulator.core.tags import CPU, GpuTag, is_gpu, tag_of
from typeddev._simulator.handlers import general, wording

__tracebackhide__ = True

as_device = functools.cache(torch.device)


def _device(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tag = tag_of(args[0])
    return as_device(tag.device) if type(tag) is GpuTag or is_gpu(tag.device) else op.func(*args)


def _is_cuda(op: Op, args: Args, kwargs: Kwargs) -> bool:
    return tag_of(args[0]).device.startswith("cuda")


def _is_mps(op: Op, args: Args, kwargs: Kwargs) -> bool:
    return tag_of(args[0]).device.startswith("mps")


def _is_cpu(op: Op, args: Args, kwargs: Kwargs) -> bool:
    return tag_of(args[0]).device == CPU


def _get_device(op: Op, args: Args, kwargs: Kwargs) -> Any:
    device = tag_of(args[0] if args else kwargs["input"]).device
    return as_device(device).index if is_gpu(device) else op.func(*args, **kwargs)


def _is_pinned(op: Op, args: Args, kwargs: Kwargs) -> bool:
    return tag_of(args[0]).pinned


def _tagged_first(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tag_of(args[0])
    return op.func(*args, **kwargs)


def _as_it_is(op: Op, args: Args, kwargs: Kwargs) -> Any:
    return op.func(*args, **kwargs)


def _resize(op: Op, args: Args, kwargs: Kwargs) -> Any:
    result = _tagged_first(op, args, kwargs)
    general.rebook(result)
    return result


def _record_stream(op: Op, args: Args, kwargs: Kwargs) -> None:
    if not is_gpu(tag_of(args[0]).device):
        headline = "Could not run 'aten::record_stream' with arguments from the 'CPU' backend"
        report(headline, op.name, [("self", args[0])], NotImplementedError)
    elif "aten::record_stream" in machines[-1].backend.missing_operators:
        headline = wording.no_kernel(machines[-1].backend, "aten::record_stream")
        report(headline, op.name, [("self", args[0])], NotImplementedError)


def _numpy(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    device = tag_of(tensor).device
    if is_gpu(device):
        if not kwargs.get("force"):
            report(wording.no_numpy(device), op.name, [("self", tensor)], TypeError)
        tensor = tensor.clone()  # the array must not write through to the GPU
    return op.func(tensor, *args[1:], **kwargs)


def check_export(device: str) -> None:
    if is_gpu(device):
        limits.refuse(
            "Handing GPU memory to another library, such as CuPy, Numba or JAX,",
            'Move the tensor with ".cpu()" first, or test this on a real GPU',
        )


def _export_pointer(op: Op, args: Args, kwargs: Kwargs) -> Any:
    check_export(tag_of(args[0]).device)
    return op.func(*args, **kwargs)


def _make_device(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle `torch.device(...)`. A bare index means the machine's accelerator."""
    values = (*args, *kwargs.values())
    return parse_device(values[0]) if len(values) == 1 else op.func(*args, **kwargs)


def _parse_to(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle `_parse_to`, with which `Module.to` reads its arguments."""
    first = args[0] if args else kwargs.get("device", kwargs.get("tensor"))
    if isinstance(first, torch.Tensor):
        return as_device(tag_of(first).device), *op.func(*args, **kwargs)[1:]
    if isinstance(first, int) and not isinstance(first, bool):
        return op.func(parse_device(first), *args[1:], **{k: v for k, v in kwargs.items() if k != "device"})
    return op.func(*args, **kwargs)


HANDLERS: dict[str, Handler] = {
    "Tensor.device": _device,
    "Tensor.is_cuda": _is_cuda,
    "Tensor.is_mps": _is_mps,
    "Tensor.is_cpu": _is_cpu,
    "Tensor.get_device": _get_device,
    "torch.get_device": _get_device,
    "Tensor.is_pinned": _is_pinned,
    "Tensor.untyped_storage": _tagged_first,
    "Tensor.data": _tagged_first,
    "Tensor.tolist": _tagged_first,
    "Tensor.resize_": _resize,
    "Tensor.record_stream": _record_stream,
    "Tensor.numpy": _numpy,
    "Tensor.__cuda_array_interface__": _export_pointer,
    "Tensor.__dlpack__": _export_pointer,
    "torch.ops.profiler._record_function_enter_new": _as_it_is,
    "torch.ops.profiler._record_function_exit._RecordFunction": _as_it_is,
    "torch.device": _make_device,
    "torch._C._nn._parse_to": _parse_to,
}
