"""Operations on a value that may be of several types."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeGuard

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.values import NONE, UNKNOWN, Either, Value
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import branches


def is_mixed(value: Value) -> TypeGuard[Either]:
    """Tell whether a value is a union whose members no one value covers."""
    return isinstance(value, Either) and value.value is UNKNOWN


def for_each(run: Run, union: Either, operation: Callable[[Value], Value]) -> Value:
    """Follow an operation for each member. A test that was not understood may rule one out, so a clash is a gap."""
    results: list[Value] = []

    def follow(member: Value) -> bool:
        run.frame.condition = conditions.hypothetical(run.serial, run.frame.condition)
        results.append(operation(member))
        return True

    flows = [partial(follow, member) for member in union.members if member is not NONE]
    branches.alternatives(run, run.heap.mark(), flows, [])
    return joins.join_all(results)


def each(run: Run, value: Value, operation: Callable[[Value], None]) -> None:
    """Follow an operation on a value, member by member if it is a mixed union."""

    def step(member: Value) -> Value:
        operation(member)
        return NONE

    if is_mixed(value):
        for_each(run, value, step)
    else:
        operation(value)
