"""A run that notes each step at which the host may wait. It sees only expressions and their values."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from typeddev._checker.domain import lattice
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.values import (
    FALSE,
    UNKNOWN,
    Args,
    Function,
    Instance,
    Namespace,
    Ref,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine.run import Check, Frame, Run
from typeddev._checker.report import Span
from typeddev._checker.source.syntax import Located
from typeddev._checker.waits import guards, indices, registries, steps
from typeddev._checker.waits.steps import Steps
from typeddev._rules import table
from typeddev._rules.waits import Cause

SEARCH_FUEL = 2_000  # the callees' statements that are followed from a root, where no proof needs them
_PYTHON = "int float bool complex range str repr format print any all min max sorted"
_READING = frozenset(_PYTHON.split())
# Waits are sought in ordinary runs, where sizes are numbers. Code that is being traced makes tensors of them.
_RECORDING = frozenset({"torch.jit.is_tracing", "torch.onnx.is_in_onnx_export", "torchvision._is_tracing"})
_SYNCHRONIZING = frozenset(f"torch.{module}.synchronize" for module in ("cuda", "mps", "xpu", "accelerator"))


class Sighting(NamedTuple):
    """A step that may wait. It is judged once its entry point has been followed, and all evidence is in."""

    what: str
    step: Callable[[Steps], None]
    condition: Condition | None
    path: tuple[Span, ...]  # the calls that lead from the entry point to the step, and the step
    callees: tuple[Function, ...]  # of those calls
    guard: Span | None


class WatchingRun(Run):
    def __init__(self, check: Check, scope: Scope) -> None:
        super().__init__(check, scope)
        self.sightings: list[Sighting] = []
        self._values: dict[tuple[int, ast.AST], Value] = {}  # the latest of each expression, by the depth of its frame
        self._tested: set[ast.AST] = set()  # the expressions whose truth is taken
        self._iterated: set[ast.AST] = set()
        self._guard: Span | None = None

    def block(self, body: Sequence[ast.stmt]) -> bool:
        outer, frame = self._guard, self.frame
        function = frame.function
        if function and body is function.node.body:
            self._enter_guards(getattr(function.node, "decorator_list", ()), function.scope)
            self.reserve = self.reserve if frame.depth else min(self.reserve, max(self.fuel - SEARCH_FUEL, 0))
        try:
            return all(map(self._statement, body))
        finally:
            self._guard = outer

    def _enter_guards(self, candidates: Sequence[ast.expr], scope: Scope) -> None:
        for each in candidates:
            if guards.minds_waits(self.symbols, each, scope):
                self._guard = scope.file.span(each)

    def _statement(self, node: ast.stmt) -> bool:
        outer = self._guard
        if isinstance(node, (ast.If, ast.While, ast.Assert)):
            self._tested.add(node.test)
        elif isinstance(node, ast.For):
            self._iterated.add(node.iter)
        elif isinstance(node, ast.With):
            self._enter_guards([item.context_expr for item in node.items], self.frame.scope)
        if isinstance(node, ast.Assert):  # its message is made only on the way to an error
            node = ast.copy_location(ast.Assert(node.test, None), node)
        with self.muting(isinstance(node, ast.Raise)):
            is_reached = super().block([node])
        self._guard = outer
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._store(target, self._value(node.value))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Subscript):
            self._subscript(node.target)
        return is_reached

    def eval(self, node: ast.expr) -> Value:
        self._tested.update(_tested_parts(node, node in self._tested))
        value = super().eval(node)
        if isinstance(node, ast.Name) and type(value) is Untyped:
            value = registries.as_made(self, node) or value
        if isinstance(node, ast.Call):
            value = self._call(node, value)
        elif isinstance(node, ast.Subscript):
            self._subscript(node)
        elif isinstance(node, ast.Compare):
            value = self._comparison(node, value)
        elif isinstance(node, ast.BinOp):
            value = indices.of_operator(node.op, [self._value(node.left), self._value(node.right)], value)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            value = indices.of_inversion(value)
        elif isinstance(node, ast.JoinedStr):
            shown = [self._value(part.value) for part in node.values if isinstance(part, ast.FormattedValue)]
            self._note(node, "Formatting a tensor", lambda at: at.read(shown))
        is_unsure = isinstance(node, ast.Call) and not isinstance(value, Untyped) and steps.may_be_number(value)
        if node in self._tested and not (is_unsure or isinstance(node, ast.BoolOp)):
            self._note(node, "Testing a tensor", lambda at: at.test(value))
        self._values[self.frame.depth, node] = value
        return indices.turns(value) if node in self._iterated else value

    def _value(self, node: ast.expr) -> Value:
        return self._values.get((self.frame.depth, node), UNKNOWN)

    def _note(self, node: Located, what: str, step: Callable[[Steps], None]) -> None:
        frame = self.frame
        if not self.muted:
            path = (*(call.file.span(call.node) for call in frame.calls), frame.scope.file.span(node))
            callees = tuple(_callees(frame))[::-1]
            self.sightings.append(Sighting(what, step, frame.condition, path, callees, self._guard))

    def _subscript(self, node: ast.Subscript) -> None:
        container, index = self._value(node.value), self._value(node.slice)
        self._note(node, "Indexing", lambda at: at.select(container, index))

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Subscript):
            container, index = self._value(target.value), self._value(target.slice)
            self._note(target, "Assigning through an index", lambda at: at.store(container, index, value))
        elif isinstance(target, (ast.Tuple, ast.List)):
            members = value.items.members if isinstance(value, Seq) and value.items.exact else ()
            for element, member in zip(target.elts, members, strict=False):
                self._store(element, member)

    def _comparison(self, node: ast.Compare, result: Value) -> Value:
        operands = list(map(self._value, (node.left, *node.comparators)))
        if isinstance(node.ops[0], (ast.In, ast.NotIn)):
            member, container = operands[:2]
            if steps.is_tensor(container) or isinstance(unwrap(container), Seq):
                self._note(node, '"in"', lambda at: at.read(filter(steps.is_tensor, (member, container))))
        elif len(node.ops) > 1 and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            self._note(node, "A chain of comparisons", lambda at: at.read(filter(steps.is_tensor, operands[:2])))
        return indices.of_comparison(node, operands, result)

    def _call(self, node: ast.Call, result: Value) -> Value:
        name, receiver = self._callee(node.func)
        if not name:
            return result
        if name in _RECORDING:
            return FALSE
        args, verb = self._arguments(node, receiver), name.rpartition(".")[2]
        what = f'".{verb}()"' if receiver else f'"{name.replace("torch.nn.functional.", "F.")}"'
        if name in _READING or name.startswith("math."):
            self._note(node, what, lambda at: at.read(args.values))
        elif name == "torch.save":
            self._note(node, what, lambda at: at.download(args.values[:1]))
        elif name in _SYNCHRONIZING:
            self._note(node, what, lambda at: at.effects.wait(Cause.REQUEST))
        elif table.operation(name) or table.layer(name):
            self._note(node, what, partial(Steps.call, name=name, args=args, result=result))
            result = _as_tensor_result(receiver, result)
            return indices.of_call(verb, args.get(0) or UNKNOWN, "dtype" in args.keywords, result)
        return result

    def _callee(self, node: ast.expr) -> tuple[str, Value | None]:
        """Name what is called as the rule table would, and give a method's receiver."""
        callee = self._value(node)
        if isinstance(node, ast.Attribute):
            owner = unwrap(self._value(node.value))
            if isinstance(owner, Tensor) or (type(owner) is Untyped and not owner.is_module):
                return f"Tensor.{node.attr}", owner
            if isinstance(owner, (Ref, Namespace)):
                callee = self.interpreter.load(self, owner, node.attr, node)
            elif isinstance(owner, Instance):
                callee = unwrap(owner.attrs.get(node.attr, UNKNOWN))
        if isinstance(callee, Instance):
            return callee.kind if callee.cls is None else "", None
        if not isinstance(callee, Ref):
            return "", None
        return callee.name.replace("typeddev.", "torch.").replace("torch.Tensor.", "Tensor."), None

    def _arguments(self, node: ast.Call, receiver: Value | None) -> Args:
        starred = [at for at, each in enumerate(node.args) if isinstance(each, ast.Starred)]
        values = [*filter(None, [receiver]), *map(self._value, node.args[: min(starred, default=None)])]
        keywords = {each.arg: self._value(each.value) for each in node.keywords if each.arg}
        return Args(node, values, keywords, (UNKNOWN,) if starred else None, len(keywords) < len(node.keywords))


def _as_tensor_result(receiver: Value | None, result: Value) -> Value:
    """Take a method that arrays have too, such as `any`, for a tensor's. Where it waits, its device is what counts."""
    if not (isinstance(receiver, Untyped) and isinstance(result, Untyped)) or result is receiver:
        return result
    is_array = result.device is receiver.device and any(each.holds_array for each in lattice.inferred(result.device))
    return (is_array and as_tensor(result)) or result


def _tested_parts(node: ast.expr, is_tested: bool) -> Sequence[ast.expr]:
    if isinstance(node, ast.BoolOp):
        return node.values if is_tested else node.values[:-1]
    if isinstance(node, ast.IfExp):
        return [node.test]
    if isinstance(node, ast.UnaryOp):
        return [node.operand] if isinstance(node.op, ast.Not) else []
    return [test for clause in getattr(node, "generators", ()) for test in clause.ifs]


def _callees(frame: Frame) -> Iterator[Function]:
    while frame.parent and frame.function:
        yield frame.function
        frame = frame.parent
