"""What the outcome of a test tells of the types of variables."""

from __future__ import annotations

import ast
from collections.abc import Callable

from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.values import (
    ALL_ON,
    ARRAY,
    NONE,
    NUMBER,
    UNKNOWN,
    Cell,
    DeviceValue,
    Either,
    Instance,
    Maybe,
    Opaque,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    is_plain,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import type_tests, untyped
from typeddev._checker.source import syntax

ENTRY = "the entry"  # the variable that stands for `batch[key]` in a loop over the keys
_OF_TENSORS = ("detach", "cpu", "cuda", "numpy", "to", "device", "is_cuda")  # what lacks one of these is no tensor


def narrow(run: Run, test: ast.expr, outcome: bool) -> None:
    """Revise a variable by what a test's outcome says of it."""
    if type(test) in (ast.Name, ast.Attribute):
        return
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        narrow(run, test.operand, not outcome)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == outcome:
        for part in test.values:
            narrow(run, part, outcome)
    elif narrow_union(run, test, outcome):
        return
    elif (
        isinstance(test, ast.Compare)
        and isinstance(test.left, ast.Name)
        and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    ):
        value = run.frame.scope.names.get(test.left.id)
        other = test.comparators[0]
        if isinstance(value, (Maybe, Untyped)) and syntax.is_none(other):
            if isinstance(test.ops[0], ast.Is) == outcome:
                run.bind(test.left.id, NONE)
            elif type(value) is Maybe:
                run.bind(test.left.id, value.value)
    elif isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq if outcome else ast.NotEq):
        if len(test.ops) == 1:
            _narrow_device(run, test.left, test.comparators[0])
            _narrow_device(run, test.comparators[0], test.left)
    elif isinstance(test, ast.Call) and test.args and isinstance(test.args[0], ast.Name):
        _narrow_type(run, test, test.args[0].id, outcome)


def narrow_union(run: Run, test: ast.expr, outcome: bool) -> bool:
    """Keep the members of a union that a test of its type leaves. False if it is no such test."""
    subject, kinds, is_exact = test, None, False
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)):
        subject, kinds, is_exact = test.left, test.comparators[0], True
        outcome = outcome == isinstance(test.ops[0], (ast.Is, ast.Eq))
        if isinstance(subject, ast.Call) and syntax.last_name(subject) == "type" and subject.args:
            subject = subject.args[0]
        elif not syntax.is_none(kinds):
            return False
    elif isinstance(test, ast.Call) and test.args and syntax.last_name(test) in ("isinstance", "is_tensor"):
        subject, kinds = test.args[0], syntax.argument(test, 1)
    else:
        return False
    if not isinstance(_held(run, subject), Either):
        return False
    wanted = run.eval(kinds) if kinds else Ref("torch.Tensor")

    def is_left(member: Value) -> bool:
        answer = member is NONE if wanted is NONE else type_tests.is_member_of(member, wanted)
        may_be_heir = is_exact and isinstance(member, Instance)
        return answer is None or answer == outcome or (may_be_heir and not outcome)

    keep(run, subject, is_left)
    return True


def keep(run: Run, subject: ast.expr, is_left: Callable[[Value], bool]) -> None:
    """Drop members of the union that a variable or an attribute holds."""
    union, place = _held(run, subject), _place(run, subject)
    if place and isinstance(union, Either) and (left := list(filter(is_left, union.members))):
        narrowed, names = joins.either(left), run.frame.scope.names
        run.heap.write(*place, narrowed)
        if names.get(ENTRY) is union:
            run.heap.write(names, ENTRY, narrowed)


def _place(run: Run, node: ast.expr) -> tuple[Cell, str] | None:
    if isinstance(node, ast.Name):
        scope = run.frame.scope.holder(node.id)
        return (scope.names, node.id) if scope and scope is run.frame.scope else None
    owner = _held(run, node.value) if isinstance(node, ast.Attribute) else None
    return (owner.attrs, node.attr) if isinstance(owner, Instance) and isinstance(node, ast.Attribute) else None


def _held(run: Run, node: ast.expr) -> Value | None:
    place = _place(run, node)
    return place[0].get(place[1]) if place else None


def _narrow_device(run: Run, tested: ast.expr, other: ast.expr) -> None:
    """Narrow a value of unknown type whose `.device` equals a known device."""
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
    if isinstance(value, Either):
        if syntax.last_name(test) == "hasattr" and getattr(test.args[-1], "value", None) in _OF_TENSORS:
            keep(run, test.args[0], lambda member: not (is_plain(member) if outcome else isinstance(member, Tensor)))
        return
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
            narrowed = _example_of(types) if outcome else Untyped(name)
            if not (isinstance(narrowed, Untyped) and ALL_ON in getattr(value, "parts", ())):
                run.bind(name, narrowed)


def _example_of(types: list[str]) -> Value:
    return (
        ARRAY if types == ["numpy.ndarray"] else NUMBER if set(types) <= {"int", "float", "bool"} else Untyped("value")
    )
