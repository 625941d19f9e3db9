"""Arithmetic and comparison."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from typeddev._checker.contracts import stores
from typeddev._checker.domain import devices, joins, lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.conditions import Fact
from typeddev._checker.domain.devices import AbstractDevice, Evidence, InferredDevice, UnknownDevice, concrete
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    DEVICE_TEST,
    FALSE,
    NONE,
    NUMBER,
    OTHER,
    TEXT,
    UNKNOWN,
    Args,
    Array,
    Const,
    DeviceTest,
    DeviceValue,
    Dict,
    DType,
    Instance,
    Marker,
    Maybe,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    is_flat,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, branches, calls, unions
from typeddev._checker.objects import containers, type_tests, unseen
from typeddev._checker.pytorch import dtypes, operations, placement
from typeddev._checker.source.syntax import Located
from typeddev._rules import table
from typeddev._rules.model import Role

HANDLERS = Handlers()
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
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY = {ast.USub: "__neg__", ast.UAdd: "__pos__", ast.Invert: "__invert__"}


@HANDLERS.of(ast.BinOp)
def _binary(run: Run, node: ast.BinOp) -> Value:
    return binary(run, node, node.op, run.eval(node.left), run.eval(node.right))


def binary(run: Run, node: Located, op: ast.AST, left: Value, right: Value, in_place: bool = False) -> Value:
    if isinstance(op, ast.operator) and not in_place:
        left = unions.as_tensor_argument(left) if isinstance(right, Tensor) else left
        right = unions.as_tensor_argument(right) if isinstance(left, Tensor) else right
    if unions.is_mixed(left):
        return unions.for_each(run, left, lambda member: binary(run, node, op, member, right, in_place))
    if unions.is_mixed(right):
        return unions.for_each(run, right, lambda member: binary(run, node, op, left, member, in_place))
    a, b = unwrap(left), unwrap(right)
    symbol, method, fold = _OPERATORS[type(op)]
    if symbol == "|" and isinstance(b, (Ref, Class)) and isinstance(a, (Ref, Class, Seq)) and run.is_thorough:
        return Seq((*type_tests.listed(a), b), True, "tuple")  # a union of classes, as `isinstance` takes it
    if isinstance(a, Instance) or isinstance(b, Instance):
        ways = ((a, f"i{method}" * in_place, b), (a, method, b), (b, _MIRRORED.get(method, f"r{method}"), a))
        for receiver, name, operand in ways:
            if result := call_special(run, node, receiver, f"__{name}__", operand):
                return result
    if _holds_no_tensor(a) or _holds_no_tensor(b):
        other = b if _holds_no_tensor(a) else a
        if isinstance(other, (Tensor, Const, Number, Marker, Untyped)):
            return placement.gpu_name(run, a, b) or (other if as_tensor(other) else OTHER)
    if isinstance(a, (Const, Number)) and isinstance(b, (Const, Number)):
        return _of_constants(run, a, b, fold)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return _of_tensors(run, node, symbol, method, a, b, in_place)
    if any(isinstance(each, Instance) and not each.is_module for each in (a, b)):
        unseen.call(run, Args(node, [a, b]), symbol)
        return UNKNOWN
    if in_place and isinstance(a, (Seq, Dict)):
        b = stores.check_method(run, a, "extend" if isinstance(a, Seq) else "update", Args(node, [b])).values[0]
    if isinstance(a, (Seq, Shape, Dict, Instance)) or isinstance(b, (Seq, Shape)):
        return containers.combine(run, symbol, a, b, in_place)
    if named := placement.gpu_name(run, a, b):
        return named
    first, second = as_tensor(a), as_tensor(b)
    if first and second and lattice.is_exact(first.device) and lattice.is_exact(second.device):
        return _of_tensors(run, node, symbol, method, first, second, in_place)
    _presume_operable(run, node, symbol, a, b)
    array = Array(dtypes.of_arrays(symbol, a, b), is_flat(a) and is_flat(b))
    if dtypes.is_wide(array.dtype) and not any(getattr(each, "is_tensor", False) for each in (a, b)):
        return array
    if isinstance(a, Untyped) or isinstance(b, Untyped):
        return _of_untyped(run, node, symbol, a, b)
    if isinstance(a, Array) or isinstance(b, Array):
        return array if a is not UNKNOWN and b is not UNKNOWN and symbol != "@" else UNKNOWN
    return TEXT if TEXT in (a, b) else UNKNOWN


def call_special(run: Run, node: Located, receiver: Value, name: str, *operands: Value) -> Value | None:
    """Call the method by which a class of the checked code defines an operator, if it has one."""
    if isinstance(receiver, Instance) and receiver.cls and receiver.cls.find(name):
        return calls.call(run, attributes.load(run, receiver, name, node), Args(node, list(operands)))
    return None


def _holds_no_tensor(value: Value) -> bool:
    return value is OTHER or type(value) is Opaque


def _presume_operable(run: Run, node: Located, symbol: str, a: Value, b: Value) -> None:
    """Presume that an operator works on values which, for all that is known, are tensors."""
    tensors = [tensor for value in (a, b) if (tensor := as_tensor(value))]
    if tensors and (isinstance(a, Array) or isinstance(b, Array)):
        require.presume_on_cpu(run, node, f'"{symbol}" with a NumPy array', tensors[0])
    else:
        require.presume_together(run, node, f'"{symbol}" mixes {{0}} and {{1}}', tensors)


def _of_constants(run: Run, a: Const | Number, b: Const | Number, fold: Callable[[Any, Any], Any] | None) -> Value:
    if isinstance(a, Const) and isinstance(a.value, str) and fold in (operator.add, operator.mod, None):
        if named := placement.gpu_name(run, a, b):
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
    if isinstance(other, Array):
        failed = not require.on_cpu(run, node, f"{what} with a NumPy array", tensor)
        if dtypes.is_wide(other.dtype) and not in_place:
            tensor = tensor.typed(other.dtype)
        return UNKNOWN if failed or other is a else tensor.ranked(max(tensor.rank.least, 1), True)
    first, second = as_tensor(a), as_tensor(b)
    if first is None or second is None:
        unseen.call(run, Args(node, [a, b]), symbol)
        return UNKNOWN
    if not isinstance(a, Tensor):
        # It may be a number, for which "+=" is "+", and which only the reflected operator takes.
        name, operands = f"Tensor.__{method}__", [first, b]
    else:
        name, operands = f"Tensor.__{'i' * in_place}{method}__", [a, b]
        if in_place and table.operation(name) is None:
            name = f"Tensor.__{method}__"
    return operations.apply(run, name, Args(node, operands), what)


def _of_untyped(run: Run, node: Located, symbol: str, a: Value, b: Value) -> Value:
    if isinstance(a, Untyped) and isinstance(b, Untyped):
        first, second = as_tensor(a), as_tensor(b)
        assert first and second
        if not (a.is_tensor or b.is_tensor):
            return b if _weight(b) > _weight(a) else a
        common = require.common_device(
            run, node, f'"{symbol}"', [Operand(Role.CPU_SCALAR, first), Operand(Role.CPU_SCALAR, second)]
        )
        return FAILED if common is FAILED else _derived(a if common is first else b)
    value, other = (a, b) if isinstance(a, Untyped) else (b, a)
    assert isinstance(value, Untyped)
    if other is TEXT or (isinstance(other, Const) and isinstance(other.value, str)):
        return TEXT
    if isinstance(other, Array) and value.used_as_tensor:
        require.on_cpu(run, node, f'"{symbol}" with a NumPy array', Tensor(value.device, NONSCALAR, value.origin))
    return _derived(value) if isinstance(other, (Const, Number)) or value.is_tensor else UNKNOWN


def _derived(value: Untyped) -> Value:
    return as_tensor(value) or UNKNOWN if value.used_as_tensor else value


@HANDLERS.of(ast.UnaryOp)
def _unary(run: Run, node: ast.UnaryOp) -> Value:
    value = run.eval(node.operand)
    if isinstance(node.op, ast.Not):
        decided = branches.truth(value)
        return (
            Const(not decided)
            if decided is not None
            else _negated(value, True)
            if isinstance(value, DeviceTest)
            else NUMBER
        )
    if unions.is_mixed(value) and unions.is_array_or_number(value):
        return value
    value = unwrap(value)
    if result := call_special(run, node, value, _UNARY[type(node.op)]):
        return result
    if isinstance(value, Const):
        return (
            Const(-value.value) if isinstance(node.op, ast.USub) and isinstance(value.value, (int, float)) else NUMBER
        )
    return (
        value
        if isinstance(value, (Tensor, Untyped, Marker, Array))
        else NUMBER
        if isinstance(value, Number)
        else UNKNOWN
    )


@HANDLERS.of(ast.Compare)
def _compare(run: Run, node: ast.Compare) -> Value:
    left = run.eval(node.left)
    results = []
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = run.eval(comparator)
        if isinstance(op, (ast.Is, ast.IsNot)):
            same = (right is NONE and _lacks_index(run, node.left)) or _identical(left, right)
            results.append(_negated(same, isinstance(op, ast.IsNot)))
        elif isinstance(op, (ast.In, ast.NotIn)):
            results.append(_negated(_contains(run, node, unwrap(right), unwrap(left)), isinstance(op, ast.NotIn)))
        else:
            results.append(_ordered(run, node, op, left, right))
        left = right
    return results[0] if len(results) == 1 else joins.join_all(results)


def _lacks_index(run: Run, node: ast.expr) -> Value | None:
    """Give the value of `x.device.index is None`. A tensor's GPU has an index, but `torch.device("cuda")` has none."""
    match node:
        case ast.Attribute(ast.Attribute(owner, "device"), "index"):
            held = unwrap(run.eval(owner)) if isinstance(owner, ast.Name) else UNKNOWN
            if isinstance(held, Tensor) or (isinstance(held, Untyped) and held.used_as_tensor):
                return placement.is_of_kind(run, held.device, ("cpu", "meta"))
            return DEVICE_TEST
    return None


def _negated(value: Value, negate: bool) -> Value:
    if negate and isinstance(value, DeviceTest):
        return DeviceTest(value.if_false, value.if_true)
    return Const(not value.value) if negate and isinstance(value, Const) else value


def _identical(a: Value, b: Value) -> Value:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(type(a.value) is type(b.value) and a.value == b.value)
    other = b if a is NONE else a if b is NONE else None
    is_unsure = other is None or isinstance(other, (Maybe, Untyped, Marker, Ref, Number, Array, DType))
    is_unsure = is_unsure or (isinstance(other, (Tensor, DeviceValue)) and isinstance(other.device, UnknownDevice))
    return NUMBER if is_unsure else Const(False)


def _contains(run: Run, node: ast.Compare, container: Value, member: Value) -> Value:
    if isinstance(container, DeviceValue) or isinstance(member, DeviceValue):
        tested, named = (container, member) if isinstance(container, DeviceValue) else (member, container)
        kinds = [constant(each) for each in (named.items.members if isinstance(named, Seq) else (named,))]
        is_plain = isinstance(tested, DeviceValue) and all(isinstance(kind, str) and ":" not in kind for kind in kinds)
        return (
            placement.is_of_kind(run, tested.device, list(map(str, kinds)))
            if is_plain and isinstance(tested, DeviceValue)
            else DEVICE_TEST
        )
    if call_special(run, node, container, "__contains__", member):
        return NUMBER
    if as_tensor(container) and as_tensor(member) and isinstance(container, Tensor) != isinstance(member, Tensor):
        containers.compare(run, node, '"in"', [container, member])
    if isinstance(container, Tensor) and isinstance(member, Tensor):
        require.common_device(
            run, node, '"in"', [Operand(Role.CPU_SCALAR, container), Operand(Role.CPU_SCALAR, member)]
        )
    if isinstance(container, Seq) and as_tensor(member):
        containers.compare(run, node, '"in"', [member, *container.items.members])
    if isinstance(container, Dict) and branches.truth(container) is False:
        return FALSE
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
    a, b = unwrap(left), unwrap(right)
    if _is_device(a, b) or _is_device(b, a):
        return (
            _negated(_same_device(run, a, b), isinstance(op, ast.NotEq))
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
    if unions.is_mixed(left) or unions.is_mixed(right) or (run.is_thorough and _defines(op, a, b)):
        return binary(run, node, op, left, right)
    if all(isinstance(each, (Seq, Dict, Instance)) for each in (a, b)):  # their parts are compared
        require.presume_together(run, node, "A comparison mixes {0} and {1}", _compared(a, b))
    is_numeric = (Tensor, Untyped, Number, Const, Marker, Array)
    if not (isinstance(a, is_numeric) and isinstance(b, is_numeric)) or NONE in (a, b):
        return NUMBER
    is_tensor = any(
        isinstance(v, Tensor) or (isinstance(v, Untyped) and v.is_tensor) or isinstance(v, Array) for v in (a, b)
    )
    is_tensor = is_tensor or any(type(v) is Untyped and lattice.is_exact(v.device) for v in (a, b))
    if is_tensor or (isinstance(a, Untyped) and _weight(a) > (False, Evidence.OUTSIDE)):
        result = binary(run, node, op, a, b)
        return NUMBER if result is TEXT else result
    _presume_operable(run, node, _OPERATORS[type(op)][0], a, b)
    return UNKNOWN if as_tensor(a) or as_tensor(b) else NUMBER


def _defines(op: ast.cmpop, a: Value, b: Value) -> bool:
    """Tell whether the class of either operand defines a comparison."""
    method = _OPERATORS[type(op)][1]
    ways = ((a, method), (b, _MIRRORED[method]))
    return any(isinstance(each, Instance) and each.cls and each.cls.find(f"__{name}__") for each, name in ways)


def _compared(a: Value, b: Value) -> Iterator[Tensor]:
    sides = [list(unseen.reached([each])) for each in (a, b) if not getattr(each, "is_module", False)]
    if len(sides) == 2 and all(sides):
        yield from (*sides[0], *sides[1])


def _is_device(value: Value, compared_with: Value) -> bool:
    is_name = isinstance(compared_with, Const) and devices.parse(str(compared_with.value)) is not None
    return isinstance(value, DeviceValue) or (is_name and isinstance(value, Untyped))


def _same_device(run: Run, a: Value, b: Value) -> Value:
    if not isinstance(a, (DeviceValue, Untyped)) or (
        isinstance(b, DeviceValue) and isinstance(b.device, InferredDevice)
    ):
        a, b = b, a
    if not isinstance(a, (DeviceValue, Untyped)):
        a, b = b, a
    assert isinstance(a, (DeviceValue, Untyped))
    if isinstance(b, Const) and isinstance(b.value, str):
        other: AbstractDevice = devices.parse(b.value) or concrete(b.value)
    elif isinstance(b, (DeviceValue, Untyped)):
        other = b.device
    else:
        return DEVICE_TEST
    kind = devices.kind(other)
    by_kind = any(isinstance(value, Untyped) or getattr(value, "is_kind", False) for value in (a, b))
    if kind and (by_kind or kind not in ("cuda", "xpu")):
        test = placement.is_of_kind(run, a.device, [kind])
        if isinstance(b, Const) and not by_kind:  # a device never equals a string
            return DeviceTest(test.if_true) if isinstance(test, DeviceTest) else DEVICE_TEST
        return test
    if by_kind or isinstance(b, Const):
        return DEVICE_TEST
    if not (lattice.is_one_device(a.device) and lattice.is_one_device(other)):
        return DEVICE_TEST
    if lattice.must_differ(a.device, other):
        return FALSE
    fact = Fact(a.device, other)
    return DeviceTest((fact,), (fact.negated(),))


def _weight(value: Untyped) -> tuple[bool, Evidence]:
    """Rank an operand by how likely it is to be a tensor.

    Of two operands of unknown type, the likelier to be a tensor stands for the result.
    """
    return any(device.holds_array for device in lattice.inferred(value.device)), lattice.evidence(value.device)
