"""What the outcome of a test tells of the types of variables."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.values import (
    ARRAY,
    NONE,
    NUMBER,
    UNKNOWN,
    DeviceValue,
    Maybe,
    Opaque,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import untyped
from typeddev._checker.source import syntax

_OF_TENSORS = ("detach", "cpu", "cuda", "numpy", "to", "device", "is_cuda")  # what lacks one of these is no tensor


def narrow(run: Run, test: ast.expr, outcome: bool) -> None:
    """Revise a variable by what a test's outcome says of it."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        narrow(run, test.operand, not outcome)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == outcome:
        for part in test.values:
            narrow(run, part, outcome)
    elif (
        isinstance(test, ast.Compare)
        and isinstance(test.left, ast.Name)
        and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    ):
        value = run.frame.scope.names.get(test.left.id)
        other = test.comparators[0]
        if isinstance(value, (Maybe, Untyped)) and isinstance(other, ast.Constant) and other.value is None:
            if isinstance(test.ops[0], ast.Is) == outcome:
                run.bind(test.left.id, NONE)
            elif isinstance(value, Maybe):
                run.bind(test.left.id, value.value)
    elif isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq if outcome else ast.NotEq):
        if len(test.ops) == 1:
            _narrow_device(run, test.left, test.comparators[0])
            _narrow_device(run, test.comparators[0], test.left)
    elif isinstance(test, ast.Call) and test.args and isinstance(test.args[0], ast.Name):
        _narrow_type(run, test, test.args[0].id, outcome)


def _narrow_device(run: Run, tested: ast.expr, other: ast.expr) -> None:
    """`value.device` equals a known device, where the value's type is not known."""
    if not (isinstance(tested, ast.Attribute) and tested.attr == "device" and isinstance(tested.value, ast.Name)):
        return
    value = run.frame.scope.names.get(tested.value.id)
    is_plain = all(isinstance(node, (ast.Name, ast.Attribute, ast.Load)) for node in ast.walk(other))
    if isinstance(value, Untyped) and is_plain and not lattice.is_exact(value.device):
        named = run.eval(other)
        if isinstance(named, DeviceValue) and not named.is_kind and lattice.is_exact(named.device):
            run.bind(tested.value.id, Untyped(value.name, named.device, run.origin(tested, "is tested at {place}")))


def _narrow_type(run: Run, test: ast.Call, name: str, outcome: bool) -> None:
    value = run.frame.scope.names.get(name)
    value = value.value if isinstance(value, Maybe) else value
    if syntax.last_name(test) == "hasattr" and isinstance(value, (Untyped, Tensor)) and not outcome:
        if getattr(test.args[-1], "value", None) in _OF_TENSORS:
            run.bind(name, Untyped(name))
        return
    if (
        type(value) is Opaque
        or not isinstance(value, (Untyped, Tensor))
        or syntax.last_name(test) not in ("isinstance", "is_tensor")
    ):
        return
    kind = run.eval(test.args[1]) if len(test.args) > 1 else Ref("torch.Tensor")
    types = [getattr(member, "name", "") for member in (kind.items.members if isinstance(kind, Seq) else (kind,))]
    if outcome and types == ["torch.Tensor"]:
        run.bind(name, as_tensor(value) or UNKNOWN)
        for device in () if run.frame.depth else lattice.inferred(value.device):  # a helper may take anything
            device.holds_tensor = True
    elif outcome == ("torch.Tensor" not in types) and "torch.nn.Parameter" not in types:
        is_sequence = outcome and set(types) <= {"list", "tuple", "dict"} and isinstance(value, Untyped)
        if is_sequence and isinstance(value, Untyped) and "dict" not in types:
            run.bind(name, Seq((untyped.item(value),), False, ""))
        elif not is_sequence:
            run.bind(name, _example_of(types) if outcome else Untyped(name))


def _example_of(types: list[str]) -> Value:
    return (
        ARRAY if types == ["numpy.ndarray"] else NUMBER if set(types) <= {"int", "float", "bool"} else Untyped("value")
    )
