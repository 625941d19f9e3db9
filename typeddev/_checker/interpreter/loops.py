"""Loops and comprehensions. A short known sequence is unrolled; any other loop runs to a fixed point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.heap import Mark
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Const,
    Dict,
    Instance,
    Items,
    Scope,
    Seq,
    Untyped,
    Value,
    is_plain,
)
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Exit, Loop, Run
from typeddev._checker.interpreter import assignment, branches, closures, entry_loops, fixed_points, iteration
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

HANDLERS = Handlers()
MAX_UNROLLED = 8


@HANDLERS.of(ast.For, ast.AsyncFor)
def _for(run: Run, node: ast.For) -> bool:
    if run.is_thorough and entry_loops.follow(run, node, for_each):
        return True
    items = _turns(run, iteration.iterate(run, run.eval(node.iter), node.iter))
    closures.note_kept(run, node.iter)

    def enter(member: Value) -> None:
        assignment.assign(run, node.target, member)

    return _repeat(run, node, items, enter, can_end=True)


@HANDLERS.of(ast.While)
def _while(run: Run, node: ast.While) -> bool:
    def enter(member: Value) -> None:
        branches.enter(run, node.test, run.eval(node.test))

    is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    return _repeat(run, node, Items((NONE,), False), enter, can_end=not is_endless)


@HANDLERS.of(ast.Break, ast.Continue)
def _jump(run: Run, node: ast.Break | ast.Continue) -> bool:
    if loop := run.frame.loop:
        exits, mark = (loop.breaks, loop.start) if isinstance(node, ast.Break) else (loop.continues, loop.turn)
        exits.append(Exit(run.heap.changes(mark), run.frame.condition, NONE))
    return False


def _turns(run: Run, items: Items) -> Items:
    members = items.members
    if run.is_thorough and run.fuel > 0 and len(members) > MAX_UNROLLED and _has_modules(items):
        return Items(tuple(dict.fromkeys(members)), False)  # a join would lose track of them
    if len(members) > 1 and (run.fuel <= 0 or len(members) > MAX_UNROLLED):
        members = joins.union(members)
        return Items(members if run.fuel > 0 else (joins.join_all(members),), False)
    return items if members or items.exact else Items((Untyped("item"),), False)


def _has_modules(items: Items) -> bool:
    inside = (part for member in items.members if isinstance(member, Seq) for part in member.items.members)
    return any(isinstance(each, Instance) and each.is_module for each in (*items.members, *inside))


def _repeat(run: Run, node: ast.For | ast.While, items: Items, enter: Callable[[Value], None], can_end: bool) -> bool:
    frame, heap = run.frame, run.heap
    outer_loop, outer, start = frame.loop, frame.condition, heap.mark()
    breaks: list[Exit] = []

    private = _private_variables(run, node, node.target, items) if isinstance(node, ast.For) else set()

    def turn(member: Value) -> bool:
        is_reached = follow(member)
        for name in private:
            run.bind(name, NONE)
        return is_reached

    def follow(member: Value) -> bool:
        frame.loop = loop = Loop(start, heap.mark(), breaks, [])
        enter(member)
        if run.block(node.body):
            if not loop.continues:
                frame.condition = outer
                return True
            loop.continues.append(Exit(heap.changes(loop.turn), frame.condition, NONE))
        return _leave(run, loop.turn, loop.continues, outer)

    is_running = True
    if items.exact:
        for position, member in enumerate(items.members):
            run.fuel -= len(node.body) * bool(position)
            is_running = is_running and turn(member)
    else:
        source = node.test if isinstance(node, ast.While) else node.iter
        fixed_points.reach(run, source, len(node.body), items.members, turn)
        if isinstance(node, ast.While):
            run.eval(node.test)  # for the last time
    frame.loop = outer_loop
    if is_running and can_end and run.block(node.orelse):
        if not breaks:
            return True
        breaks.append(Exit(heap.changes(start), frame.condition, NONE))
    return _leave(run, start, breaks, outer)


def _private_variables(run: Run, loop: ast.AST, target: ast.expr, items: Items) -> set[str]:
    """Name the variables of a loop over modules that nothing reads once their turn has ended.

    They are cleared after each turn, since a join of two turns' modules would make each stand for the other.
    """
    function = run.frame.function
    if items.exact or not (run.is_thorough and function and _has_modules(items)):
        return set()
    inside = set(syntax.nodes([target, *loop.body] if isinstance(loop, ast.For) else [loop])) - {loop}
    if any(isinstance(each, (ast.Lambda, ast.GeneratorExp, *syntax.DEFINITIONS)) for each in inside):
        return set()
    outside = set(syntax.nodes([function.node])) - inside if isinstance(loop, ast.For) else ()
    read_later = {each.id for each in outside if isinstance(each, ast.Name)} | set(run.frame.scope.outer_names or ())
    return {each.id for each in syntax.nodes([target]) if isinstance(each, ast.Name)} - read_later


def for_each(run: Run, node: Located, items: Items, step: Callable[[Value], object]) -> None:
    """Follow a loop inside an expression."""

    def turn(member: Value) -> bool:
        step(member)
        return True

    if not items.exact:
        fixed_points.reach(run, node, 1, items.members, turn)
    else:
        for member in items.members:
            step(member)


def _leave(run: Run, mark: Mark, exits: Sequence[Exit], base: Condition | None) -> bool:
    run.heap.undo(mark)
    run.frame.condition = base
    if exits:
        joins.merge(run.heap, mark, [FlowEnd(each.changes, conditions.since(each.condition, base)) for each in exits])
    return bool(exits)


def _comprehend(run: Run, node: ast.ListComp | ast.DictComp, emit: Callable[[], None]) -> bool:
    """Call `emit` for each turn. True if those are exactly the turns that happen."""
    frame, clauses = run.frame, node.generators
    outer_scope = frame.scope
    frame.scope = Scope(outer_scope.file, outer_scope, is_inner=True)
    is_exact = True

    def level(position: int) -> None:
        nonlocal is_exact
        if position == len(clauses):
            emit()
            return
        clause = clauses[position]
        items = _turns(run, iteration.iterate(run, run.eval(clause.iter), clause.iter))
        is_exact = is_exact and items.exact
        run.fuel -= max(len(items.members) - 1, 0)
        for_each(run, clause.iter, items, partial(turn, position, _private_variables(run, node, clause.target, items)))

    def turn(position: int, private: set[str], member: Value) -> None:
        nonlocal is_exact
        before = frame.condition
        assignment.assign(run, clauses[position].target, member)
        for test in clauses[position].ifs:
            value = run.eval(test)
            decided = branches.truth(value)
            if decided is False:
                break
            if decided is None:
                is_exact = False
                branches.enter(run, test, value)
        else:
            if frame.condition is before:
                level(position + 1)
            else:
                run.perhaps(partial(level, position + 1))
        frame.condition = before
        for name in private:
            run.bind(name, NONE)

    try:
        level(0)
    finally:
        frame.scope = outer_scope
    return is_exact


@HANDLERS.of(ast.ListComp, ast.SetComp, ast.GeneratorExp)
def _sequence(run: Run, node: ast.ListComp) -> Value:
    members: list[Value] = []
    is_exact = _comprehend(run, node, lambda: members.append(run.eval(node.elt)))
    kind = "list" if isinstance(node, ast.ListComp) else ""
    if is_exact and not isinstance(node, ast.SetComp):
        return Seq(tuple(members), True, kind)
    is_filtered = any(clause.ifs for clause in node.generators)  # so perhaps only some of the members are there
    return Seq((joins.join_all(members),) if is_filtered and members else joins.union(members), False, kind)


@HANDLERS.of(ast.DictComp)
def _mapping(run: Run, node: ast.DictComp) -> Value:
    pairs: list[tuple[Value, Value]] = []
    is_exact = _comprehend(run, node, lambda: pairs.append((run.eval(node.key), run.eval(node.value))))
    known = {key.value: value for key, value in pairs if isinstance(key, Const)}
    rest = [value for key, value in pairs if not isinstance(key, Const)]
    if is_exact or not known:
        has_plain_keys = all(is_plain(key) for key, _ in pairs)
        return Dict(known, joins.union(rest) or (() if is_exact else (UNKNOWN,)), has_plain_keys)
    return Dict({}, (joins.join_all([value for _, value in pairs]),))
