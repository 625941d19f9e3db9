"""The `_foreach_*` operations, which apply an ordinary operation at each position of their lists."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torch import Tensor

from typeddev._rules import table
from typeddev._simulator.core import sites
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, Op
from typeddev._simulator.core.tags import CPU, attach, devices_of, inherit, tag_of
from typeddev._simulator.handlers import general

__tracebackhide__ = True


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    lists: list[Any] = []
    single = None
    for value in (*args, *kwargs.values()):
        if isinstance(value, (list, tuple)):
            if value and isinstance(value[0], Tensor):
                lists.append(value)
        elif single is None and isinstance(value, Tensor):
            single = value
    columns = list(map(devices_of, lists))
    devices = columns[0] if columns else []
    name = op.base.removeprefix("_foreach_")
    if single is not None and name.startswith("addc"):
        if tag_of(single).device != CPU:
            report(
                f"Expected scalars to be on CPU, got {tag_of(single).device} instead.", op.name, [("scalars", single)]
            )
    elif single is not None and name.startswith("mul") and (found := tag_of(single).device) != CPU:
        if (other := next((device for device in devices if device != found), None)) is not None:
            headline = f"scalar tensor expected to be on {other} but is on {found}"
            report(headline, op.name, [("self", lists[0][devices.index(other)]), ("other", single)])
    elif single is not None:
        lists.append([single] * len(devices))
        columns.append([tag_of(single).device] * len(devices))
    if columns.count(devices) != len(columns) and not name.startswith("copy"):
        ordinary = replace(op, base=name, rule=table.operation(f"Tensor.{name}"))
        devices = [general.check(ordinary, members, {}) for members in zip(*lists, strict=False)]
    result = op.func(*args, **kwargs)
    if not name.endswith("_") and lists:
        made = sites.here(op.name, sites.HANDLER)
        for tensor, tag, device in zip(result, map(tag_of, lists[0]), devices, strict=False):
            if tag.device == device:
                inherit(tensor, tag, made)
            else:
                attach(tensor, device, made, tag.history)
    return result
