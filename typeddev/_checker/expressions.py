"""Literals, displays and other simple expressions."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev._checker import containers, contracts, joins, places, variables
from typeddev._checker.dispatch import handles
from typeddev._checker.indexing import Slice
from typeddev._checker.values import (
    FALSE,
    NONE,
    TEXT,
    TRUE,
    UNKNOWN,
    Const,
    Device,
    Dict,
    Function,
    Seq,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_GPU_PREFIX = re.compile(r"(cuda|xpu):(%[dsi]|\{\w*\})?")


@handles(ast.Constant)
def _constant(run: Run, node: ast.Constant) -> Value:
    value = node.value
    return NONE if value is None else TRUE if value is True else FALSE if value is False else Const(value)


@handles(ast.Tuple, ast.List, ast.Set)
def _display(run: Run, node: ast.Tuple | ast.List | ast.Set) -> Value:
    members: list[Value] = []
    is_exact = not isinstance(node, ast.Set)
    for element in node.elts:
        if isinstance(element, ast.Starred):
            value = plain(run.eval(element.value))
            items = containers.iterate(run, value, element)
            members += items.members
            is_exact = is_exact and items.exact
        else:
            members.append(run.eval(element))
    kind = "tuple" if isinstance(node, ast.Tuple) else "list"
    if is_exact and len(members) <= containers.MAX_EXACT:
        return Seq(tuple(members), True, kind)
    return Seq(joins.union(members), False, kind)


@handles(ast.Dict)
def _dict(run: Run, node: ast.Dict) -> Value:
    result = Dict({})
    known, rest = result.entries.known, []
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = run.eval(key_node) if key_node else None
        value = run.eval(value_node)
        if isinstance(key, Const):
            known[key.value] = value
        elif key is not None:
            rest.append(value)
        elif isinstance(other := plain(value), Dict):
            known.update(other.entries.known)
            rest += other.entries.rest
        else:
            rest.append(UNKNOWN)
    result.entries.rest = joins.union(rest)
    return result


@handles(ast.JoinedStr)
def _formatted(run: Run, node: ast.JoinedStr) -> Value:
    parts = [run.eval(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
    is_plain = not any(isinstance(p, ast.FormattedValue) and (p.format_spec or p.conversion > 0) for p in node.values)
    if is_plain and all(isinstance(part, Const) for part in parts):
        return Const("".join(str(part.value) for part in parts if isinstance(part, Const))[:200])
    if len(parts) == 1 and isinstance(parts[0], Device):
        return parts[0]
    return (len(parts) == 2 and gpu_name(parts[0], parts[1])) or TEXT


def gpu_name(template: Value, index: Value) -> Value | None:
    """The device that "cuda:" and an index make, however they are put together."""
    match = _GPU_PREFIX.fullmatch(str(template.value)) if isinstance(template, Const) else None
    return Device(places.gpu(index, match[1])) if match else None


@handles(ast.Lambda)
def _lambda(run: Run, node: ast.Lambda) -> Value:
    return Function(node, run.frame.scope)


@handles(ast.NamedExpr)
def _named(run: Run, node: ast.NamedExpr) -> Value:
    value = run.eval(node.value)
    variables.assign(run, node.target, value)
    return value


@handles(ast.Await, ast.Starred)
def _wrapped(run: Run, node: ast.Await | ast.Starred) -> Value:
    return run.eval(node.value)


@handles(ast.Yield)
def _yield(run: Run, node: ast.Yield) -> Value:
    value = run.eval(node.value) if node.value else NONE
    run.frame.yields.append(value)
    if not run.frame.depth:
        contracts.check_result(run, node, Seq((value,), False, ""))
    return UNKNOWN


@handles(ast.YieldFrom)
def _yield_from(run: Run, node: ast.YieldFrom) -> Value:
    run.frame.yields += containers.iterate(run, run.eval(node.value), node).members or (UNKNOWN,)
    return UNKNOWN


@handles(ast.Slice)
def _slice(run: Run, node: ast.Slice) -> Value:
    lower, upper, step = node.lower, node.upper, node.step
    return Slice(
        (run.eval(lower) if lower else NONE, run.eval(upper) if upper else NONE, run.eval(step) if step else NONE)
    )
