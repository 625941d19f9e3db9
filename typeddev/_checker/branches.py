"""Conditions: follow the side that constants decide, or both sides and then their join."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from typeddev._checker import joins, variables
from typeddev._checker.classes import Class
from typeddev._checker.devices import Symbol
from typeddev._checker.dispatch import handles
from typeddev._checker.guards import Guard
from typeddev._checker.heap import Changes, Mark
from typeddev._checker.values import (
    ARRAY,
    DEVICE_TEST,
    NONE,
    NUMBER,
    UNKNOWN,
    Const,
    Dict,
    Function,
    Instance,
    Maybe,
    Opaque,
    Ref,
    Seq,
    Tensor,
    Value,
    as_tensor,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Exit, Run

MAX_GUARDED_STATEMENTS = 3


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Seq):
        return bool(value.items.members) if value.items.exact else None
    if isinstance(value, Dict):
        return None if value.entries.rest or value.entries.known else False
    if isinstance(value, (Function, Class)) or (
        isinstance(value, Instance) and value.cls and not value.cls.find("__len__")
    ):
        return True
    return None


def guard(run: Run, test: ast.expr, value: Value) -> Guard:
    return Guard(test, value is DEVICE_TEST, run.serial, run.frame.guard)


def deciding(exits: Sequence[Exit], base: Guard | None) -> Guard | None:
    """Of the tests that told several exits apart, the one that their join must heed."""
    found = []
    for exit_ in exits:
        under = exit_.guard
        while under and under is not base:
            found.append(under)
            under = under.outer
    return max(found, key=lambda g: (g.reads_device, g.is_about_placement, -g.serial), default=None)


def narrow(run: Run, test: ast.expr, outcome: bool) -> None:
    """Revise a variable by what a test's outcome says of it."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        narrow(run, test.operand, not outcome)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == outcome:
        for part in test.values:
            narrow(run, part, outcome)
    elif (
        isinstance(test, ast.Compare)
        and isinstance(test.left, ast.Name)
        and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    ):
        value = run.frame.scope.names.get(test.left.id)
        other = test.comparators[0]
        if isinstance(value, (Maybe, Opaque)) and isinstance(other, ast.Constant) and other.value is None:
            if isinstance(test.ops[0], ast.Is) == outcome:
                variables.bind(run, test.left.id, NONE)
            elif isinstance(value, Maybe):
                variables.bind(run, test.left.id, value.value)
    elif isinstance(test, ast.Call) and test.args and isinstance(test.args[0], ast.Name):
        _narrow_type(run, test, test.args[0].id, outcome)


def _narrow_type(run: Run, test: ast.Call, name: str, outcome: bool) -> None:
    value = run.frame.scope.names.get(name)
    value = value.value if isinstance(value, Maybe) else value
    called = test.func.attr if isinstance(test.func, ast.Attribute) else getattr(test.func, "id", "")
    if not isinstance(value, (Opaque, Tensor)) or called not in ("isinstance", "is_tensor"):
        return
    kind = run.eval(test.args[1]) if len(test.args) > 1 else Ref("torch.Tensor")
    names = [getattr(member, "name", "") for member in (kind.items.members if isinstance(kind, Seq) else (kind,))]
    if outcome and names == ["torch.Tensor"]:
        variables.bind(run, name, as_tensor(value) or UNKNOWN)
        if isinstance(value.where, Symbol):
            value.where.solid = True
    elif outcome == ("torch.Tensor" not in names) and "torch.nn.Parameter" not in names:
        is_sequence = outcome and set(names) <= {"list", "tuple", "dict"} and isinstance(value, Opaque)
        if not is_sequence:
            variables.bind(run, name, _example_of(names) if outcome else Opaque(name))


def _example_of(types: list[str]) -> Value:
    return (
        ARRAY if types == ["numpy.ndarray"] else NUMBER if set(types) <= {"int", "float", "bool"} else Opaque("value")
    )


def fork(run: Run, test: ast.expr, value: Value, then: Callable[[], bool], otherwise: Callable[[], bool]) -> Guard:
    """Follow both sides. Each says whether it reaches its end; if only one does, the guard stays in force."""
    frame, heap = run.frame, run.heap
    under, mark = guard(run, test, value), heap.mark()
    frame.guard = under
    narrow(run, test, True)
    first = then()
    changes, inner = heap.take(mark), frame.guard
    frame.guard = under
    narrow(run, test, False)
    second = otherwise()
    if first and second:
        joins.merge(heap, mark, [changes, heap.take(mark)], under)
        frame.guard = under.outer
    elif first:
        heap.undo(mark)
        heap.redo(changes)
        frame.guard = inner
    return under


@handles(ast.If)
def _if(run: Run, node: ast.If) -> bool:
    value = run.eval(node.test)
    decided = truth(value)
    if decided is not None:
        run.decisions += 1
        return run.block(node.body if decided else node.orelse)
    reached: list[bool] = []

    def side(body: list[ast.stmt]) -> bool:
        reached.append(run.block(body))
        return reached[-1]

    fork(run, node.test, value, lambda: side(node.body), lambda: side(node.orelse))
    return any(reached)


@handles(ast.IfExp)
def _choice(run: Run, node: ast.IfExp) -> Value:
    value = run.eval(node.test)
    decided = truth(value)
    if decided is not None:
        run.decisions += 1
        return run.eval(node.body if decided else node.orelse)
    results: list[Value] = []

    def side(expression: ast.expr) -> bool:
        results.append(run.eval(expression))
        return True

    under = fork(run, node.test, value, lambda: side(node.body), lambda: side(node.orelse))
    return joins.join(results[0], results[1], under)


@handles(ast.BoolOp)
def _boolean(run: Run, node: ast.BoolOp) -> Value:
    stops_on = isinstance(node.op, ast.Or)
    outer = run.frame.guard
    results: list[Value] = []
    for part in node.values:
        value = run.eval(part)
        decided = truth(value)
        if decided is stops_on and not results:
            return value
        if decided is None or decided is stops_on or part is node.values[-1]:
            results.append(
                value.value if stops_on and isinstance(value, Maybe) and part is not node.values[-1] else value
            )
            run.frame.guard = guard(run, part, value)
        if decided is stops_on:
            break
    run.frame.guard = outer
    if len(results) > 1 and not stops_on:
        return DEVICE_TEST if DEVICE_TEST in results else results[-1] if truth(results[-1]) is False else NUMBER
    return joins.either(results)


def _alternatives(run: Run, mark: Mark, bodies: Sequence[Callable[[], bool]], reached: list[Changes]) -> bool:
    heap, outer = run.heap, run.frame.guard
    for body in bodies:
        is_reached = body()
        changes = heap.take(mark)
        run.frame.guard = outer
        if is_reached:
            reached.append(changes)
    if reached:
        joins.merge(heap, mark, reached, None)
    return bool(reached)


@handles(ast.Try, ast.TryStar)
def _try(run: Run, node: ast.Try) -> bool:
    heap = run.heap
    mark = heap.mark()
    # A short block with a fallback expects to fail at times.
    has_fallback = any(
        not isinstance(handler.body[-1], ast.Raise) and _catches_all(handler) for handler in node.handlers
    )
    with run.muting(has_fallback and len(node.body) <= MAX_GUARDED_STATEMENTS and not _has_loop(node.body)):
        is_reached = run.block(node.body)
    attempted = heap.changes(mark)
    is_reached = is_reached and run.block(node.orelse)
    completed = heap.take(mark)

    def handle(handler: ast.ExceptHandler) -> Callable[[], bool]:
        def follow() -> bool:
            joins.merge(heap, mark, [attempted, {}], None)
            if handler.name:
                variables.bind(run, handler.name, UNKNOWN)
            return run.block(handler.body)

        return follow

    is_reached = _alternatives(
        run, mark, [handle(handler) for handler in node.handlers], [completed] if is_reached else []
    )
    if not is_reached:
        heap.redo(completed)
    return run.block(node.finalbody) and is_reached


def _catches_all(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or any(word in ast.unparse(handler.type) for word in ("Runtime", "Type", "Exception"))


def _has_loop(body: list[ast.stmt]) -> bool:
    return any(isinstance(statement, (ast.For, ast.While)) for statement in body)


@handles(ast.Match)
def _match(run: Run, node: ast.Match) -> bool:
    subject = run.eval(node.subject)

    def case(one: ast.match_case) -> Callable[[], bool]:
        def follow() -> bool:
            tests = [node.subject, *(part.value for part in ast.walk(one.pattern) if isinstance(part, ast.MatchValue))]
            run.frame.guard = guard(run, ast.Tuple(tests, ast.Load()), subject)
            for part in ast.walk(one.pattern):
                if name := getattr(part, "name", None) or getattr(part, "rest", None):
                    variables.bind(run, name, UNKNOWN)
            return run.block(one.body)

        return follow

    last = node.cases[-1]
    is_total = isinstance(last.pattern, ast.MatchAs) and last.pattern.pattern is None and last.guard is None
    chosen = _constant_case(node, subject)
    if chosen:
        return run.block(chosen.body)
    return _alternatives(run, run.heap.mark(), [*map(case, node.cases)], [] if is_total else [{}])


def _constant_case(node: ast.Match, subject: Value) -> ast.match_case | None:
    for case in node.cases:
        pattern = case.pattern
        if case.guard or not isinstance(subject, Const):
            return None
        if not (isinstance(pattern, ast.MatchValue) and isinstance(pattern.value, ast.Constant)):
            return case if isinstance(pattern, ast.MatchAs) and not pattern.pattern and not pattern.name else None
        if pattern.value.value == subject.value:
            return case
    return None
