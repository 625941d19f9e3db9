"""Work out the copies and waits of a call that has just run. Only devices and the rule table decide them."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, TypeAlias

import torch
from torch import Tensor

from typeddev._rules import judge, waits
from typeddev._rules.waits import Assigned, Cause, Data, Effects, Special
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

_RELEASE = str(torch.__version__)


def _nbytes(tensor: Tensor) -> int:
    return (tensor._nnz() if tensor.layout is torch.sparse_coo else tensor.numel()) * tensor.element_size()


def _data(tensor: Tensor) -> Data:
    return Data(_device(tensor), _nbytes(tensor))


def _numbers(value: Any) -> list[Data]:
    return [Data(_device(tensor)) for tensor in tensors_in(value)]


def observe(op: Op, args: Args, kwargs: Kwargs, result: Any, start: int) -> Event:
    end, effects = perf_counter_ns(), Effects(_RELEASE)
    with torch._C.DisableTorchFunction():
        inputs = tuple(map(_device, tensors_in((args, [*kwargs.values()]))))
        outputs = tuple(map(_device, tensors_in(result))) if op.base != "tolist" else ()
        special = waits.SPECIAL.get(op.base)
        if op.base in _INDEXING:  # its tensors may hide in slices
            _INDEXING[op.base](effects, op, args, kwargs, result)
        elif any(map(waits.is_accelerator, (*inputs, *outputs))) and special is not Special.NOTHING:
            (_SPECIAL[special] if special else _by_rule)(effects, op, args, kwargs, result)
        transfers = tuple(map(Transfer._make, effects.transfers))
        event = Event(sites.here(op.name), start, end, inputs, outputs, transfers, effects.cause is not None)
        if transfers and special is Special.MOVES and result.requires_grad:
            _watch_gradient(result, event)
    return event


def _watch_gradient(result: Tensor, forward: Event) -> None:
    """Report the copy that a gradient makes, as it crosses back where its tensor crossed."""
    source, target, nbytes = forward.transfers[0]
    action, code, offset = forward.site
    listeners = events.this_thread.listeners

    def on_the_way_back(*_: object) -> None:
        now, back = perf_counter_ns(), Transfer(target, source, nbytes)
        site = (f"{action} (backward)", code, offset)
        events.publish(listeners, Event(site, now, now, (target,), (source,), (back,), CPU in (source, target)))

    if result.grad_fn is not None:
        result.grad_fn.register_hook(on_the_way_back)


def _move(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    if isinstance(result, Tensor):
        effects.copy(Data(_device(args[0]), _nbytes(result)), _device(result), not is_non_blocking(args, kwargs))


def _copy(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    source = argument(args, kwargs, 1, "other", kwargs.get("src"))
    if isinstance(source, Tensor):
        effects.copy(Data(_device(source), _nbytes(result)), _device(result), not is_non_blocking(args, kwargs))


def _from_data(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    data = argument(args, kwargs, int(op.name.startswith("Tensor.")), "data", kwargs.get("obj"))
    if isinstance(data, Tensor):
        effects.copy(Data(_device(data), _nbytes(result)), _device(result))
    elif op.base != "new" or not (data is None or isinstance(data, int | torch.Size)):
        effects.read(_numbers(data))
        effects.copy(Data(CPU, _nbytes(result)), _device(result))


def _read_number(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    effects.read(_numbers(args))


def _read_all(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    effects.copy(_data(args[0]), CPU)


def _index_data(part: Tensor, device: str) -> Data:
    if not indexing.is_mask(part):
        return _data(part)
    is_sent = _device(part) == CPU and waits.is_accelerator(device)
    return Data(_device(part), 8 * part.dim() * int(part.count_nonzero()) if is_sent else 0, is_mask=True)


def _described(index: indexing.IndexParts, device: str) -> waits.Index:
    return waits.Index(
        [_index_data(part, device) for part in index.tensors],
        [Data(CPU, _nbytes(torch.as_tensor(sequence, device=CPU))) for sequence in index.sequences],
        _numbers(index.numbers),
    )


def _stored(value: Any, nbytes: int) -> Assigned:
    if isinstance(value, Tensor):
        return Assigned(Data(_device(value), nbytes), False, not value.dim(), value.numel() == 1)
    return Assigned(Data(CPU, nbytes), isinstance(value, int | float | complex), True, True)


def _getitem(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    device = _device(args[0])
    effects.select(device, _described(indexing.split(args[1]), device))


def _setitem(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    tensor, index, value = args[0], indexing.split(args[1]), args[2]
    if index.is_advanced:
        _put(effects, tensor, index, value)
    else:
        written, device = tensor[args[1]], _device(tensor)
        effects.assign(device, _described(index, device), _stored(value, _nbytes(written)), written.dim() > 0)


def _index_put(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    index = indexing.IndexParts(list(tensors_in(argument(args, kwargs, 1, "indices"))), [], [], [])
    _put(effects, result, index, argument(args, kwargs, 2, "values"), argument(args, kwargs, 3, "accumulate", False))


def _put(effects: Effects, tensor: Tensor, index: indexing.IndexParts, value: Any, accumulate: bool = False) -> None:
    device, nbytes = _device(tensor), _nbytes(value) if isinstance(value, Tensor) else tensor.element_size()
    effects.put(device, _described(index, device), _stored(value, nbytes), accumulate)


def _by_rule(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    if call := op.rule and judge.bind(op.rule, args, kwargs, describe):
        slots = [(param, _data(value)) for param, _, value in call.slots if param.role in waits.CROSSING]
        effects.run(op.base, slots, judge.judge(call).common, waits.kernel_waits(call.overload, call.arguments))
    elif "upsample_" in op.base:  # what `interpolate` calls, with its sizes as they were given
        effects.read(_numbers(args[1:]))
    elif any(
        catalog.has_tag(op.base, tag) for tag in (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
    ):
        effects.wait(Cause.KERNEL)


def _equal(effects: Effects, op: Op, args: Args, kwargs: Kwargs, result: Any) -> None:
    one, other = tensors_in((args, [*kwargs.values()]))
    if one is not other and one.shape == other.shape and one.numel() > 0:
        effects.wait(Cause.KERNEL)


_Observer: TypeAlias = Callable[[Effects, Op, Args, Kwargs, Any], None]
_INDEXING: dict[str, _Observer] = {"__getitem__": _getitem, "__setitem__": _setitem}
_SPECIAL: dict[Special, _Observer] = {
    Special.MOVES: _move,
    Special.COPIES_INTO: _copy,
    Special.CONVERTS: _from_data,
    Special.READS_NUMBER: _read_number,
    Special.READS_ALL: _read_all,
    Special.PUTS: _index_put,
    Special.COMPARES: _equal,
}
