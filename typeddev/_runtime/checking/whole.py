"""Where a whole object is: a module, a batch, an optimizer or anything else that holds tensors.

Dynamo traces this code too.
"""

from __future__ import annotations

import functools
from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.distributions import Distribution
from torch.nn.utils.rnn import PackedSequence
from torch.optim import Optimizer

from typeddev._runtime.base.contents import ELSEWHERE, MAPPINGS, SEQUENCES, Step, contents, is_a
from typeddev._runtime.base.devices import exact
from typeddev._runtime.base.dynamo import untraced
from typeddev._runtime.checking.checks import Check, Placed
from typeddev._runtime.checking.violations import Bindings, Violation, Where

_WITH_HOST_SCALARS = (Optimizer, Distribution)  # torch keeps a step count or a temperature on the CPU
_MOST_OBJECTS = 4  # of unknown classes, one inside the other: a trainer leads everywhere
_MOST_STEPS = 100


@dataclass(eq=False)
class ModuleOn(Placed):
    """`Block[X]`, or the `self` of a module's method. One tensor speaks for the module."""

    cls: type = nn.Module
    spans: bool = False  # the class has another device variable, so the first tensor may be on that

    def handles(self, value: Any) -> bool:
        return isinstance(value, self.cls)

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        device = module_device(value) if isinstance(value, self.cls) else None
        if device is None or (self.spans and len(devices_of(value)) > 1):
            return None
        return self.place(device, where, bindings)


@dataclass(eq=False)
class AllOn(Placed):
    """`On[T, X]`."""

    classes: tuple[type, ...]
    inner: Check | None  # what T itself declares

    def handles(self, value: Any) -> bool:
        return isinstance(value, self.classes)

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        search = Search()
        search.visit(value, where, self.inner, _MOST_OBJECTS)
        for part, device in search.found:
            if (violation := self.place(device, part, bindings)) is not None:
                return violation
        return None if self.inner is None else self.inner.run(value, where, bindings)

    def parts(self) -> list[Check]:
        return [] if self.inner is None else [self.inner]


class Search:
    """Finds each device that a value has a part on, with the first such part.

    A module's parts are what it registers, since only those move with it. What is declared elsewhere is passed over.
    """

    def __init__(self, counts_devices: bool = False) -> None:
        self.found: list[tuple[Where, torch.device]] = []
        self.devices: list[torch.device] = []
        self._counts_devices = counts_devices  # whether a `torch.device` is a part
        self._is_traced = torch.compiler.is_dynamo_compiling()
        self._seen: dict[int, int] = {}

    def visit(self, value: Any, where: Where, declared: Check | None, objects: int, scalars: bool = True) -> None:
        """`objects` is how many of unknown classes may still be entered, and `scalars` whether the CPU's count."""
        if declared is not None and declared.settles(value):
            return
        if isinstance(value, torch.Tensor):
            if scalars or value.ndim != 0 or value.device.type != "cpu":
                self._note(value.device, where)
        elif isinstance(value, nn.Module):
            self.visit_module(value, where)
        elif isinstance(value, torch.device):
            if self._counts_devices:
                self._note(exact(value), where)
        elif isinstance(value, torch.Generator):
            is_attribute = any(isinstance(step, str) for step in where[2:])  # an object may well draw on the CPU
            if objects and not (is_attribute or self._is_traced):
                self._note(exact(value.device), where)
        elif len(where) < _MOST_STEPS and self._is_new(value, objects):
            self._enter(value, where, declared, objects, scalars)

    def visit_module(self, module: Any, where: Where, without: tuple[str, ...] = ()) -> None:
        if not hasattr(module, "_modules") or not self._is_new(module, 0):
            return
        without += declared_apart(type(module))
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                if isinstance(tensor, torch.Tensor) and tensor.device not in self.devices and name not in without:
                    self._note(tensor.device, (*where, f".{name}"))
        for name, child in module._modules.items():
            if name not in without:
                self.visit_module(child, (*where, f".{name}"))

    def _enter(self, value: Any, where: Where, declared: Check | None, objects: int, scalars: bool) -> None:
        is_known = is_plain_data(value)
        if (not is_known and (objects == 0 or self._is_traced)) or isinstance(value, (*ELSEWHERE, torch.fx.Proxy)):
            return
        if not (is_known or isinstance(value, (Mapping, *_WITH_HOST_SCALARS))):
            objects -= 1
        apart = declared_apart(type(value))
        scalars = scalars and not isinstance(value, _WITH_HOST_SCALARS)
        for step, item in _traced_contents(value) if self._is_traced else contents(value):
            if not (apart and _field(value, step) in apart):
                inner = None if declared is None else declared.at(value, step)
                self.visit(item, (*where, step), inner, objects, scalars)

    def _is_new(self, value: Any, objects: int) -> bool:
        if self._is_traced:
            return True
        is_new = self._seen.get(id(value), -1) < objects
        if is_new:
            self._seen[id(value)] = objects
        return is_new

    def _note(self, device: torch.device, where: Where) -> None:
        if device not in self.devices:
            self.devices.append(device)
            self.found.append((where, device))


def is_plain_data(value: Any) -> bool:
    """Whether the value is a container or a dataclass."""
    return isinstance(value, (*MAPPINGS, *SEQUENCES)) or hasattr(type(value), "__dataclass_fields__")


def devices_of(module: Any, without: tuple[str, ...] = ()) -> list[torch.device]:
    """The devices of a module's parameters and buffers, but for the attributes with these names."""
    search = Search()
    search.visit_module(module, (), without)
    return search.devices


def module_device(module: Any) -> torch.device | None:
    """The device of a module's first parameter or, failing that, buffer, among those not declared to be elsewhere."""
    device = _first(module, "_parameters")
    return _first(module, "_buffers") if device is None else device


def _first(module: Any, table: str) -> torch.device | None:
    # Several times faster than `next(module.parameters())`, and safe before `Module.__init__` has run.
    if not hasattr(module, "_modules"):
        return None
    apart = declared_apart(type(module))
    for name, tensor in getattr(module, table).items():
        if isinstance(tensor, torch.Tensor) and name not in apart:
            return tensor.device
    for name, child in module._modules.items():
        if name not in apart and (device := _first(child, table)) is not None:
            return device
    return None


@untraced
def declared_apart(cls: type) -> tuple[str, ...]:
    """The fields that a class declares on some device other than its own."""
    return _declared_apart(cls)


@functools.lru_cache(maxsize=4096)
def _declared_apart(cls: type) -> tuple[str, ...]:
    from typeddev._runtime.checking.planner import Planner  # it builds the checks above

    return ("batch_sizes",) if issubclass(cls, PackedSequence) else Planner().declared_apart(cls)


def _field(value: Any, step: Step) -> Any:
    if isinstance(step, str):
        return step[1:]
    return value._fields[step[0]] if is_a(value, tuple) and hasattr(value, "_fields") else step[0]


def _traced_contents(value: Any) -> list[tuple[Step, Any]]:
    """Dynamo can read containers and dataclasses, and only by their own methods."""
    if isinstance(value, MAPPINGS):
        return [((key,), item) for key, item in (value.data if isinstance(value, UserDict) else value).items()]
    if isinstance(value, SEQUENCES):
        return [((index,), item) for index, item in enumerate(value)]
    return [(f".{name}", getattr(value, name, None)) for name in getattr(type(value), "__dataclass_fields__", ())]
