"""The state of one pass over one entry point: a module's top level, a class, or a function."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

from typeddev._checker.domain import joins
from typeddev._checker.domain.conditions import Condition, Fact, Test
from typeddev._checker.domain.devices import CPU, CUDA, AbstractDevice, Extent, unknown
from typeddev._checker.domain.heap import Changes, Heap, Mark
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.snapshots import Snapshot
from typeddev._checker.domain.values import (
    Args,
    Cell,
    DeviceValue,
    Function,
    Instance,
    Items,
    Scope,
    Tensor,
    Untyped,
    Value,
)
from typeddev._checker.engine.obligations import CallSite, Obligation
from typeddev._checker.engine.registry import Models
from typeddev._checker.report import Hint, Span
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols.resolver import Resolver

# How many statements may be followed beyond the entry point's own. A program, which picks devices, is followed far, as
# its faults show only end to end; a method that picks one less so. In a library each function is an entry point itself.
PROGRAM_FUEL, METHOD_FUEL, LIBRARY_FUEL = 20_000, 1_500, 250
MAX_CALL_DEPTH = 24
MAX_REMEMBERED = 40  # variables, of those in scope at a factory
_Result = TypeVar("_Result")


class Interpreter(Protocol):
    """The one way back up, for the layers that the interpreter calls."""

    def call(self, run: Run, callee: Value, args: Args) -> Value: ...
    def call_function(
        self, run: Run, function: Function, args: Args, receiver: Value | None, follow: bool
    ) -> Value: ...
    def load(self, run: Run, owner: Value, name: str, node: Located) -> Value: ...
    def iterate(self, run: Run, value: Value, node: Located) -> Items: ...
    def rebind(self, run: Run, target: ast.expr, value: Value) -> None: ...
    def evaluate(self, run: Run, node: ast.expr, scope: Scope) -> Value: ...
    def finish_init(self, run: Run, instance: Instance, force: bool = False) -> bool: ...


class Engine(NamedTuple):
    """What all checks of a project share."""

    symbols: Resolver
    interpreter: Interpreter
    handlers: Mapping[type, Callable[[Run, Any], Any]]
    models: Models
    default_device_known: bool


class Check:
    """What the runs over one file share."""

    def __init__(self, engine: Engine, file: ParsedFile, backend: str) -> None:
        self.engine = engine
        self.file = file
        self.backend = backend
        self.extent = Extent()  # that of what is one value throughout an entry point
        self.asked_backend = False  # some code asked which GPU the machine has
        self.globals: dict[tuple[ParsedFile, str], Value] = {}  # the names that were resolved
        self.constants: dict[object, Value] = {}  # the values of global variables and class attributes
        self.shared = (
            Snapshot()
        )  # of the constants, so that what one entry point learns of them is not told to the next
        self.hints: dict[Span, Hint] | None = None  # for editors
        self.reveals: dict[Span, Hint] = {}
        self.summarising: tuple[ast.AST, ...] = ()  # the functions whose summaries wait for this check


class Exit(NamedTuple):
    """A `return`, `break` or `continue` that was reached."""

    changes: Changes
    condition: Condition | None
    value: Value
    node: ast.Return | None = None


class Loop(NamedTuple):
    start: Mark
    turn: Mark
    breaks: list[Exit]
    continues: list[Exit]


class Frame:
    def __init__(self, scope: Scope, function: Function | None, mark: Mark, parent: Frame | None = None) -> None:
        self.scope = scope
        self.function = function
        self.parent = parent
        self.mark = mark
        self.depth: int = parent.depth + 1 if parent else 0
        self.condition: Condition | None = parent.condition if parent else None
        self.calls: tuple[CallSite, ...] = ()
        self.is_proved_apart = False  # it is followed only for its effects, as it answers for its own gaps
        self.receiver: Value | None = None
        self.loop: Loop | None = None
        self.exits: list[Exit] = []
        self.yields: list[Value] = []


class Run:
    def __init__(self, check: Check, scope: Scope, function: Function | None = None) -> None:
        engine = check.engine
        self.check = check
        self.symbols, self.interpreter, self.models = engine.symbols, engine.interpreter, engine.models
        self._handlers = engine.handlers
        self.heap = Heap()
        self.frame = Frame(scope, function, self.heap.mark())
        self.is_annotated = False  # the entry point has a device signature; only `require.presume` and the judge ask
        self.meets_contracts = False  # it has held a value to a device annotation
        self.is_thorough = False  # it follows every call, and every loop to its fixed point
        self.extent = check.extent  # or that of the present turn of a loop
        self.is_program = False
        self.fuel = LIBRARY_FUEL
        self.spare_fuel = PROGRAM_FUEL  # for calls that a proof need not follow
        self.reserve = 0  # the part of either fuel that is kept for the calls which a proof needs
        self.serial = 0
        self.decisions = 0  # how many branches were settled by constants
        self.gpus_named = 0  # how often the code named a GPU outright
        self.muted = 0
        self.open_branches = 0  # how many branches the present flow is inside
        self.caught: frozenset[str] = frozenset()  # the errors that a `try` around the present flow expects
        self.obligations: list[Obligation] = []
        self.definitions: list[tuple[ast.stmt, Scope]] = []  # nested ones, to be checked as entry points later
        self.losses: dict[object, Span] = {}  # where unknown devices, and variables by scope and name, became unknown
        self.dropped: ast.expr | None = None  # the expression whose result is being thrown away
        default = CPU if engine.default_device_known else unknown("is made on a default device that is not known")
        self.state: Cell = {"default": DeviceValue(default), "current": DeviceValue(CUDA)}
        # A module that was all on its device at some mark, and those of its attributes that may prove to be parts.
        self.whole: tuple[Instance, Mark, list[Untyped]] | None = None
        self.device_contexts: list[DeviceValue] = []
        self.optional_devices: set[AbstractDevice] = set()  # variables that None for a device binds to the default
        self.gradient_hooks: list[tuple[Tensor, Args]] = []  # with their tensors, which a module may yet move
        self.recomputed: set[tuple[Scope, str]] = set()  # variables that a checkpoint reads again in the backward pass
        self.optimizers: set[Instance] = set()  # those that hold state for parameters which are not all known
        self.promises_compared = 0  # how many comparisons of callables' annotations are under way
        self.containers_called: set[Value] = set()  # modules whose parts are being called, as one may contain itself

    def eval(self, node: ast.expr) -> Value:
        value: Value = self._handlers[type(node)](self, node)
        return value

    def block(self, body: Sequence[ast.stmt]) -> bool:
        """Follow statements. False if the flow does not reach their end."""
        if self.frame.depth:
            self.fuel -= len(body)
        handlers = self._handlers
        for statement in body:  # noqa: SIM110  (a generator would cost a frame for each level of nesting)
            if not handlers[type(statement)](self, statement):
                return False
        return True

    def note_call(self, function: Function, given: dict[str, Value]) -> None:
        """Tell a run that watches calls of one that is about to be made, with its arguments by parameter."""

    def become_program(self) -> None:
        """Take the entry point for a program, as it turns out to pick devices itself."""
        if self.frame.depth:
            return
        budget = PROGRAM_FUEL if self.frame.receiver is None else METHOD_FUEL
        if self.is_thorough:
            self.reserve = min(self.reserve, PROGRAM_FUEL - budget)
        elif not self.is_program:
            self.is_program, self.fuel = True, budget

    def release_reserve(self) -> None:
        """Let any call spend all the fuel, as calls may now have effects that no signature states."""
        self.reserve = 0

    @contextmanager
    def sparing(self, is_optional: bool) -> Iterator[None]:
        """Follow optional code on a budget of its own, so that it cannot starve the code that a proof needs."""
        if is_optional:
            self.fuel, self.spare_fuel = self.spare_fuel, self.fuel
        try:
            yield
        finally:
            if is_optional:
                self.fuel, self.spare_fuel = self.spare_fuel, self.fuel

    def bind(self, name: str, value: Value) -> None:
        scope = self.frame.scope
        if scope.outer_names:
            scope = scope.outer_names.get(name, scope)
        self.heap.write(scope.names, name, value)

    def assume(self, test: ast.expr, *facts: Fact) -> None:
        """Take an assertion about devices to hold from here on."""
        self.frame.condition = Condition(Test(test, self.serial, True), True, facts, self.frame.condition)

    def forget_default_device(self) -> None:
        self.heap.write(self.state, "default", DeviceValue(unknown("is made on a default device that the code sets")))

    def origin(self, node: Located, why: str, is_default: bool = False, curable: bool = False) -> Origin:
        self.serial += 1
        scope, in_scope = self.frame.scope, None
        if curable:
            in_scope = _latest(scope.parent.names) if scope.parent and scope.is_inner else {}
            in_scope.update(_latest(scope.names))
        return Origin(scope.file, node, why, self.serial, in_scope, is_default)

    @property
    def default_device(self) -> AbstractDevice:
        return _device(self.device_contexts[-1] if self.device_contexts else self.state["default"])

    @property
    def current_gpu(self) -> AbstractDevice:
        return _device(self.state["current"])

    @property
    def is_at_root(self) -> bool:
        return not self.frame.depth and not self.muted

    def perhaps(self, step: Callable[[], _Result]) -> _Result:
        """Follow code that may not run."""
        mark = self.heap.mark()
        result = step()
        if changes := self.heap.take(mark):
            joins.merge(self.heap, mark, [FlowEnd({}), FlowEnd(changes)])
        return result

    @contextmanager
    def muting(self, on: bool = True) -> Iterator[None]:
        self.muted += on
        try:
            yield
        finally:
            self.muted -= on


def _device(value: Value) -> AbstractDevice:
    return value.device if isinstance(value, DeviceValue) else unknown()


def _latest(names: Cell) -> Cell:
    """Return the first variables, which are the parameters, and the last."""
    if len(names) <= 2 * MAX_REMEMBERED:
        return dict(names)
    ends = (names.items(), reversed(names.items()))
    return dict(pair for end in ends for pair in itertools.islice(end, MAX_REMEMBERED))
