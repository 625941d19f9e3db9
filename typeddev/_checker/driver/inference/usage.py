"""Watch the check of a file, and note what each function does with its parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import AbstractDevice, InferredDevice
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
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.engine.run import Check, Engine, Run
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._rules.model import Role

MAX_DEPTH = 4
_MOVES = ("to", "cuda", "xpu", "cpu", "type_as")


class Usage:
    """Of one function, followed with nothing known of its callers."""

    def __init__(self, function: Function, parameters: dict[str, Value], receiver: Value | None) -> None:
        self.function = function
        self.parameters = {name: value for name, value in parameters.items() if value is not receiver}
        self.home = module_device(receiver) if isinstance(receiver, Instance) and receiver.is_module else None
        self.devices = {name: frozenset(devices_in(value)) for name, value in self.parameters.items()}
        self.values: dict[ast.expr, list[Value]] = {}  # what each of its own expressions came to, on each turn
        self.obligations: Sequence[Obligation] = ()
        self.falls_off = False
        self._given = frozenset().union(*self.devices.values())

    def sources(self, value: Value) -> set[AbstractDevice]:
        """The devices of a value. One that only follows another, as a part's follows the whole's, goes by that."""
        found: set[AbstractDevice] = set()
        for device in devices_in(value):
            source: AbstractDevice = device
            while isinstance(source, InferredDevice) and source.parent and source not in self._given:
                source = source.parent
            found |= lattice.members(source)
        return found

    def sources_of(self, node: ast.expr | None) -> set[AbstractDevice]:
        return {device for value in self.values.get(node, ()) for device in self.sources(value)} if node else set()

    def operands(self) -> Iterator[set[AbstractDevice]]:
        """Devices that must be one."""
        for obligation in self.obligations:
            if obligation.rule is Rule.MEET:
                bound = (tensor for role, tensor in obligation.operands if role not in (Role.FREE, Role.CPU))
                yield {device for tensor in bound for device in self.sources(tensor)}

    def meetings(self) -> Iterator[set[AbstractDevice]]:
        """Devices that must be one, or that go together into code that is not followed."""
        yield from self.operands()
        for node, values in self.values.items():
            is_unknown = any(value is UNKNOWN or isinstance(value, Untyped) for value in values)
            if isinstance(node, ast.Call) and is_unknown and syntax.last_name(node) not in _MOVES:
                given = (*node.args, *(keyword.value for keyword in node.keywords))
                yield {device for argument in given for device in self.sources_of(argument)}

    def moved(self) -> set[AbstractDevice]:
        """The devices that tensors are taken from."""
        moves = (node for node in self.values if isinstance(node, ast.Call) and syntax.last_name(node) in _MOVES)
        return {device for node in moves for device in self.sources_of(syntax.receiver(node)) - self.sources_of(node)}

    def needing_cpu(self) -> set[AbstractDevice]:
        """The devices that must be the CPU on every path."""
        needs = (each for each in self.obligations if each.rule is Rule.ON_CPU and each.condition is None)
        return {each.operands[0].tensor.device for each in needs}


def devices_in(value: Value, depth: int = 0) -> Iterator[AbstractDevice]:
    value = unwrap(value)
    if isinstance(value, (Tensor, Untyped, DeviceValue)):
        yield from lattice.members(value.device)
    elif isinstance(value, Instance) and (home := module_device(value)):
        yield from lattice.members(home)
    elif isinstance(value, (Seq, Dict)) and depth < MAX_DEPTH:
        for member in members(value):
            yield from devices_in(member, depth + 1)


def members(container: Seq | Dict) -> tuple[Value, ...]:
    if isinstance(container, Seq):
        return container.items.members
    return (*container.entries.known.values(), *container.entries.rest)


def _frozen(value: Value, depth: int = 0) -> Value:
    """A copy that stays as it is when the heap is undone."""
    if isinstance(value, Maybe):
        return Maybe(_frozen(value.value, depth))
    if isinstance(value, Parameter):
        return value.tensor
    if isinstance(value, (Seq, Dict)) and depth >= MAX_DEPTH:
        return UNKNOWN
    if isinstance(value, Seq):
        items = tuple(_frozen(member, depth + 1) for member in value.items.members)
        copy = Seq((), True, value.kind, value.fields)
        copy.cell[0] = type(value.items)(items, True)
        copy.items.exact = value.items.exact  # set afterwards, which leaves the members' devices unmarked
        return copy
    if isinstance(value, Dict):
        return Dict({number: _frozen(member, depth + 1) for number, member in enumerate(members(value))})
    return value


class _WatchedRun(Run):
    def __init__(self, check: Check, scope: Scope, watched: WatchedCheck) -> None:
        super().__init__(check, scope)
        self._usages, self._callers = watched.usages, watched.callers
        self._usage: Usage | None = None

    def block(self, body: Sequence[ast.stmt]) -> bool:
        frame, function = self.frame, self.frame.function
        if (
            frame.depth
            or function is None
            or not isinstance(function.node, FUNCTIONS)
            or body is not function.node.body
        ):
            return super().block(body)
        usage = self._usage = Usage(function, dict(frame.scope.names), frame.receiver)
        start = len(self.obligations)
        try:
            usage.falls_off = super().block(body)
        finally:
            self._usage = None
        usage.obligations = self.obligations[start:]
        self._usages[function.node] = usage
        return usage.falls_off

    def note_call(self, function: Function, given: dict[str, Value]) -> None:
        self._callers.setdefault(function.node, []).append((self.frame.function, dict(given)))

    def eval(self, node: ast.expr) -> Value:
        value = super().eval(node)
        if self._usage and not self.frame.depth:
            self._usage.values.setdefault(node, []).append(_frozen(value))
        return value


class WatchedCheck(FileCheck):
    def __init__(self, engine: Engine, file: ParsedFile, backend: str) -> None:
        self.usages: dict[ast.AST, Usage] = {}
        # For each function: those that call it (None for the top level), and with what.
        self.callers: dict[ast.AST, list[tuple[Function | None, dict[str, Value]]]] = {}
        super().__init__(engine, file, [backend])

    @contextmanager
    def _running(self, scope: Scope) -> Iterator[Run]:
        run = _WatchedRun(self.check, scope, self)
        start = run.heap.mark()
        yield run
        run.heap.undo(start)
