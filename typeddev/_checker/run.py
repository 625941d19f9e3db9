"""The state of one pass over one root: a module's top level, or a function with nothing known of its callers."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from typeddev._checker import dispatch
from typeddev._checker.devices import CPU, Where
from typeddev._checker.guards import Guard
from typeddev._checker.heap import Changes, Heap, Mark
from typeddev._checker.values import Cell, Device, Function, Located, Origin, Scope, Value

if TYPE_CHECKING:
    from typeddev._checker.check import Check
    from typeddev._checker.faults import Fault

# How many statements may be followed beyond the root's own. A program that places its data is followed far, as its
# faults show only end to end. Elsewhere each function is a root itself, and callees matter only for what they return.
DEEP_FUEL, DEEP_CALLS = 20_000, 14
SHALLOW_FUEL, SHALLOW_CALLS = 250, 3


class Exit(NamedTuple):
    """A `return`, `break` or `continue` that was reached."""

    changes: Changes
    guard: Guard | None
    value: Value


class Loop(NamedTuple):
    start: Mark
    turn: Mark
    breaks: list[Exit]
    continues: list[Exit]


class Frame:
    def __init__(
        self, scope: Scope, function: Function | None, parent: Frame | None, call: Located | None, mark: Mark
    ) -> None:
        self.scope = scope
        self.function = function
        self.parent = parent
        self.call = call  # in the parent's file
        self.mark = mark
        self.depth: int = parent.depth + 1 if parent else 0
        self.guard: Guard | None = parent.guard if parent else None
        self.receiver: Value | None = None
        self.loop: Loop | None = None
        self.is_result_needed = False
        self.unneeded: ast.expr | None = None  # the expression being returned to a caller that has no use for it
        self.exits: list[Exit] = []
        self.yields: list[Value] = []


class Run:
    def __init__(self, check: Check, scope: Scope, function: Function | None = None, deep: bool = False) -> None:
        self.check = check
        self.heap = Heap()
        self.frame = Frame(scope, function, None, None, self.heap.mark())
        self.deep = deep
        self.fuel, self.max_depth = (DEEP_FUEL, DEEP_CALLS) if deep else (SHALLOW_FUEL, SHALLOW_CALLS)
        self.serial = 0
        self.decisions = 0  # how many branches were settled by constants
        self.muted = 0
        self.faults: list[Fault] = []
        self.operations: list[tuple[Located, Sequence[Where]]] = []
        self.definitions: list[tuple[ast.stmt, Scope]] = []  # nested ones, to be checked as roots later
        self.dropped: ast.expr | None = None  # the expression whose result is being thrown away
        self.state: Cell = {"default": Device(CPU if check.default_device_known else None)}
        self.device_contexts: list[Device] = []
        self.sequentials: set[Value] = set()  # those being called, as one may contain itself

    def eval(self, node: ast.expr) -> Value:
        return dispatch.EXPRESSIONS[type(node)](self, node)

    def block(self, body: Sequence[ast.stmt]) -> bool:
        """Follow statements. False if the flow does not reach their end."""
        if self.frame.depth:
            self.fuel -= len(body)
        handlers: dict[type, Any] = dispatch.STATEMENTS
        for statement in body:  # noqa: SIM110  (a generator would cost a frame for each level of nesting)
            if not handlers[type(statement)](self, statement):
                return False
        return True

    def origin(self, node: Located, why: str, is_default: bool = False, curable: bool = False) -> Origin:
        self.serial += 1
        scope = self.frame.scope
        names = {**scope.parent.names, **scope.names} if curable and scope.parent and scope.is_inner else None
        names = dict(scope.names) if curable and names is None else names
        return Origin(scope.unit, node, why, self.serial, names, is_default)

    @property
    def default_device(self) -> Where:
        device = self.device_contexts[-1] if self.device_contexts else self.state["default"]
        return device.where if isinstance(device, Device) else None

    @property
    def is_at_root(self) -> bool:
        return not self.frame.depth and not self.muted

    @contextmanager
    def muting(self, on: bool = True) -> Iterator[None]:
        self.muted += on
        try:
            yield
        finally:
            self.muted -= on
