"""Literals, displays and other simple expressions."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import signatures
from typeddev._checker.domain import joins
from typeddev._checker.domain.values import (
    FALSE,
    NONE,
    TEXT,
    TRUE,
    UNKNOWN,
    Const,
    DeviceValue,
    Dict,
    Seq,
    Slice,
    Value,
    unwrap,
)
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import assignment, closures, contexts, iteration
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import placement

HANDLERS = Handlers()


@HANDLERS.of(ast.Constant)
def _constant(run: Run, node: ast.Constant) -> Value:
    value = node.value
    return NONE if value is None else TRUE if value is True else FALSE if value is False else Const(value)


@HANDLERS.of(ast.Tuple, ast.List, ast.Set)
def _display(run: Run, node: ast.Tuple | ast.List | ast.Set) -> Value:
    members: list[Value] = []
    is_exact = not isinstance(node, ast.Set)
    for element in node.elts:
        if isinstance(element, ast.Starred):
            value = unwrap(run.eval(element.value))
            items = iteration.iterate(run, value, element)
            members += items.members
            is_exact = is_exact and items.exact
        else:
            members.append(run.eval(element))
    kind = "tuple" if isinstance(node, ast.Tuple) else "list"
    if is_exact and len(members) <= containers.MAX_EXACT:
        return Seq(tuple(members), True, kind)
    return Seq(joins.union(members), False, kind)


@HANDLERS.of(ast.Dict)
def _dict(run: Run, node: ast.Dict) -> Value:
    known: dict[object, Value] = {}
    rest: list[Value] = []
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = run.eval(key_node) if key_node else None
        value = run.eval(value_node)
        if isinstance(key, Const):
            known[key.value] = value
        else:  # it may replace an earlier entry
            merged = Dict(known, tuple(rest))
            containers.update(run, merged, Dict({}, (value,)) if key else unwrap(value))
            known, rest = dict(merged.entries.known), list(merged.entries.rest)
    return Dict(known, joins.union(rest))


@HANDLERS.of(ast.JoinedStr)
def _formatted(run: Run, node: ast.JoinedStr) -> Value:
    parts = [run.eval(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
    is_plain = not any(isinstance(p, ast.FormattedValue) and (p.format_spec or p.conversion > 0) for p in node.values)
    if is_plain and all(isinstance(part, Const) for part in parts):
        return Const("".join(str(part.value) for part in parts if isinstance(part, Const))[:200])
    if len(parts) == 1 and isinstance(parts[0], DeviceValue):
        return parts[0]
    return (len(parts) == 2 and placement.gpu_name(run, parts[0], parts[1])) or TEXT


@HANDLERS.of(ast.Lambda)
def _lambda(run: Run, node: ast.Lambda) -> Value:
    return closures.define(run, node)


@HANDLERS.of(ast.NamedExpr)
def _named(run: Run, node: ast.NamedExpr) -> Value:
    value = run.eval(node.value)
    scope = inner = run.frame.scope
    while scope.is_inner and scope.parent:  # in a comprehension, it binds the function's variable
        scope = scope.parent
    run.frame.scope = scope
    assignment.assign(run, node.target, value)
    run.frame.scope = inner
    return value


@HANDLERS.of(ast.Await, ast.Starred)
def _wrapped(run: Run, node: ast.Await | ast.Starred) -> Value:
    return run.eval(node.value)


@HANDLERS.of(ast.Yield)
def _yield(run: Run, node: ast.Yield) -> Value:
    value = run.eval(node.value) if node.value else NONE
    run.frame.yields.append(value)
    signatures.check_result(run, node, Seq((value,), True, ""), is_yield=True)
    contexts.resume(run, value)
    return signatures.sent(run, node)


@HANDLERS.of(ast.YieldFrom)
def _yield_from(run: Run, node: ast.YieldFrom) -> Value:
    members = iteration.iterate(run, run.eval(node.value), node).members
    run.frame.yields += members or (UNKNOWN,)
    signatures.check_result(run, node, Seq(members, False, ""), is_yield=True)
    return UNKNOWN


@HANDLERS.of(ast.Slice)
def _slice(run: Run, node: ast.Slice) -> Value:
    lower, upper, step = node.lower, node.upper, node.step
    return Slice(
        (run.eval(lower) if lower else NONE, run.eval(upper) if upper else NONE, run.eval(step) if step else NONE)
    )
