"""Assertions on values."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import nn

from typeddev._runtime.base.devices import exact
from typeddev._runtime.base.dynamo import untraced
from typeddev._runtime.base.errors import fail
from typeddev._runtime.checking import scripted
from typeddev._runtime.checking.violations import Where, describe
from typeddev._runtime.checking.whole import Search, is_plain_data
from typeddev._runtime.device_types import specs

_T = TypeVar("_T")
_PLACED = (torch.Tensor, torch.device, nn.Module, torch.fx.Proxy)


def assert_device(x: _T, device: object, /) -> _T:
    """Return `x`, after checking that it is on `device`.

    `device` is a type (`Cuda`, `Cuda[Literal[1]]`, `Cpu | Mps`), a device, its name or index, or a tensor.
    `x` is a tensor, a module, or a container of them.
    """
    __tracebackhide__ = True
    if isinstance(device, torch.fx.Proxy):
        return x
    if isinstance(device, (torch.device, str, int, torch.Tensor)):
        wanted = exact(device)
        places: tuple[specs.Place, ...] = ((wanted.type, wanted.index),)
    else:
        places = _places(device)
    for where, found in _devices("assert_device", x, ("the value", "")):
        if places and not specs.is_among(found, places):
            fail(f'td.assert_device(): {describe(where)} is on "{found}", but it must be on {specs.Spec(places)}')
            break
    return x


def assert_same_device(*values: object) -> None:
    """Check that all the tensors, modules and devices given, and those in containers, share one device.

    None is passed over, so optional tensors need no test first.
    """
    __tracebackhide__ = True
    first = None
    for position, value in enumerate(values, 1):
        if value is None:
            continue
        for where, device in _devices("assert_same_device", value, (f"argument {position}", "")):
            if first is None:
                first = (where, device)
            elif device != first[1]:
                fail(
                    f'td.assert_same_device(): {describe(where)} is on "{device}", '
                    f'but {describe(first[0])} is on "{first[1]}"'
                )
                return


@untraced
def _places(argument: Any) -> tuple[specs.Place, ...]:
    if argument is None:
        raise TypeError("td.assert_device() needs a device, and None is not one. Write td.assert_device(x, Cuda)")
    # A variable has no value outside a signature, so only its bound can be held to.
    spec = specs.parse(argument)
    if any(not variable.limits for variable in spec.variables):
        return ()
    return spec.places + tuple(place for variable in spec.variables for place in variable.limits)


def _devices(caller: str, value: Any, where: Where) -> list[tuple[Where, torch.device]]:
    if not (isinstance(value, _PLACED) or is_plain_data(value)):
        raise TypeError(
            f"td.{caller}() takes tensors, modules, devices and containers of them, "
            f'but {describe(where)} is of type "{type(value).__name__}"'
        )
    search = Search(counts_devices=True)
    search.visit(value, where, None, objects=0)
    return search.found


assert_device.__prepare_scriptable__ = lambda: scripted.assert_device  # type: ignore[attr-defined]
assert_same_device.__prepare_scriptable__ = lambda: scripted.assert_same_device  # type: ignore[attr-defined]
