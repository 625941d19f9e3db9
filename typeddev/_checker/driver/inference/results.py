"""The type of what a function returns, once its parameters have devices."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev._checker.domain import devices
from typeddev._checker.domain.devices import UNREACHED, AbstractDevice, DeviceVariable
from typeddev._checker.domain.values import NONE, DeviceValue, Seq, Tensor, Value, cases, unwrap
from typeddev._checker.driver.inference.proposals import CPU, DEV, Type
from typeddev._checker.driver.inference.usage import Usage
from typeddev._checker.source import syntax


def returned(usage: Usage) -> list[Value] | None:
    """What its `return` statements give; None if one of them was not followed."""
    body = usage.function.node.body
    assert isinstance(body, list)
    found: list[Value] = []
    for statement in syntax.statements(body):
        for node in _arms(usage, statement.value) if isinstance(statement, ast.Return) else ():
            if node and node not in usage.values:
                return None
            found += usage.values[node] if node else [NONE]
    return found


def _arms(usage: Usage, node: ast.expr | None) -> Iterator[ast.expr | None]:
    """In an annotated function, `return a if c else b` is followed as two statements, and has no value of its own."""
    if isinstance(node, ast.IfExp) and node not in usage.values:
        yield from _arms(usage, node.body)
        yield from _arms(usage, node.orelse)
    else:
        yield node


def alternatives(usage: Usage) -> set[AbstractDevice]:
    """The devices of tensors that it returns in one another's place."""
    tensors = (value for value in returned(usage) or () if isinstance(unwrap(value), Tensor))
    return {device for value in tensors for device in usage.sources(value)}


def placed(values: Sequence[Value]) -> Type | None:
    """The type of values that are all tensors, or all devices, in one place that a signature can name."""
    held = [unwrap(value) for value in values if value is not NONE]
    places = {_place(value) for value in held}
    place = places.pop() if len(places) == 1 else None
    if place and all(isinstance(value, DeviceValue) and not value.is_kind for value in held):
        return Type("Device", (place,))
    tensors = [value for value in held if isinstance(value, Tensor)]
    if place is None or len(tensors) < len(held):
        return None
    return Type("Scalar" if all(tensor.rank.is_scalar for tensor in tensors) else "Tensor", (place,))


def _place(value: Value) -> Type | None:
    if not isinstance(value, (Tensor, DeviceValue)) or value.device is UNREACHED:
        return None
    if isinstance(value.device, DeviceVariable) and value.device.name == DEV.name:
        return DEV
    # A tensor that was made without a device may be on the CPU by mistake, and one with no dimensions may go anywhere.
    is_meant = isinstance(value, Tensor) and value.origin and not value.origin.is_default
    is_shaped = isinstance(value, Tensor) and (value.rank.presumed or value.rank.is_scalar)
    return CPU if value.device is devices.CPU and is_meant and is_shaped else None


def whole(values: Sequence[Value]) -> Type | None:
    """The type of values that are made up of placed tensors alone."""
    held = [unwrap(value) for value in values if value is not NONE]
    sequences = [value for value in held if isinstance(value, Seq) and not value.fields]
    if held and len(sequences) == len(held):
        found = _of_sequences(sequences)
    else:
        found = placed(held)
        found = None if found and found.name == "Device" else found  # it may be a string
    is_optional = any(NONE in cases(value) for value in values)
    return Type("Optional", (found,)) if found and is_optional else found


def _of_sequences(sequences: list[Seq]) -> Type | None:
    kinds = {sequence.kind for sequence in sequences}
    rows = [sequence.items.members for sequence in sequences]
    if kinds == {"list"}:
        columns = [[member for row in rows for member in row]]
    elif kinds == {"tuple"} and all(each.items.exact for each in sequences) and len(set(map(len, rows))) == 1:
        columns = [list(column) for column in zip(*rows, strict=True)]
    else:
        return None
    parts = [part for column in columns if (part := whole(column))]
    return Type(kinds.pop(), tuple(parts)) if parts and len(parts) == len(columns) else None
