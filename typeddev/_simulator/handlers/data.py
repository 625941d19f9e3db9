"""Factories that take data, which may be a tensor, a NumPy array or nested lists, and may share its memory."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from typeddev._simulator.core import tags
from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument
from typeddev._simulator.core.tags import CPU, attach, is_gpu, tag_of
from typeddev._simulator.handlers import general, moves, unsupported, wording

__tracebackhide__ = True


def _destination(op: Op, kwargs: Kwargs, followed: Any) -> str:
    """Return the device asked for, or else that of `followed` if it is a tensor."""
    if device := general.asked_device(op, kwargs):
        return device
    return tag_of(followed).device if isinstance(followed, Tensor) else general.fallback_device()


def _build(op: Op, args: Args, kwargs: Kwargs, data: Any, device: str) -> Any:
    kwargs = {**kwargs, "device": CPU if is_gpu(device) else device}
    is_pinned = general.take_pin_memory(kwargs, device)
    if isinstance(data, Tensor):
        tag_of(data)
    result = op.func(*args, **kwargs)
    if isinstance(data, Tensor):
        is_leaf = result.is_leaf and result is not data
        if tag_of(data).device != device and kwargs.get("copy") is False:
            raise ValueError(f"can't alias tensor from device '{tag_of(data).device}' to '{device}'.")
        result = moves.deliver(op.name, data, result, device)
        if is_leaf and not result.is_leaf:
            result = result.detach().requires_grad_()
    else:
        if is_gpu(device) and op.base in ("as_tensor", "asarray") and not isinstance(data, list | tuple):
            result = result.detach().clone().requires_grad_(result.requires_grad)  # it may share an array's memory
        unsupported.check_dtypes(op.name, result, device, [])
        history = tags.born(op.name)
        attach(result, device, history.birth, history)
    if is_pinned:
        tag_of(result).pinned = True
    return result


def _from_data(op: Op, args: Args, kwargs: Kwargs) -> Any:
    data = args[0] if args else kwargs.get("data", kwargs.get("obj"))
    if len(args) > 1 and op.base == "as_tensor":
        args, kwargs = args[:1], {**kwargs, **dict(zip(("dtype", "device"), args[1:], strict=False))}
    return _build(op, args, kwargs, data, _destination(op, kwargs, data))


def _new_tensor(op: Op, args: Args, kwargs: Kwargs) -> Any:
    return _build(op, args, kwargs, argument(args, kwargs, 1, "data"), _destination(op, kwargs, args[0]))


def _sparse(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle the making of a sparse tensor.

    The parts are moved to the device asked for. Without one, those that are tensors must be together.
    """
    values = argument(args, kwargs, 1 if op.base == "sparse_coo_tensor" else 2, "values")
    device = _destination(op, kwargs, values)
    if device != CPU and not is_gpu(device):
        return op.func(*args, **kwargs)
    if isinstance(values, Tensor) and not general.asked_device(op, kwargs):
        for part in (*args, *kwargs.values()):
            if isinstance(part, Tensor) and (found := tag_of(part).device) != device:
                report(wording.misplaced("values", device, found), op.name, [("indices", part), ("values", values)])

    def move(part: Any) -> Any:
        return moves.deliver(op.name, part, part, device) if isinstance(part, Tensor) else part

    kwargs = {name: move(part) for name, part in kwargs.items()}
    return _build(op, tuple(map(move, args)), kwargs, None, device)


def legacy_device(own: str, kwargs: Kwargs) -> str:
    """Return where a legacy constructor of a type on `own` builds, given its `device=`."""
    if kwargs.get("device") is None:
        return own
    expected, passed = own.partition(":")[0], parse_device(kwargs["device"]).type
    if passed != expected:
        raise RuntimeError(f"legacy constructor expects device type: {expected} but device type: {passed} was passed")
    return machines[-1].resolve(kwargs["device"])


def check_legacy(action: str, args: Args, device: str) -> None:
    """Check the device of a legacy constructor's tensor. A legacy constructor aliases a tensor, and never moves it."""
    for value in args:
        if isinstance(value, Tensor) and value.dim() and is_gpu(found := tag_of(value).device) != is_gpu(device):
            headline = f"expected TensorOptions(device={device.partition(':')[0]}) (got TensorOptions(device={found}))"
            report(headline, action, [("data", value)], TypeError)


def _new(op: Op, args: Args, kwargs: Kwargs) -> Any:
    own = tag_of(args[0]).device
    device = legacy_device(own, kwargs)
    check_legacy(op.name, args[1:], device)
    result = op.func(*args, **{name: value for name, value in kwargs.items() if name != "device"})
    if is_gpu(device) and len(args) == 2 and hasattr(args[1], "__array_interface__"):
        result = result.clone()
    history = tags.born(op.name)
    attach(result, device, history.birth, history)
    return result


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("torch.tensor", "torch.as_tensor", "torch.asarray"), _from_data),
    **{f"torch.sparse_{layout}_tensor": _sparse for layout in ("coo", "compressed", "csr", "csc", "bsr", "bsc")},
    "Tensor.new_tensor": _new_tensor,
    "Tensor.new": _new,
}
