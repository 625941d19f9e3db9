"""Arithmetic and comparison."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from typeddev._checker import attributes, branches, calls, containers, devices, expressions, joins, meeting, operations
from typeddev._checker.devices import CPU, Fixed, Symbol
from typeddev._checker.dispatch import handles
from typeddev._checker.values import (
    ARRAY,
    DEVICE_TEST,
    NONE,
    NUMBER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Instance,
    Located,
    Marker,
    Maybe,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    plain,
)
from typeddev._rules import table
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_OPERATORS: dict[type, tuple[str, str, Callable[[Any, Any], Any] | None]] = {
    ast.Add: ("+", "add", operator.add),
    ast.Sub: ("-", "sub", operator.sub),
    ast.Mult: ("*", "mul", None),
    ast.Div: ("/", "truediv", operator.truediv),
    ast.FloorDiv: ("//", "floordiv", operator.floordiv),
    ast.Mod: ("%", "mod", operator.mod),
    ast.Pow: ("**", "pow", None),
    ast.MatMult: ("@", "matmul", None),
    ast.BitAnd: ("&", "and", None),
    ast.BitOr: ("|", "or", None),
    ast.BitXor: ("^", "xor", None),
    ast.LShift: ("<<", "lshift", None),
    ast.RShift: (">>", "rshift", None),
    ast.Eq: ("==", "eq", operator.eq),
    ast.NotEq: ("!=", "ne", operator.ne),
    ast.Lt: ("<", "lt", operator.lt),
    ast.LtE: ("<=", "le", operator.le),
    ast.Gt: (">", "gt", operator.gt),
    ast.GtE: (">=", "ge", operator.ge),
}


@handles(ast.BinOp)
def _binary(run: Run, node: ast.BinOp) -> Value:
    return binary(run, node, node.op, run.eval(node.left), run.eval(node.right))


def binary(run: Run, node: Located, op: ast.AST, left: Value, right: Value, in_place: bool = False) -> Value:
    a, b = plain(left), plain(right)
    symbol, method, fold = _OPERATORS[type(op)]
    if isinstance(a, (Const, Number)) and isinstance(b, (Const, Number)):
        return _of_constants(a, b, fold)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return _of_tensors(run, node, symbol, method, a, b, in_place)
    if isinstance(a, Instance) and a.cls and a.cls.find(f"__{method}__"):
        return calls.call(run, attributes.load(run, a, f"__{method}__", node), Args(node, [b]))
    if isinstance(a, (Seq, Shape, Dict, Instance)) or isinstance(b, (Seq, Shape)):
        return containers.combine(run, symbol, a, b, in_place)
    if named := expressions.gpu_name(a, b):
        return named
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return _of_opaques(run, node, symbol, a, b)
    if a is ARRAY or b is ARRAY:
        return ARRAY if a is not UNKNOWN and b is not UNKNOWN and symbol != "@" else UNKNOWN
    return TEXT if TEXT in (a, b) else UNKNOWN


def _of_constants(a: Const | Number, b: Const | Number, fold: Callable[[Any, Any], Any] | None) -> Value:
    if isinstance(a, Const) and isinstance(a.value, str) and fold in (operator.add, operator.mod, None):
        if named := expressions.gpu_name(a, b):
            return named
        is_short = fold is operator.add and isinstance(b, Const) and isinstance(b.value, str) and len(a.value) < 200
        return Const(a.value + str(getattr(b, "value", ""))) if is_short else TEXT
    if fold and isinstance(a, Const) and isinstance(b, Const):
        try:
            return Const(fold(a.value, b.value))
        except (ArithmeticError, TypeError, ValueError):
            pass
    return NUMBER


def _of_tensors(run: Run, node: Located, symbol: str, method: str, a: Value, b: Value, in_place: bool) -> Value:
    tensor, other = (a, b) if isinstance(a, Tensor) else (b, a)
    assert isinstance(tensor, Tensor)
    if isinstance(other, (Const, Number)):
        return tensor
    what = f'"{symbol}="' if in_place else f'"{symbol}"'
    if other is ARRAY:
        failed = meeting.need_cpu(run, node, f"{what} with a NumPy array", tensor)
        return UNKNOWN if failed or other is a else tensor.ranked(max(tensor.rank, 1), True)
    first, second = as_tensor(a), as_tensor(b)
    if first is None or second is None:
        return UNKNOWN
    if not isinstance(a, Tensor):
        # It may be a number, for which "+=" is "+", and which only the reflected operator takes.
        name, operands = f"Tensor.__{method}__", [first, b]
    else:
        name, operands = f"Tensor.__{'i' * in_place}{method}__", [a, b]
        if in_place and table.operation(name) is None:
            name = f"Tensor.__{method}__"
    return operations.apply(run, name, Args(node, operands), what)


def _of_opaques(run: Run, node: Located, symbol: str, a: Value, b: Value) -> Value:
    if isinstance(a, Opaque) and isinstance(b, Opaque):
        first, second = as_tensor(a), as_tensor(b)
        assert first and second
        if not (a.is_tensor or b.is_tensor):
            return a if devices.may_be_gpu(a.where) or not devices.may_be_gpu(b.where) else b
        common = meeting.meet(run, node, f'"{symbol}"', [(Role.CPU_SCALAR, first), (Role.CPU_SCALAR, second)])
        return UNKNOWN if common is meeting.FAILED else _derived(a if common is first else b)
    opaque, other = (a, b) if isinstance(a, Opaque) else (b, a)
    assert isinstance(opaque, Opaque)
    if other is TEXT or (isinstance(other, Const) and isinstance(other.value, str)):
        return TEXT
    if other is ARRAY and opaque.is_proven:
        meeting.need_cpu(run, node, f'"{symbol}" with a NumPy array', Tensor(opaque.where, 1, opaque.origin))
    return _derived(opaque) if isinstance(other, (Const, Number)) or opaque.is_tensor else UNKNOWN


def _derived(value: Opaque) -> Value:
    return as_tensor(value) or UNKNOWN if value.is_proven else value


@handles(ast.UnaryOp)
def _unary(run: Run, node: ast.UnaryOp) -> Value:
    value = run.eval(node.operand)
    if isinstance(node.op, ast.Not):
        decided = branches.truth(value)
        return Const(not decided) if decided is not None else DEVICE_TEST if value is DEVICE_TEST else NUMBER
    value = plain(value)
    if isinstance(value, Const):
        return (
            Const(-value.value) if isinstance(node.op, ast.USub) and isinstance(value.value, (int, float)) else NUMBER
        )
    return value if isinstance(value, (Tensor, Opaque, Marker)) else NUMBER if isinstance(value, Number) else UNKNOWN


@handles(ast.Compare)
def _compare(run: Run, node: ast.Compare) -> Value:
    left = run.eval(node.left)
    results = []
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = run.eval(comparator)
        if isinstance(op, (ast.Is, ast.IsNot)):
            results.append(_negated(_identical(left, right), isinstance(op, ast.IsNot)))
        elif isinstance(op, (ast.In, ast.NotIn)):
            results.append(_negated(_contains(run, node, plain(right), plain(left)), isinstance(op, ast.NotIn)))
        else:
            results.append(_ordered(run, node, op, left, right))
        left = right
    return results[0] if len(results) == 1 else joins.either(results)


def _negated(value: Value, negate: bool) -> Value:
    return Const(not value.value) if negate and isinstance(value, Const) else value


def _identical(a: Value, b: Value) -> Value:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(type(a.value) is type(b.value) and a.value == b.value)
    other = b if a is NONE else a if b is NONE else None
    is_unsure = other is None or isinstance(other, (Maybe, Opaque, Marker, Ref, Number))
    is_unsure = is_unsure or (isinstance(other, (Tensor, Device)) and other.where is None)
    return NUMBER if is_unsure else Const(False)


def _contains(run: Run, node: ast.Compare, container: Value, member: Value) -> Value:
    if isinstance(container, Device) or isinstance(member, Device):
        if isinstance(container, Device) and isinstance(container.where, Fixed) and isinstance(member, Const):
            return Const(all(str(member.value) in option for option in container.where.options))
        return DEVICE_TEST
    if isinstance(container, Tensor) and isinstance(member, Tensor):
        meeting.meet(run, node, '"in"', [(Role.CPU_SCALAR, container), (Role.CPU_SCALAR, member)])
    if isinstance(member, Const):
        if isinstance(container, Const) and isinstance(container.value, str):
            return Const(str(member.value) in container.value)
        if isinstance(container, Seq) and container.items.exact:
            members = container.items.members
            if all(isinstance(other, Const) for other in members):
                return Const(any(getattr(other, "value", None) == member.value for other in members))
        if isinstance(container, Dict) and not isinstance(container.entries.known.get(member.value), Maybe):
            is_known = member.value in container.entries.known
            return Const(is_known) if is_known or not container.entries.rest else NUMBER
    return NUMBER


def _ordered(run: Run, node: ast.Compare, op: ast.cmpop, left: Value, right: Value) -> Value:
    a, b = plain(left), plain(right)
    if isinstance(a, Device) or isinstance(b, Device):
        return (
            _negated(_same_device(a, b), isinstance(op, ast.NotEq))
            if isinstance(op, (ast.Eq, ast.NotEq))
            else DEVICE_TEST
        )
    if isinstance(left, Maybe) and isinstance(a, Const):
        return NUMBER
    if isinstance(a, Const) and isinstance(b, Const):
        try:
            return Const((_OPERATORS[type(op)][2] or operator.eq)(a.value, b.value))
        except TypeError:
            return NUMBER
    is_numeric = (Tensor, Opaque, Number, Const, Marker)
    if not (isinstance(a, is_numeric) and isinstance(b, is_numeric)) or NONE in (a, b):
        return NUMBER
    is_tensor = any(isinstance(v, Tensor) or (isinstance(v, Opaque) and v.is_tensor) or v is ARRAY for v in (a, b))
    if is_tensor or (isinstance(a, Opaque) and devices.may_be_gpu(a.where)):
        result = binary(run, node, op, a, b)
        return NUMBER if result is TEXT else result
    return UNKNOWN if UNKNOWN in (a, b) or isinstance(a, Opaque) or isinstance(b, Opaque) else NUMBER


def _same_device(a: Value, b: Value) -> Value:
    sides = [
        devices.parse(str(v.value)) if isinstance(v, Const) else v.where if isinstance(v, Device) else None
        for v in (a, b)
    ]
    first, second = sides
    if isinstance(first, Fixed) and isinstance(second, Fixed) and first.kind and second.kind:
        by_kind = any(isinstance(value, Device) and value.is_kind for value in (a, b))
        if first.kind != second.kind or by_kind or first is CPU:
            return Const(first.kind == second.kind)
    if all(isinstance(side, Symbol) for side in sides):
        return NUMBER
    is_exotic = any(isinstance(side, Fixed) and side.kind in ("mps", "xpu", "meta") for side in sides)
    return (
        NUMBER
        if is_exotic or any(isinstance(v, Const) and s is None for v, s in zip((a, b), sides, strict=True))
        else DEVICE_TEST
    )
