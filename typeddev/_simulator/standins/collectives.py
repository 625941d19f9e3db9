"""NCCL's collectives, as methods of a process group that gloo carries.

NCCL counts elements and ignores shapes, and has more dtypes, reductions and collectives than gloo. So gloo gets flat
views where that is enough, and the call stays asynchronous. Anything else is done at once, out of what gloo has.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only

from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.handlers import nccl
from typeddev._simulator.handlers.layout import in_memory_order, is_dense

__tracebackhide__ = True

_Method = Callable[..., Any]
_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
_coalesced: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()  # the works of an open batch


class _Call:
    """One call of a collective, with its checks. Every method takes its outputs first and its options last."""

    def __init__(self, name: str, original: _Method, group: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.action, self.group, self.args = f"The collective {name}", group, args
        self.outputs = list(tensors_in(args[:1]))
        self.inputs = list(tensors_in(args[1:2]))
        self.reduce_op: Any = getattr(args[-1], "reduceOp", None)
        self.reduction: str | None = getattr(getattr(self.reduce_op, "op", None), "name", None)
        self.factor: Any = _factor(self.reduce_op) if self.reduction == "PREMUL_SUM" else None
        self.carry: _Method = lambda *args: original(group, *args, **kwargs)

    def check(self, tensors: Sequence[Tensor], is_collective: bool = True) -> None:
        """Check the devices of a collective's tensors.

        NCCL works on the memory of these tensors. Any others are copied from or to a buffer.
        """
        nccl.check_devices(self.group, [*tensors, *tensors_in(self.factor)], self.action, is_collective)
        nccl.check_dtypes(tensors, self.reduction, self.action)

    def require(self, holds: bool, headline: str, error: type[Exception] = ValueError) -> None:
        if not holds:
            nccl.refuse(headline, self.action, [*self.outputs, *self.inputs], error)

    def require_contiguous(self, tensors: Sequence[Tensor]) -> None:
        are_contiguous = all(any(tensor.is_contiguous(memory_format=each) for each in _FORMATS) for tensor in tensors)
        self.require(are_contiguous, "Tensors must be contiguous")

    def check_parts(self, wholes: Sequence[Tensor], parts: Sequence[Tensor], of_dtype: str, of_size: str) -> None:
        for whole, part in zip(wholes, parts, strict=True):
            self.require(whole.dtype is part.dtype, of_dtype, TypeError)
            self.require(whole.numel() == part.numel() * self.group.size(), of_size)

    def finished(self, outputs: Sequence[Tensor] = (), values: Sequence[Tensor] = ()) -> Any:
        """Write flat values to the outputs, and return a work that is over."""
        for output, value in zip(outputs, values, strict=True):
            output.data.copy_(value.view(output.shape))
        return _finished(self.outputs)

    def reduced(self, flat: Tensor) -> Tensor:
        """Reduce a copy across the ranks, with only the reductions and dtypes that every gloo has."""
        total = flat.to(torch.float32 if nccl.is_float8(flat) else flat.dtype, copy=True)
        options = dist.AllreduceOptions()
        if self.reduction == "PREMUL_SUM":
            total *= self.factor
        elif self.reduction not in ("AVG", None):
            options.reduceOp = self.reduce_op
        self.group._get_backend(total.device).allreduce([total], options).wait()
        if self.reduction == "AVG":
            nccl.divide(total, self.group.size())
        return total.to(flat.dtype)

    def exchanged(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Any:
        """Send one tensor to each rank, and receive one from each, of any sizes."""
        sizes = [[tensor.nbytes for tensor in tensors] for tensors in (received, sent)]
        source = torch.cat([tensor.detach().reshape(-1).contiguous().view(torch.uint8) for tensor in sent])
        target = source.new_empty(sum(sizes[0]))
        self.group._get_backend(source.device).alltoall_base(target, source, *sizes, dist.AllToAllOptions()).wait()
        parts = zip(target.split_with_sizes(sizes[0]), received, strict=True)
        return self.finished(received, [part.clone().view(tensor.dtype) for part, tensor in parts])


def _factor(scaled_sum: Any) -> Any:
    return scaled_sum.__getstate__()[1]


def _finished(results: Sequence[Tensor]) -> Any:
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(list(results))
    return torch._C._distributed_c10d._create_work_from_future(future)  # type: ignore[attr-defined]


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.view(torch.uint8) if nccl.is_float8(tensor) else tensor


def _flat(tensor: Tensor) -> Tensor:
    """Return a view of a dense tensor's memory, and a copy of any other tensor."""
    return (in_memory_order(tensor) if is_dense(tensor) else tensor).detach().reshape(-1).contiguous()


def _flattened(call: _Call) -> Any:
    return call.carry(*tree_map_only(Tensor, lambda tensor: _bytes(_flat(tensor)), call.args))


def _reduce(call: _Call) -> Any:
    is_strided = all(tensor.layout is torch.strided for tensor in call.outputs)
    call.check(call.outputs)
    call.require(is_strided, "NCCL does not support all_reduce with sparse tensors.", RuntimeError)
    if not is_strided:
        return call.carry(*call.args)
    call.require_contiguous(call.outputs)
    return _reduce_in_place(call)


def _reduce_coalesced(call: _Call) -> Any:
    call.check(call.outputs)
    call.require(all(map(is_dense, call.outputs)), "Tensors must be non-overlapping and dense")
    return _reduce_in_place(call)


def _reduce_in_place(call: _Call) -> Any:
    if call.reduction not in ("AVG", "PREMUL_SUM") and not any(map(nccl.is_float8, call.outputs)):
        return call.carry(*call.args)
    totals = [call.reduced(tensor.detach().reshape(-1)) for tensor in call.outputs]
    is_mine = getattr(call.args[-1], "rootRank", call.group.rank()) == call.group.rank()
    return call.finished(call.outputs, totals) if is_mine else call.finished()


def _reduce_scatter_flat(call: _Call) -> Any:
    call.check([*call.outputs, *call.inputs])
    of_dtype = "input tensor must be the same type as the output tensor."
    of_size = "input tensor must be the same size as output size times world size"
    call.check_parts(call.inputs, call.outputs, of_dtype, of_size)
    size, rank = call.group.size(), call.group.rank()
    totals = [call.reduced(whole.detach().reshape(-1)).tensor_split(size)[rank] for whole in call.inputs]
    return call.finished(call.outputs, totals)


def _reduce_scatter_list(call: _Call) -> Any:
    call.check(call.outputs)
    call.require_contiguous(call.outputs)
    total = call.reduced(torch.cat([part.detach().reshape(-1) for part in call.inputs]))
    parts = total.split_with_sizes([part.numel() for part in call.inputs])
    return call.finished(call.outputs, [parts[call.group.rank()]])


def _all_gather_flat(call: _Call) -> Any:
    call.check([*call.outputs, *call.inputs])
    call.require_contiguous([*call.outputs, *call.inputs])
    of_dtype = "output tensor must have the same type as input tensor"
    of_size = "output tensor size must be equal to world_size times input tensor size"
    call.check_parts(call.outputs, call.inputs, of_dtype, of_size)
    return _flattened(call)


def _all_gather_list(call: _Call) -> Any:
    call.check(call.inputs)
    call.require_contiguous(call.inputs)
    return call.exchanged(call.inputs * call.group.size(), call.outputs)


def _all_to_all_list(call: _Call) -> Any:
    call.check([*call.outputs, *call.inputs])
    call.require_contiguous([*call.outputs, *call.inputs])
    return call.exchanged(call.inputs, call.outputs)


def _copy(call: _Call, contiguous: Sequence[Tensor]) -> Any:
    """Carry a collective that only moves values, and whose shapes gloo and NCCL treat alike."""
    call.check([*call.outputs, *call.inputs])
    call.require_contiguous(contiguous)
    return call.carry(*tree_map_only(Tensor, _bytes, call.args))


def _point_to_point(call: _Call) -> Any:
    call.check(call.outputs, is_collective=False)
    call.require(all(map(is_dense, call.outputs)), "Tensors for P2P must be non-overlapping and dense")
    return _flattened(call)


def _unsupported(name: str) -> Callable[[_Call], Any]:
    def run(call: _Call) -> Any:
        call.require(False, f"ProcessGroupNCCL does not support {name}", NotImplementedError)
        return call.carry(*call.args)

    return run


# Torch has renamed several of these methods, so each is here under all of its names.
_METHODS: dict[str, Callable[[_Call], Any]] = {
    "allreduce reduce": _reduce,
    "allreduce_coalesced": _reduce_coalesced,
    "_reduce_scatter_base reduce_scatter_single": _reduce_scatter_flat,
    "reduce_scatter_tensor_coalesced reduce_scatter_single_coalesced": _reduce_scatter_flat,
    "reduce_scatter": _reduce_scatter_list,
    "_allgather_base all_gather_single allgather_into_tensor_coalesced all_gather_single_coalesced": _all_gather_flat,
    "allgather": _all_gather_list,
    "alltoall": _all_to_all_list,
    "broadcast alltoall_base all_to_all_single": lambda call: _copy(call, [*call.outputs, *call.inputs]),
    "gather gather_single gather_into_tensor": lambda call: _copy(call, call.inputs),
    "scatter": lambda call: _copy(call, []),
    "send recv": _point_to_point,
    "recv_anysource": _unsupported("recvAnysource"),
    "allgather_coalesced": _unsupported("allgather_coalesced"),
}


def _method(name: str, run: Callable[[_Call], Any]) -> _Method:
    def method(original: _Method, group: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if not nccl.takes(group, list(tensors_in(args))) or not args:
                return original(group, *args, **kwargs)
            work = run(_Call(name, original, group, args, kwargs))
        if group in _coalesced and work is not None:
            _coalesced[group].append(work)
        return work

    return method


def _start_coalescing(original: _Method, group: Any, device: Any) -> None:
    if nccl.has_nccl(group):
        _coalesced[group] = []
    else:
        original(group, device)


def _end_coalescing(original: _Method, group: Any, device: Any) -> Any:
    if group not in _coalesced:
        return original(group, device)
    for work in _coalesced.pop(group):
        work.wait()
    return _finished([])


def install(patches: Patches) -> None:
    for names, run in _METHODS.items():
        for name in names.split():
            patches.wrap(dist.ProcessGroup, name, _method(name, run))
    patches.wrap(dist.ProcessGroup, "_start_coalescing", _start_coalescing)
    patches.wrap(dist.ProcessGroup, "_end_coalescing", _end_coalescing)
