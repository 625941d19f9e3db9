"""Work out the copies and waits of a call that has just run. Only devices and the rule table decide them."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import torch
from torch import Tensor

from typeddev._rules import judge
from typeddev._rules.model import Role
from typeddev._simulator.core import events, sites
from typeddev._simulator.core.events import Event, Transfer
from typeddev._simulator.core.op import Args, Kwargs, Op, argument, tensors_in
from typeddev._simulator.core.tags import CPU
from typeddev._simulator.dispatch import catalog
from typeddev._simulator.handlers import indexing
from typeddev._simulator.handlers.general import apparent_device as _device
from typeddev._simulator.handlers.general import describe
from typeddev._simulator.handlers.moves import is_non_blocking

__tracebackhide__ = True

# Before, the number in `x[0, 0] = 1` became a tensor on the host, and was copied over.
_FILLS_WITH_NUMBERS = torch.__version__ >= "2.15"


def _is_accelerator(device: str) -> bool:
    return device not in (CPU, "meta")


def _nbytes(tensor: Tensor) -> int:
    return (tensor._nnz() if tensor.layout is torch.sparse_coo else tensor.numel()) * tensor.element_size()


class _Effects:
    def __init__(self) -> None:
        self.transfers: list[Transfer] = []
        self.waits = False

    def copy(self, source: str, target: str, nbytes: int, blocking: bool = True) -> None:
        if source != target and nbytes and "meta" not in (source, target):
            self.transfers.append(Transfer(source, target, nbytes))
            self.waits |= blocking and CPU in (source, target)

    def move(self, tensor: Tensor, target: str, blocking: bool = True) -> None:
        self.copy(_device(tensor), target, _nbytes(tensor), blocking)

    def read(self, value: Any) -> None:
        """Reading a number is a wait and no transfer, so that a guard can tell `.item()` from `.cpu()`."""
        self.waits |= any(_is_accelerator(_device(tensor)) for tensor in tensors_in(value))


def observe(op: Op, args: Args, kwargs: Kwargs, result: Any, start: int) -> Event:
    end, effects = perf_counter_ns(), _Effects()
    with torch._C.DisableTorchFunction():
        inputs = tuple(map(_device, tensors_in((args, [*kwargs.values()]))))
        outputs = tuple(map(_device, tensors_in(result))) if op.base != "tolist" else ()
        if any(map(_is_accelerator, (*inputs, *outputs))) or op.base in _HIDE_TENSORS:
            _KINDS.get(op.base, _by_rule)(effects, op, args, kwargs, result)
        event = Event(sites.here(op.name), start, end, inputs, outputs, tuple(effects.transfers), effects.waits)
        if effects.transfers and _KINDS.get(op.base) is _move and result.requires_grad:
            _watch_gradient(result, event)
    return event


def _watch_gradient(result: Tensor, forward: Event) -> None:
    """A gradient crosses back where its tensor crossed."""
    source, target, nbytes = forward.transfers[0]
    action, code, offset = forward.site
    listeners = events.this_thread.listeners

    def on_the_way_back(*_: object) -> None:
        now, back = perf_counter_ns(), Transfer(target, source, nbytes)
        site = (f"{action} (backward)", code, offset)
        events.publish(listeners, Event(site, now, now, (target,), (source,), (back,), CPU in (source, target)))

    if result.grad_fn is not None:
        result.grad_fn.register_hook(on_the_way_back)


def _move(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    if isinstance(result, Tensor):
        effects.copy(_device(args[0]), _device(result), _nbytes(result), not is_non_blocking(args, kwargs))


def _copy(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    source = argument(args, kwargs, 1, "other", kwargs.get("src"))
    if isinstance(source, Tensor):
        effects.copy(_device(source), _device(result), _nbytes(result), not is_non_blocking(args, kwargs))


def _from_data(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    data = argument(args, kwargs, int(op.name.startswith("Tensor.")), "data", kwargs.get("obj"))
    if isinstance(data, Tensor):
        effects.copy(_device(data), _device(result), _nbytes(result))
    elif op.base != "new" or not (data is None or isinstance(data, int | torch.Size)):
        effects.read(data)
        effects.copy(CPU, _device(result), _nbytes(result))


def _read_number(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    effects.read(args)


def _read_all(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    effects.move(args[0], CPU)


def _nothing(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    pass


def _send_indices(effects: _Effects, index: indexing.Index, device: str) -> None:
    effects.read(index.numbers)
    for part in index.tensors:
        if not indexing.is_mask(part):
            effects.move(part, device)
        elif _is_accelerator(_device(part)):
            effects.waits = True  # for the count of its true elements
        elif _is_accelerator(device):
            effects.copy(CPU, device, 8 * part.dim() * int(part.count_nonzero()), blocking=False)
    for sequence in index.sequences:
        values = torch.as_tensor(sequence, device=CPU)
        effects.copy(CPU, device, _nbytes(values))


def _getitem(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    _send_indices(effects, indexing.split(args[1]), _device(args[0]))


def _setitem(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    tensor, value = args[0], args[2]
    index = indexing.split(args[1])
    if index.is_advanced:
        _put(effects, tensor, index, value)
        return
    effects.read(index.numbers)
    written, device = tensor[args[1]], _device(tensor)
    source = _device(value) if isinstance(value, Tensor) else CPU
    is_scalar = not isinstance(value, Tensor) or not value.dim()
    if not (_is_filled(value) or (is_scalar and source == CPU and written.dim())):  # that is a `fill_`
        effects.copy(source, device, _nbytes(written))


def _index_put(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    index = indexing.Index(list(tensors_in(argument(args, kwargs, 1, "indices"))), [], [], [])
    _put(effects, result, index, argument(args, kwargs, 2, "values"), argument(args, kwargs, 3, "accumulate", False))


def _put(effects: _Effects, tensor: Tensor, index: indexing.Index, value: Any, accumulate: bool = False) -> None:
    device, is_tensor = _device(tensor), isinstance(value, Tensor)
    source = _device(value) if is_tensor else CPU
    masks, devices = [indexing.is_mask(part) for part in index.tensors], [_device(part) for part in index.tensors]
    is_one = not (is_tensor and value.numel() != 1) and not accumulate and not index.sequences
    if is_one and indexing.is_masked_fill(device, masks, devices, source == CPU):
        effects.read(index.numbers)
        return
    _send_indices(effects, index, device)
    if not _is_filled(value):
        effects.copy(source, device, _nbytes(value) if is_tensor else tensor.element_size())


def _is_filled(value: Any) -> bool:
    return _FILLS_WITH_NUMBERS and isinstance(value, int | float | complex)


def _by_rule(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    call = op.rule and judge.bind(op.rule, args, kwargs, describe)
    if not call:
        tags = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
        effects.waits = any(catalog.has_tag(op.base, tag) for tag in tags)
        return
    common = judge.judge(call).common
    reads_value = False
    for param, operand, value in call.slots:
        if param.role is Role.NUMBER:
            effects.read(value)
        elif op.base.removesuffix("_") in _READ_THEIR_VALUE and param.name == "value":
            effects.read(value)
            reads_value = True
        elif param.role is Role.ANY_SCALAR and op.base != "where" and operand.device != common:
            effects.read(value)  # and passed to the kernel as a number
        elif param.role in (Role.ANY_SCALAR, Role.FREE, Role.INDEX):
            effects.move(value, common)
    effects.waits |= _is_accelerator(common) and judge.waits(call) and not reads_value


def _equal(effects: _Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    one, other = tensors_in((args, [*kwargs.values()]))
    effects.waits = one is not other and one.shape == other.shape and one.numel() > 0


_HIDE_TENSORS = ("__getitem__", "__setitem__")  # in slices
_READ_THEIR_VALUE = frozenset({"masked_fill", "index_fill"})
_KINDS: dict[str, Callable[[_Effects, Op, Args, Kwargs, Any], None]] = {
    **dict.fromkeys(("to", "cuda", "cpu", "xpu", "type", "type_as", "_to_copy"), _move),
    **dict.fromkeys(("tensor", "as_tensor", "asarray", "new_tensor", "new"), _from_data),
    **dict.fromkeys(("item", "__bool__", "__int__", "__float__", "__complex__", "__index__", "__repr__"), _read_number),
    **dict.fromkeys(("tolist", "numpy"), _read_all),
    **dict.fromkeys(("index_put", "index_put_"), _index_put),
    # These use only the shape of their second tensor, or hand it on as it is.
    **dict.fromkeys(("expand_as", "view_as", "reshape_as", "resize_as_", "is_set_to", "broadcast_tensors"), _nothing),
    **dict.fromkeys(("atleast_1d", "atleast_2d", "atleast_3d", "backward", "grad"), _nothing),
    "copy_": _copy,
    "equal": _equal,
    "__getitem__": _getitem,
    "__setitem__": _setitem,
}
