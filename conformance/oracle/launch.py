"""Started by `python` beside this file. With --values, the CPU computes what each null kernel left out."""

import contextlib
import os
import re
import runpy
import sys
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
SIZED_BY_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def on_gpu(value: object) -> bool:
    if isinstance(value, torch.device):
        return value.type == "cuda"
    return isinstance(value, torch.Tensor) and value.is_cuda


def host_twin(value: Any) -> Any:
    """The same memory as a CPU tensor: the null runtime's device memory is host memory."""
    if isinstance(value, torch.Generator) and value.device.type == "cuda":
        return None
    if not on_gpu(value):
        return value
    if isinstance(value, torch.device):
        return CPU
    storage = value.untyped_storage()
    alias = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), CPU, storage.nbytes())
    return torch.empty(0, dtype=value.dtype, device=CPU).set_(
        alias, value.storage_offset(), value.shape, value.stride()
    )


def is_verdict(error: Exception) -> bool:
    """Whether PyTorch refused the call, as opposed to tripping over a null kernel's garbage."""
    if re.search("ORACLE|can't allocate", str(error)) or isinstance(error, torch.OutOfMemoryError):
        return False
    return bool(re.search("device|cuda|cpu", str(error), re.IGNORECASE))


class Values(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Let the CUDA kernel accept or refuse each call, then fill in its results from the CPU kernel."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        placed = [v for v in tree_leaves((args, kwargs)) if on_gpu(v)]
        has_cpu_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU")
        only_metadata = op.is_view or torch.Tag.inplace_view in op.tags or "empty" in op.name()
        if not placed or only_metadata or not has_cpu_kernel or op is torch.ops.aten.record_stream.default:
            return op(*args, **kwargs)
        try:
            result = op(*args, **kwargs)
        except RuntimeError as error:
            if is_verdict(error):
                raise
            result = None  # the kernel's own output was garbage; the CPU decides
        values = op(*tree_map(host_twin, args), **tree_map(host_twin, kwargs))
        if op._schema.is_mutable and result is not None:
            return result
        if result is None or SIZED_BY_DATA & set(op.tags):
            device = getattr(placed[0], "device", placed[0])
            return tree_map(lambda v: v.contiguous().to(device) if isinstance(v, torch.Tensor) else v, values)
        for out, value in zip(tree_leaves(result), tree_leaves(values), strict=False):
            if isinstance(out, torch.Tensor) and isinstance(value, torch.Tensor) and out.shape == value.shape:
                host_twin(out).copy_(value)
        return result


def main(argv: list[str]) -> None:
    if set(argv) <= {"--values", "-m"}:
        raise SystemExit("Usage: conformance/oracle/python [--values] (SCRIPT | -m MODULE) [ARG...]")
    torch.backends.cudnn.enabled = False
    mode: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if argv[0] == "--values":
        mode, argv = Values(), argv[1:]  # type: ignore[no-untyped-call]
        for backend in ("flash", "mem_efficient", "cudnn"):  # fused attention has no CPU twin
            getattr(torch.backends.cuda, f"enable_{backend}_sdp")(False)
    with mode:
        if argv[0] == "-m":
            sys.argv, sys.path[0] = argv[1:], os.getcwd()
            runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path[0] = argv, os.path.dirname(os.path.abspath(argv[0]))
            runpy.run_path(argv[0], run_name="__main__")


main(sys.argv[1:])
