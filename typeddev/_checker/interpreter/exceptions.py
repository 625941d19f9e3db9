"""`try` statements, and other blocks that an exception may leave halfway."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.heap import ABSENT, History
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.placements import Fork
from typeddev._checker.domain.values import UNKNOWN
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Exit, Run
from typeddev._checker.interpreter import branches
from typeddev._checker.source import syntax

HANDLERS = Handlers()
_ERRORS = frozenset({"RuntimeError", "TypeError", "NotImplementedError"})
MAX_GUARDED_STATEMENTS = 3


@HANDLERS.of(ast.Try, ast.TryStar)
def _try(run: Run, node: ast.Try) -> bool:
    if not node.finalbody:
        return _attempt(run, node)
    return finishing(run, partial(_attempt, run, node), partial(run.block, node.finalbody))


def finishing(run: Run, attempt: Callable[[], bool], finish: Callable[[], bool]) -> bool:
    """Follow a block, and then code that runs however the block is left."""
    frame, heap = run.frame, run.heap
    outer, earlier = frame.condition, {id(each) for each in exits(run)}
    with heap.history() as history:
        is_reached = attempt()
    condition, completed = frame.condition, heap.mark()
    _interrupt(run, history)
    frame.condition, interrupted = conditions.hypothetical(run.serial, outer), heap.mark()
    leaving = [each for each in exits(run) if id(each) not in earlier]
    if finish():
        for each in leaving:
            each.changes.update(heap.changes(interrupted))
    heap.undo(completed)
    frame.condition = condition
    return finish() and is_reached


def exits(run: Run) -> list[Exit]:
    """List the jumps that have left the present function or loop so far."""
    loop = run.frame.loop
    return [*run.frame.exits, *(loop.breaks + loop.continues if loop else ())]


def _attempt(run: Run, node: ast.Try) -> bool:
    """Follow all of a `try` statement but its `finally` clause."""
    heap, outer, caught = run.heap, run.frame.condition, run.caught
    mark = heap.mark()
    has_loop = any(isinstance(statement, (ast.For, ast.While)) for statement in node.body)
    if len(node.body) <= MAX_GUARDED_STATEMENTS and not has_loop:
        run.caught = caught.union(*map(_expected, node.handlers))  # a short block with a fallback expects to fail
    try:
        with heap.history() as history:
            is_reached = run.block(node.body)
    finally:
        run.caught = caught
    attempted = [FlowEnd({}), FlowEnd(heap.changes(mark))]
    is_reached = is_reached and run.block(node.orelse)
    completed, run.frame.condition = heap.take(mark), outer

    def follow(handler: ast.ExceptHandler) -> bool:
        joins.merge(heap, mark, attempted)
        _interrupt(run, history)
        run.frame.condition = conditions.hypothetical(run.serial, outer)
        if handler.name:
            run.bind(handler.name, UNKNOWN)
        return run.block(handler.body)

    handlers = [partial(follow, handler) for handler in node.handlers]
    is_reached = branches.alternatives(run, mark, handlers, [FlowEnd(completed)] if is_reached else [])
    if not is_reached:
        heap.redo(completed)
    return is_reached


def suppressing(run: Run, body: Callable[[], bool]) -> bool:
    """Follow a block that swallows exceptions, those of devices perhaps among them."""
    outer, caught = run.frame.condition, run.caught
    run.caught = _ERRORS
    try:
        with run.heap.history() as history:
            body()
    finally:
        run.caught = caught
    _interrupt(run, history)
    run.frame.condition = outer
    return True


def _interrupt(run: Run, history: History) -> None:
    """Give a handler the states that its `try` block passed through.

    An exception may have come at any point, so each place may hold anything that it held.
    """
    fork = Fork((), (conditions.hypothetical(run.serial),))
    for cell, key, value in {(id(each[0]), each[1], id(each[2])): each for each in reversed(history)}.values():
        now = cell.get(key, ABSENT)
        if value is not now:
            run.heap.write(cell, key, value if now is ABSENT or type(value) is int else joins.join(now, value, fork))


def _expected(handler: ast.ExceptHandler) -> frozenset[str]:
    """List the errors that devices cause and that a handler recovers from."""
    if isinstance(handler.body[-1], ast.Raise):
        return frozenset()
    named = set(map(syntax.last_name, getattr(handler.type, "elts", [handler.type])) if handler.type else ["Exception"])
    return _ERRORS if named & {"Exception", "BaseException"} else _ERRORS & named
