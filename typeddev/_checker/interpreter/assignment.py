"""Reading and assigning names, and the other targets of an assignment."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import stores
from typeddev._checker.domain import joins
from typeddev._checker.domain.values import NONE, Args, Ref, Seq, Untyped, Value, unwrap
from typeddev._checker.engine import naming, require
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, global_values, iteration, subscripts, unions
from typeddev._checker.objects import hints, unseen, untyped
from typeddev._checker.source import syntax

HANDLERS = Handlers()


@HANDLERS.of(ast.Name)
def _name(run: Run, node: ast.Name) -> Value:
    name = node.id
    scope = run.frame.scope
    while True:
        value: Value | None = scope.names.get(name)
        if value is not None:
            return value
        if scope.parent is None:
            known, key = run.check.globals, (scope.file, name)
            return global_values.of(run, known.get(key) or known.setdefault(key, run.symbols.names.lookup(*key)))
        scope = scope.parent


def assign(run: Run, target: ast.expr, value: Value, statement: ast.stmt | None = None) -> None:
    if isinstance(target, ast.Name):
        if isinstance(value, Untyped) and value.name.endswith(")"):
            untyped.rename(value, target.id)
        if (outer := run.frame.scope.outer_names) and target.id in outer:
            stores.check_global(run, target, outer[target.id], value)
        value = untyped.singled_out(run, value, target.id)
        if run.is_thorough:
            naming.note_binding(run, target.id, value, statement or target)
            _check_recomputed(run, target, value)
        run.bind(target.id, value)
        if run.check.hints is not None:
            hints.note(run, target, value, is_binding=True)
    elif isinstance(target, ast.Attribute):
        owner = run.eval(target.value)
        unions.each(run, owner, lambda member: attributes.store(run, member, target.attr, value, target, statement))
    elif isinstance(target, ast.Subscript) and run.is_thorough and (holder := _owner_of_attributes(target.value)):
        given = Args(target, [run.eval(holder), run.eval(target.slice), value])
        run.eval(target.value)
        run.interpreter.call(run, Ref("setattr"), given)
    elif isinstance(target, ast.Subscript):
        subscripts.store(run, target, run.eval(target.value), run.eval(target.slice), value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element, member in zip(target.elts, _unpack(run, value, target), strict=True):
            assign(run, element.value if isinstance(element, ast.Starred) else element, member)


def _check_recomputed(run: Run, target: ast.Name, value: Value) -> None:
    """Keep a variable on its device, if a checkpointed closure may yet read it."""
    scope = run.frame.scope
    if (scope, target.id) in run.recomputed and target.id in scope.names:
        message = f'A checkpoint reads "{target.id}" again in the backward pass, and it goes from {{0}} to {{1}}'
        tensors = unseen.reached([scope.names[target.id], value])
        require.presume_together(run, target, message, tensors, "Give the later value another name")


def _owner_of_attributes(node: ast.expr) -> ast.expr | None:
    """Find `x` in `vars(x)` or `x.__dict__`."""
    if isinstance(node, ast.Attribute):
        return node.value if node.attr == "__dict__" else None
    return syntax.argument(node, 0) if syntax.last_name(node) == "vars" else None


def rebind(run: Run, target: ast.expr, value: Value) -> None:
    """Revise what is known of an existing variable or attribute, without the effects of an assignment."""
    if isinstance(target, ast.Name):
        scope = run.frame.scope.holder(target.id) or run.frame.scope
        run.heap.write(scope.names, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.revise(run, run.eval(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        container = unwrap(run.eval(target.value))
        subscripts.store_in_container(run, container, run.eval(target.slice), value)


def _unpack(run: Run, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
    count = len(target.elts)
    star = next((i for i, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None)
    if unions.is_mixed(value):
        rows = [_unpack(run, member, target) for member in value.members if member is not NONE]
        return [joins.join_all(column) for column in zip(*rows, strict=True)]
    value = unwrap(value)
    if isinstance(value, Untyped) and not value.used_as_tensor:
        parts = [
            untyped.part(value, position, element.id if isinstance(element, ast.Name) else value.name)
            for position, element in enumerate(target.elts)
        ]
        if star is not None:
            parts[star] = Seq((untyped.item(value),), False)
        return parts
    items = iteration.iterate(run, value, target)
    members = list(items.members)
    if items.exact and star is None and len(members) == count:
        return members
    if items.exact and star is not None and len(members) >= count - 1:
        end = len(members) - (count - 1 - star)
        return [*members[:star], Seq(tuple(members[star:end])), *members[end:]]
    member = joins.join_all(members)
    return [Seq((member,), False) if position == star else member for position in range(count)]


def assign_spread(run: Run, target: ast.expr, display: ast.expr) -> bool:
    """Follow `a, b, c = *x.shape, x.device`, where the targets say how long the starred part is.

    Return False for anything else.
    """
    if not (isinstance(target, ast.Tuple) and isinstance(display, ast.Tuple)):
        return False
    stars = [position for position, element in enumerate(display.elts) if isinstance(element, ast.Starred)]
    length = len(target.elts) - len(display.elts) + 1
    if len(stars) != 1 or length < 1 or any(isinstance(element, ast.Starred) for element in target.elts):
        return False
    given, start = [run.eval(element) for element in display.elts], stars[0]
    spread = ast.copy_location(ast.Tuple(target.elts[start : start + length], ast.Store()), target)
    given[start : start + 1] = _unpack(run, given[start], spread)
    for element, value in zip(target.elts, given, strict=True):
        assign(run, element, value)
    return True
