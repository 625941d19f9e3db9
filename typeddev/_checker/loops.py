"""Loops and comprehensions. A short known sequence is unrolled; any other loop is taken to run, once or twice."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from typeddev._checker import branches, containers, joins, variables
from typeddev._checker.devices import Symbol
from typeddev._checker.dispatch import handles
from typeddev._checker.guards import Guard
from typeddev._checker.heap import Mark
from typeddev._checker.run import Exit, Loop
from typeddev._checker.values import (
    NONE,
    UNKNOWN,
    Const,
    Device,
    Dict,
    Items,
    Number,
    Opaque,
    Scope,
    Seq,
    Tensor,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

MAX_UNROLLED = 8


@handles(ast.For, ast.AsyncFor)
def _for(run: Run, node: ast.For) -> bool:
    items = _turns(run, containers.iterate(run, run.eval(node.iter), node.iter))

    def enter(member: Value) -> None:
        variables.assign(run, node.target, member)

    counters = _start_counting(items, node.target)
    is_reached = _repeat(run, node, items, enter, can_end=True)
    for counter in counters:
        counter.varying = False
    return is_reached


@handles(ast.While)
def _while(run: Run, node: ast.While) -> bool:
    def enter(member: Value) -> None:
        run.frame.guard = branches.guard(run, node.test, run.eval(node.test))

    is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    return _repeat(run, node, Items((NONE,), False), enter, can_end=not is_endless)


@handles(ast.Break, ast.Continue)
def _jump(run: Run, node: ast.Break | ast.Continue) -> bool:
    if loop := run.frame.loop:
        exits, mark = (loop.breaks, loop.start) if isinstance(node, ast.Break) else (loop.continues, loop.turn)
        exits.append(Exit(run.heap.changes(mark), run.frame.guard, NONE))
    return False


def _turns(run: Run, items: Items) -> Items:
    members = items.members
    if len(members) > 1 and (run.fuel <= 0 or len(members) > MAX_UNROLLED):
        members = joins.union(members)
        return Items(members if run.fuel > 0 else (joins.either(members),), False)
    return items if members or items.exact else Items((Opaque("item"),), False)


def _start_counting(items: Items, target: ast.expr) -> list[Symbol]:
    flat = [part for m in items.members for part in (m.items.members if isinstance(m, Seq) else (m,))]
    counters = [part.gpu for part in flat if isinstance(part, Number) and part.gpu and part.gpu.cause is None]
    for counter in counters:
        counter.varying, counter.cause = True, target
    return counters


def _repeat(run: Run, node: ast.For | ast.While, items: Items, enter: Callable[[Value], None], can_end: bool) -> bool:
    frame, heap = run.frame, run.heap
    outer_loop, outer_guard, start, decisions = frame.loop, frame.guard, heap.mark(), run.decisions
    breaks: list[Exit] = []

    def turn(member: Value) -> bool:
        frame.loop = loop = Loop(start, heap.mark(), breaks, [])
        enter(member)
        if run.block(node.body):
            if not loop.continues:
                frame.guard = outer_guard
                return True
            loop.continues.append(Exit(heap.changes(loop.turn), frame.guard, NONE))
        return _leave(run, loop.turn, loop.continues, outer_guard)

    is_running = True
    for position, member in enumerate(items.members):
        run.fuel -= len(node.body) * bool(position)
        is_running = is_running and turn(member)
    if not items.exact:
        if is_running and run.fuel > 0 and _next_turn_differs(run, start, run.decisions > decisions):
            run.fuel -= len(node.body)
            is_running = turn(items.members[-1])
        generalise(run, start)
    frame.loop = outer_loop
    if not is_running and not items.exact and can_end:  # every turn leaves, but there may be none
        heap.undo(start)
        is_running = True
    if is_running and can_end and run.block(node.orelse):
        if not breaks:
            return True
        breaks.append(Exit(heap.changes(start), frame.guard, NONE))
    return _leave(run, start, breaks, outer_guard)


def _leave(run: Run, mark: Mark, exits: Sequence[Exit], base: Guard | None) -> bool:
    run.heap.undo(mark)
    run.frame.guard = base
    if exits:
        joins.merge(run.heap, mark, [exit_.changes for exit_ in exits], branches.deciding(exits, base))
    return bool(exits)


def _next_turn_differs(run: Run, mark: Mark, used_constants: bool) -> bool:
    for cell, key, old in run.heap.first_writes(mark):
        before, after = plain(old), plain(cell[key])
        if isinstance(before, (Tensor, Device)):
            where = after.where if isinstance(after, (Tensor, Device, Opaque)) else None
            if where is not None and where is not before.where and not isinstance(before.where, Symbol):
                return True
        elif isinstance(before, Const) and before is not after and (used_constants or isinstance(after, Tensor)):
            return True
    return False


def generalise(run: Run, mark: Mark) -> None:
    """Forget how many turns there were."""
    for cell, key, old in run.heap.first_writes(mark):
        new = cell[key]
        if isinstance(new, Items) and isinstance(old, Items) and len(new.members) != len(old.members):
            run.heap.write(cell, key, Items(joins.union(new.members), False))
        elif isinstance(new, Const) and isinstance(old, Const):
            run.heap.write(cell, key, joins.join(old, new))
        elif isinstance(new, Seq) and isinstance(old, Seq) and len(new.items.members) != len(old.items.members):
            run.heap.write(cell, key, Seq(joins.union(new.items.members), False, new.kind))


def _comprehend(run: Run, clauses: list[ast.comprehension], emit: Callable[[], None]) -> bool:
    """Call `emit` for each turn. True if those are exactly the turns that happen."""
    frame = run.frame
    outer_scope, outer_guard = frame.scope, frame.guard
    frame.scope = Scope(outer_scope.unit, outer_scope, is_inner=True)
    is_exact = True

    def level(position: int) -> None:
        nonlocal is_exact
        if position == len(clauses):
            emit()
            return
        clause = clauses[position]
        items = _turns(run, containers.iterate(run, run.eval(clause.iter), clause.iter))
        is_exact = is_exact and items.exact
        run.fuel -= max(len(items.members) - 1, 0)
        counters = _start_counting(items, clause.target)
        for member in items.members:
            variables.assign(run, clause.target, member)
            for test in clause.ifs:
                value = run.eval(test)
                decided = branches.truth(value)
                if decided is False:
                    break
                if decided is None:
                    is_exact = False
                    frame.guard = branches.guard(run, test, value)
                    branches.narrow(run, test, True)
            else:
                level(position + 1)
            frame.guard = outer_guard
        for counter in counters:
            counter.varying = False

    try:
        level(0)
    finally:
        frame.scope = outer_scope
    return is_exact


@handles(ast.ListComp, ast.SetComp, ast.GeneratorExp)
def _sequence(run: Run, node: ast.ListComp) -> Value:
    members: list[Value] = []
    is_exact = _comprehend(run, node.generators, lambda: members.append(run.eval(node.elt)))
    kind = "list" if isinstance(node, ast.ListComp) else ""
    if is_exact and not isinstance(node, ast.SetComp):
        return Seq(tuple(members), True, kind)
    is_filtered = any(clause.ifs for clause in node.generators)  # so perhaps only some of the members are there
    return Seq((joins.either(members),) if is_filtered and members else joins.union(members), False, kind)


@handles(ast.DictComp)
def _mapping(run: Run, node: ast.DictComp) -> Value:
    pairs: list[tuple[Value, Value]] = []
    is_exact = _comprehend(run, node.generators, lambda: pairs.append((run.eval(node.key), run.eval(node.value))))
    known = {key.value: value for key, value in pairs if isinstance(key, Const)}
    rest = [value for key, value in pairs if not isinstance(key, Const)]
    if is_exact or not known:
        return Dict(known, joins.union(rest) or (() if is_exact else (UNKNOWN,)))
    return Dict({}, (joins.either([value for _, value in pairs]),))
