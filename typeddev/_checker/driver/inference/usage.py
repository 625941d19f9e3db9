"""Watch the check of a file, and note what each function does with its parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import AbstractDevice, ConcreteDevice, InferredDevice
from typeddev._checker.domain.values import (
    UNKNOWN,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Maybe,
    Parameter,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    unwrap,
)
from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.driver.inference import facts
from typeddev._checker.driver.inference.facts import Devices
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.engine.run import Check, Engine, Run
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS

MAX_DEPTH = 4


class Usage:
    """The values that one function, or the top level, works with."""

    def __init__(self, function: Function | None, parameters: dict[str, Value], receiver: Value | None) -> None:
        self.function, self.receiver = function, receiver
        self.parameters = {name: value for name, value in parameters.items() if value is not receiver}
        self.values: dict[ast.expr, list[Value]] = {}  # what each of its own expressions came to, on each turn
        self.calls: list[tuple[Function, dict[str, Value]]] = []
        self.obligations: Sequence[Obligation] = ()
        self.falls_off = False
        held = [receiver] if isinstance(receiver, Instance) else []
        given = (device for value in (*held, *self.parameters.values()) for device, _ in _placed(value))
        self._numbers = {device: number for number, device in enumerate(given)}
        self._given = frozenset(self._numbers)
        self.home = self.devices(*held)
        self.initial = {name: self.devices(value) for name, value in self.parameters.items()}

    def devices(self, *values: Value) -> Devices:
        """Number the devices of values. One that only follows another, as a part's does the whole's, goes by that."""
        found: set[int] = set()
        for device, is_default in (each for value in values for each in _placed(value)):
            source = device
            while isinstance(source, InferredDevice) and source.parent and source not in self._given:
                source = source.parent
            found.update(self._number(each, is_default) for each in lattice.members(source))
        return frozenset(found)

    def _number(self, device: AbstractDevice, is_default: bool) -> int:
        if device is devices.CPU:
            return facts.DEFAULT if is_default else facts.CPU
        if isinstance(device, ConcreteDevice):
            return facts.GPU
        return self._numbers.setdefault(device, id(device))

    def devices_of(self, *nodes: ast.expr | None) -> Devices:
        return self.devices(*(value for node in nodes if node for value in self.values.get(node, ())))


def _placed(value: Value, depth: int = 0) -> Iterator[tuple[AbstractDevice, bool]]:
    """Yield each device that a value may be on, and whether it is there only because the code named none."""
    value = unwrap(value)
    if isinstance(value, (Tensor, Untyped, DeviceValue)):
        own = getattr(value, "origin", None)
        for each in lattice.alternatives(value.device):
            origin = each.origin or own
            if each.device is not devices.UNREACHED:
                yield each.device, bool(origin and origin.is_default)
    elif isinstance(value, Instance) and (home := module_device(value)):
        yield from ((device, True) for device in lattice.members(home))
    elif isinstance(value, (Seq, Dict)) and depth < MAX_DEPTH:
        for member in members(value):
            yield from _placed(member, depth + 1)


def members(container: Seq | Dict) -> tuple[Value, ...]:
    if isinstance(container, Seq):
        return container.items.members
    return (*container.entries.known.values(), *container.entries.rest)


def _frozen(value: Value, depth: int = 0) -> Value:
    """Copy a value, so that it stays as it is when the heap is undone."""
    if not isinstance(value, (Maybe, Parameter, Seq, Dict)):
        return value
    if isinstance(value, Maybe):
        return Maybe(_frozen(value.value, depth)) if type(value) is Maybe else value
    if isinstance(value, Parameter):
        return value.tensor
    if depth >= MAX_DEPTH:
        return UNKNOWN
    if isinstance(value, Dict):
        return Dict({number: _frozen(member, depth + 1) for number, member in enumerate(members(value))})
    copy = Seq(tuple(_frozen(member, depth + 1) for member in value.items.members), True, value.kind, value.fields)
    copy.items.exact = value.items.exact  # set afterwards, which leaves the members' devices unmarked
    return copy


class _WatchedRun(Run):
    def __init__(self, check: Check, scope: Scope, usages: dict[ast.AST, Usage]) -> None:
        super().__init__(check, scope)
        self._usages = usages
        self._usage: Usage | None = None

    def block(self, body: Sequence[ast.stmt]) -> bool:
        frame, function, file = self.frame, self.frame.function, self.check.file
        node = function.node if function else file.tree
        if frame.depth or body is not node.body or node in self._usages or frame.scope.file is not file:
            return super().block(body)
        is_own = function is not None and isinstance(node, FUNCTIONS)
        usage = self._usage = Usage(function, dict(frame.scope.names) if is_own else {}, frame.receiver)
        start = len(self.obligations)
        try:
            usage.falls_off = super().block(body)
        finally:
            self._usage = None
        usage.obligations = self.obligations[start:]
        self._usages[node] = usage
        return usage.falls_off

    def note_call(self, function: Function, given: dict[str, Value]) -> None:
        if self._usage and isinstance(function.node, FUNCTIONS) and not function.scope.file.is_installed:
            self._usage.calls.append((function, {name: _frozen(value) for name, value in given.items()}))

    def eval(self, node: ast.expr) -> Value:
        value: Value = self._handlers[type(node)](self, node)
        if self._usage and not self.frame.depth:
            self._usage.values.setdefault(node, []).append(_frozen(value))
        return value


class WatchedCheck(FileCheck):
    def __init__(self, engine: Engine, file: ParsedFile, backends: Sequence[str]) -> None:
        self.usages: dict[ast.AST, Usage] = {}
        super().__init__(engine, file, backends)

    @contextmanager
    def _running(self, scope: Scope) -> Iterator[Run]:
        run = _WatchedRun(self.check, scope, self.usages)
        start = run.heap.mark()
        yield run
        run.heap.undo(start)
