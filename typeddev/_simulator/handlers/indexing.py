"""`x[index]` and `x[index] = value`, whose rules are in torch's Python bindings rather than in any operation."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from typeddev._rules.waits import is_masked_fill
from typeddev._simulator.core import sites
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument, tensors_in
from typeddev._simulator.core.tags import CPU, attach, context, is_gpu, is_tagged, tag_of
from typeddev._simulator.handlers import general, gradients, wording

__tracebackhide__ = True

_MASKS = (torch.bool, torch.uint8)


class IndexParts(NamedTuple):
    tensors: list[Tensor]  # index tensors and masks
    sequences: list[Any]  # lists and arrays, which torch turns into tensors
    numbers: list[Tensor]  # tensors that are read as numbers
    flags: list[bool]  # `True` and `False`, each of which becomes an index on the indexed tensor's device

    @property
    def is_advanced(self) -> bool:
        return bool(self.tensors or self.sequences or self.flags)


def split(index: Any) -> IndexParts:
    # A short list that holds anything but numbers is read as a tuple.
    is_tuple = isinstance(index, tuple) or (
        isinstance(index, list)
        and len(index) < 32
        and any(part is None or part is ... or isinstance(part, Tensor | slice | list | tuple) for part in index)
    )
    parts = IndexParts([], [], [], [])
    for part in index if is_tuple else (index,):
        if isinstance(part, Tensor):
            (parts.tensors if part.dim() else parts.numbers).append(part)
            if not part.dim() and is_mask(part):
                parts.flags.append(True)
        elif isinstance(part, slice):
            parts.numbers.extend(tensors_in((part.start, part.stop, part.step)))
        elif isinstance(part, bool):
            parts.flags.append(part)
        elif hasattr(part, "__len__"):
            parts.sequences.append(part)
            parts.numbers.extend(tensors_in(part))
    return parts


def is_mask(tensor: Tensor) -> bool:
    return tensor.dtype in _MASKS


def _getitem(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor, index = args
    tag = tag_of(tensor)
    if type(index) is not int:
        for part in index if type(index) is tuple else (index,):
            if isinstance(part, Tensor | list):
                _check_read(op, tensor, tag.device, index)
                break
    context.running = tag.device
    result = op.func(tensor, index)
    if not is_tagged(result):  # a view is
        attach(result, tag.device, sites.here(op.name, sites.HANDLER), tag.history)
    return result


def _check_read(op: Op, tensor: Tensor, device: str, index: Any) -> None:
    for part in split(index).tensors:
        found = tag_of(part).device
        if found != device and is_gpu(found) and device != "meta":  # a meta tensor reads no index
            report(wording.wrong_index(device), op.name, [("indexed tensor", tensor), ("index", part)])


def _setitem(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor, index, value = args
    context.running = device = tag_of(tensor).device
    if isinstance(value, Tensor) and tag_of(value).device != device:
        # Torch drops the value's leading dimensions of size 1, so any lone element counts as 0-dim.
        if value.numel() != 1 and split(index).is_advanced and not _is_lone_flag(index):
            _report_value(op, tensor, value)
        if value.requires_grad:
            value = gradients.separate(value.clone())
    return op.func(tensor, index, value)


def _is_lone_flag(index: Any) -> bool:
    """Tell whether an index is a single bool, since `x[True] = value` is a plain copy."""
    return isinstance(index, bool)


def _report_value(op: Op, tensor: Tensor, value: Tensor, accumulate: bool = False) -> None:
    device, found = tag_of(tensor).device, tag_of(value).device
    if all(place == CPU or is_gpu(place) for place in (device, found)):
        if accumulate and is_gpu(device):
            headline = f"expected device {device} but got device {found} for value tensor"
        else:
            headline = wording.two_devices(*((device, found) if is_gpu(device) else (found, device)))
        report(headline, op.name, [("indexed tensor", tensor), ("value", value)])


def _index_put(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0] if args else kwargs["input"]
    indices = list(tensors_in(argument(args, kwargs, 1, "indices")))
    value, accumulate = argument(args, kwargs, 2, "values"), argument(args, kwargs, 3, "accumulate", False)
    tag = tag_of(tensor)
    devices = [tag_of(index).device for index in indices]
    if isinstance(value, Tensor) and value.dim() and (found := tag_of(value).device) != tag.device:
        is_fill = is_masked_fill(tag.device, [is_mask(index) for index in indices], devices, found == CPU)
        if accumulate or value.numel() != 1 or not is_fill:
            _report_value(op, tensor, value, accumulate)
    result = general.execute(op, args, kwargs, tag.device)
    attach(result, tag.device, sites.here(op.name), tag.history)
    return result


HANDLERS: dict[str, Handler] = {
    "Tensor.__getitem__": _getitem,
    "Tensor.__setitem__": _setitem,
    **{f"{owner}.index_put{suffix}": _index_put for owner in ("torch", "Tensor") for suffix in ("", "_")},
}
