"""Operations on a value that may be of several types."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeGuard

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.values import NONE, UNKNOWN, Array, Dict, Either, Number, Seq, Tensor, Value, cases
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import branches
from typeddev._checker.objects import unseen


def is_mixed(value: Value) -> TypeGuard[Either]:
    """Tell whether a value is a union whose members no one value covers."""
    return type(value) is Either and value.value is UNKNOWN


def is_array_or_number(value: Value) -> bool:
    """Tell whether a value is no more than what NumPy gives for an item or a reduction."""
    return all(isinstance(case, (Array, Number)) for case in cases(value))


def as_container(value: Value) -> Value:
    """Drop the number from a union with an array, where it is indexed or iterated."""
    is_dropped = is_mixed(value) and is_array_or_number(value)
    return next(each for each in cases(value) if isinstance(each, Array)) if is_dropped else value


def for_each(run: Run, union: Either, operation: Callable[[Value], Value]) -> Value:
    """Follow an operation for each member. A test that was not understood may rule one out, so a clash is a gap."""
    results: list[tuple[Value, tuple[Condition, ...]]] = []

    def follow(member: Value) -> bool:
        run.frame.condition = chosen = conditions.hypothetical(run.serial, run.frame.condition)
        start = len(run.obligations)
        results.append((operation(member), (chosen,)))
        if isinstance(member, Array) and is_array_or_number(union):  # nothing shows that it is ever an array
            run.obligations[start:] = [each._replace(is_presumption=True) for each in run.obligations[start:]]
        return True

    flows = [partial(follow, member) for member in union.members if member is not NONE]
    branches.alternatives(run, run.heap.mark(), flows, [])
    if results and all(is_array_or_number(result) for result, _ in results):
        return joins.either([result for result, _ in results])
    return joins.join_paths(results)


def each(run: Run, value: Value, operation: Callable[[Value], None]) -> None:
    """Follow an operation on a value, member by member if it is a mixed union."""

    def step(member: Value) -> Value:
        operation(member)
        return NONE

    if is_mixed(value):
        for_each(run, value, step)
    else:
        operation(value)


def as_tensor_argument(value: Value, takes_lists: bool = False) -> Value:
    """Drop the members of a union that raise on any device where a tensor is wanted, which are containers."""
    if not (isinstance(value, Either) and any(isinstance(member, Tensor) for member in value.members)):
        return value

    def is_refused(member: Value) -> bool:
        return isinstance(member, (Seq, Dict)) and not (takes_lists and next(unseen.reached([member]), None))

    return joins.either([member for member in value.members if not is_refused(member)])
