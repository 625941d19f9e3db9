"""Reading and assigning names, and the other targets of an assignment."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import attributes, containers, joins, opaques, subscripts
from typeddev._checker.dispatch import handles
from typeddev._checker.values import UNKNOWN, Opaque, Scope, Seq, Value, plain

if TYPE_CHECKING:
    from typeddev._checker.run import Run


@handles(ast.Name)
def _name(run: Run, node: ast.Name) -> Value:
    name = node.id
    scope = run.frame.scope
    while True:
        value: Value | None = scope.names.get(name)
        if value is not None:
            return value
        if scope.parent is None:
            return run.check.names.lookup(scope.unit, name)
        scope = scope.parent


def holder(scope: Scope, name: str) -> Scope | None:
    found: Scope | None = scope
    while found and name not in found.names:
        found = found.parent
    return found


def bind(run: Run, name: str, value: Value) -> None:
    scope = run.frame.scope
    if scope.outer_names:
        scope = scope.outer_names.get(name, scope)
    run.heap.write(scope.names, name, value)


def assign(run: Run, target: ast.expr, value: Value, statement: ast.stmt | None = None) -> None:
    if isinstance(target, ast.Name):
        if isinstance(value, Opaque) and value.name.endswith(")"):
            opaques.rename(value, target.id)
        bind(run, target.id, value)
        if run.check.hints is not None:
            run.check.hint(run, target, value, is_binding=True)
    elif isinstance(target, ast.Attribute):
        attributes.store(run, run.eval(target.value), target.attr, value, target, statement)
    elif isinstance(target, ast.Subscript):
        subscripts.store(run, target, run.eval(target.value), run.eval(target.slice), value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element, member in zip(target.elts, _unpack(run, value, target), strict=True):
            assign(run, element.value if isinstance(element, ast.Starred) else element, member)


def replace(run: Run, target: ast.expr, value: Value) -> None:
    """Revise what is known of an existing variable or attribute, without the effects of an assignment."""
    if isinstance(target, ast.Name):
        scope = holder(run.frame.scope, target.id) or run.frame.scope
        run.heap.write(scope.names, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.revise(run, run.eval(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        container = plain(run.eval(target.value))
        subscripts.store_in_container(run, container, run.eval(target.slice), value)


def _unpack(run: Run, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
    count = len(target.elts)
    star = next((i for i, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None)
    value = plain(value)
    if isinstance(value, Opaque) and not value.is_proven:
        parts = [
            opaques.part(value, position, element.id if isinstance(element, ast.Name) else value.name)
            for position, element in enumerate(target.elts)
        ]
        if star is not None:
            parts[star] = UNKNOWN
        return parts
    items = containers.iterate(run, value, target)
    members = list(items.members)
    if items.exact and star is None and len(members) == count:
        return members
    if items.exact and star is not None and len(members) >= count - 1:
        end = len(members) - (count - 1 - star)
        return [*members[:star], Seq(tuple(members[star:end])), *members[end:]]
    member = joins.either(members)
    return [Seq((member,), False) if position == star else member for position in range(count)]
