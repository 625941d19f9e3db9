"""Follow the side of a branch that constants decide, or both sides and then their join."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.conditions import Condition, Fact, Test
from typeddev._checker.domain.devices import InferredDevice
from typeddev._checker.domain.heap import Changes, Mark
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.placements import Fork
from typeddev._checker.domain.values import (
    DEVICE_TEST,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Const,
    DeviceTest,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Seq,
    Tensor,
    Value,
    cases,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import narrowing, patterns

HANDLERS = Handlers()


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Seq):
        return bool(value.items.members) if value.items.exact else None
    if isinstance(value, Dict):
        return None if value.entries.rest or value.entries.known else False
    if isinstance(value, (Function, Class)) or (
        isinstance(value, Instance) and value.cls and not (value.cls.find("__len__") or value.cls.find("__bool__"))
    ):
        return True
    return None


def condition_of(test: Test, value: Value, outcome: bool, outer: Condition | None) -> Condition:
    facts = (value.if_true if outcome else value.if_false) if isinstance(value, DeviceTest) else ()
    return Condition(test, outcome, facts, outer)


def enter(run: Run, node: ast.expr, value: Value, outcome: bool = True) -> None:
    """Go on in the flow where a test has one outcome."""
    test = Test(node, run.serial, isinstance(value, DeviceTest))
    run.frame.condition = condition_of(test, value, outcome, run.frame.condition)
    narrowing.narrow(run, node, outcome)


def fork(run: Run, node: ast.expr, value: Value, side: Callable[[bool], bool]) -> list[tuple[Condition, ...]]:
    """Follow both sides, each of which says whether it reaches its end. Give the conditions of those that do."""
    frame, heap = run.frame, run.heap
    test, outer, mark = Test(node, run.serial, isinstance(value, DeviceTest)), frame.condition, heap.mark()
    reached: list[tuple[Changes, Condition | None]] = []
    names_gpu = []
    for outcome in (True, False):
        frame.condition, named = condition_of(test, value, outcome, outer), run.gpus_named
        narrowing.narrow(run, node, outcome)
        run.open_branches += 1
        is_reached = side(outcome)
        run.open_branches -= 1
        names_gpu.append(run.gpus_named > named)
        if is_reached and not outcome and not reached:
            break  # the one flow that goes on is the present one
        changes = heap.take(mark)
        reached += [(changes, frame.condition)] if is_reached else []
    test.gpu_outcome = names_gpu[0] if names_gpu[0] != names_gpu[1] else None
    if is_reached and not reached:
        return [conditions.since(frame.condition, outer)]
    met = [conditions.since(path, outer) for _, path in reached]
    if reached:
        joins.merge(heap, mark, [FlowEnd(changes, each) for (changes, _), each in zip(reached, met, strict=True)])
        frame.condition = outer if len(reached) > 1 else reached[0][1]
    return met


@HANDLERS.of(ast.If)
def _if(run: Run, node: ast.If) -> bool:
    value = run.eval(node.test)
    decided = truth(value)
    if decided is not None:
        run.decisions += 1
        return run.block(node.body if decided else node.orelse)
    return bool(fork(run, node.test, value, lambda outcome: run.block(node.body if outcome else node.orelse)))


@HANDLERS.of(ast.IfExp)
def _choice(run: Run, node: ast.IfExp) -> Value:
    value = run.eval(node.test)
    decided = truth(value)
    if decided is not None:
        run.decisions += 1
        return run.eval(node.body if decided else node.orelse)
    results: list[Value] = []

    def side(outcome: bool) -> bool:
        results.append(run.eval(node.body if outcome else node.orelse))
        return True

    left, right = fork(run, node.test, value, side)
    return joins.join(results[0], results[1], Fork(left, right))


@HANDLERS.of(ast.BoolOp)
def _boolean(run: Run, node: ast.BoolOp) -> Value:
    stops_on = isinstance(node.op, ast.Or)
    frame, outer = run.frame, run.frame.condition
    results: list[Value] = []
    for part in node.values:
        value = run.perhaps(partial(_later_part, run, node, part)) if results else run.eval(part)
        decided = truth(value)
        if stops_on and isinstance(value, DeviceValue) and isinstance(value.device, InferredDevice):
            decided = True  # as in `device or "cpu"`
            require.presume(run, part, "A device may be the index 0, which is false", 'Test it with "is None"')
        if decided is stops_on and not results:
            return value
        if decided is None or decided is stops_on or part is node.values[-1]:
            results.append(_present(value) if stops_on and part is not node.values[-1] else value)
            test = Test(part, run.serial, isinstance(value, DeviceTest))
            frame.condition = condition_of(test, value, not stops_on, frame.condition)
        if decided is stops_on:
            break
    frame.condition = outer
    if len(results) == 1:
        return results[0]
    if truth(results[-1]) is stops_on and (not stops_on or results[-1] is TRUE):
        return results[-1]
    tests = [each for each in results if isinstance(each, DeviceTest)]
    if tests:
        return _combined(tests, stops_on, is_whole=len(tests) == len(results))
    has_tensor = any(isinstance(unwrap(each), Tensor) for each in results)
    return joins.join_all(results) if stops_on or (has_tensor and run.is_thorough) else NUMBER


def _later_part(run: Run, node: ast.BoolOp, part: ast.expr) -> Value:
    """Evaluate an operand of `and` or `or`, which is reached only if those before it had one outcome."""
    for earlier in node.values[: node.values.index(part)]:
        narrowing.narrow_union(run, earlier, isinstance(node.op, ast.And))
    return run.eval(part)


def _present(value: Value) -> Value:
    return joins.either([case for case in cases(value) if case is not NONE])


def _combined(tests: Sequence[DeviceTest], is_or: bool, is_whole: bool) -> DeviceTest:
    """Combine the device tests of an `and` or an `or`.

    Where no part stopped the evaluation, all their facts hold. Where one did, that is known only of kinds.
    """
    passed = tuple(fact for test in tests for fact in (test.if_false if is_or else test.if_true))
    stopped: tuple[Fact, ...] = ()
    excluded = [fact.target for fact in passed if isinstance(fact.target, frozenset) and not fact.holds]
    if is_whole and len(excluded) == len(passed) == len(tests) and len({fact.device for fact in passed}) == 1:
        stopped = (Fact(passed[0].device, frozenset[str]().union(*excluded)),)
    return DeviceTest(stopped, passed) if is_or else DeviceTest(passed, stopped)


def alternatives(run: Run, mark: Mark, bodies: Iterable[Callable[[], bool]], reached: list[FlowEnd]) -> bool:
    """Follow flows of which one happens, and join those that reach their end."""
    heap, outer = run.heap, run.frame.condition
    for body in bodies:
        is_reached = body()
        outcome = FlowEnd(heap.take(mark), conditions.since(run.frame.condition, outer))
        run.frame.condition = outer
        reached += [outcome] if is_reached else []
    if reached:
        joins.merge(heap, mark, reached)
    return bool(reached)


@HANDLERS.of(ast.Match)
def _match(run: Run, node: ast.Match) -> bool:
    subject = run.eval(node.subject)
    if chosen := _constant_case(node, subject):
        return run.block(chosen.body)

    def follow(case: ast.match_case) -> bool:
        enter(run, node.subject, DEVICE_TEST if isinstance(subject, DeviceValue) else UNKNOWN)
        earlier = [each.pattern for each in node.cases[: node.cases.index(case)] if not each.guard]

        def is_left(member: Value) -> bool:
            is_taken = any(patterns.matches(run, pattern, member) for pattern in earlier)
            return not is_taken and patterns.matches(run, case.pattern, member) is not False

        left = list(filter(is_left, cases(subject)))
        if not left:
            return False
        narrowing.keep(run, node.subject, is_left)
        patterns.bind(run, case.pattern, joins.either(left))
        if case.guard:
            enter(run, case.guard, run.eval(case.guard))
        return run.block(case.body)

    sure = [case.pattern for case in node.cases if not case.guard]
    is_total = all(any(patterns.matches(run, each, member) for each in sure) for member in cases(subject))
    flows = [partial(follow, case) for case in node.cases]
    return alternatives(run, run.heap.mark(), flows, [] if is_total else [FlowEnd({})])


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
