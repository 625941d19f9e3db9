"""Square brackets, on everything. Tensors have their own rules in `indexing`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import (
    attributes,
    calls,
    containers,
    contracts,
    devices,
    indexing,
    joins,
    meeting,
    opaques,
    placement,
)
from typeddev._checker.classes import Class
from typeddev._checker.dispatch import handles
from typeddev._checker.indexing import Slice
from typeddev._checker.values import (
    ARRAY,
    NONE,
    NUMBER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Entries,
    Instance,
    Items,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run


@handles(ast.Subscript)
def _subscript(run: Run, node: ast.Subscript) -> Value:
    container = run.eval(node.value)
    if isinstance(container, (Class, Ref)) and (isinstance(container, Class) or container.name.startswith("t")):
        return container if container.name != "typeddev.Cuda" else UNKNOWN  # a generic with its arguments
    return load(run, node, container, run.eval(node.slice))


def load(run: Run, node: ast.Subscript, container: Value, index: Value) -> Value:
    container, index = plain(container), plain(index)
    if isinstance(container, Shape):
        return _of_shape(container, index)
    if isinstance(container, Tensor):
        return indexing.read(run, node, container, index)
    if isinstance(container, Opaque):
        return _of_opaque(run, node, container, index)
    if isinstance(container, Instance):
        if container.cls and container.cls.find("__getitem__"):
            return calls.call(run, attributes.load(run, container, "__getitem__", node), Args(node, [index]))
        inside = containers.inside(run, container, node)
        if isinstance(index, Slice) and container.is_module and isinstance(inside, Seq):
            return containers.like(container, _of_sequence(inside, index))
        container = inside
    if isinstance(container, Seq):
        return _of_sequence(container, index)
    if isinstance(container, Dict):
        return containers.lookup(container, index)
    if container is ARRAY:
        if isinstance(index, Tensor) and (index.rank > 1 or (index.rank and not index.lone)):
            meeting.need_cpu(run, node, "Indexing a NumPy array", index, node.slice)
        parts = index.items.members if isinstance(index, Seq) and index.kind == "tuple" else (index,)
        return ARRAY if any(isinstance(part, Slice) or part is NONE for part in parts) else UNKNOWN
    return TEXT if container is TEXT or isinstance(container, Const) else UNKNOWN


def _of_shape(shape: Shape, index: Value) -> Value:
    if not isinstance(index, Slice):
        return NUMBER
    lower, upper, _ = map(constant, index.bounds)
    if isinstance(upper, int) and upper > 0 and lower is None:
        return Shape(upper)
    if isinstance(lower, int) and lower < 0 and upper is None:
        return Shape(-lower)
    return Shape(1)  # code that slices a shape expects something to be left


def _of_opaque(run: Run, node: ast.Subscript, container: Opaque, index: Value) -> Value:
    if isinstance(index, Const) and isinstance(index.value, str):
        return opaques.part(container, ("key", index.value), f"{container.name}[{index.value!r}]")
    is_arraylike = isinstance(index, Tensor) or (isinstance(index, Seq) and index.kind == "tuple")
    if is_arraylike and (container.is_tensor or devices.may_be_gpu(container.where)):
        opaques.prove(container)
    tensor = as_tensor(container)
    if container.is_proven and tensor:
        return indexing.read(run, node, tensor, index)
    if is_arraylike or isinstance(index, Slice):
        return container
    if isinstance(index, Const) and isinstance(index.value, int):
        return opaques.part(container, index.value, f"{container.name}[{index.value}]")
    return opaques.item(container)


def _of_sequence(sequence: Seq, index: Value) -> Value:
    items = sequence.items
    members = items.members
    if isinstance(index, Slice):
        bounds = [bound for bound in map(constant, index.bounds) if bound is None or isinstance(bound, int)]
        if items.exact and len(bounds) == 3 and bounds[2] != 0:
            return Seq(members[slice(*bounds)], True, sequence.kind)
        return Seq((containers.any_member(members),), False, sequence.kind)
    position = constant(index)
    if items.exact and isinstance(position, int):
        return members[position] if -len(members) <= position < len(members) else UNKNOWN
    return containers.any_member(members)


def store(run: Run, node: ast.Subscript, container: Value, index: Value, value: Value) -> None:
    container = plain(container)
    if isinstance(container, (Seq, Dict)) and not isinstance(index, Slice):
        value = contracts.check_item(run, container, value, node)
    tensor = as_tensor(container) if not isinstance(container, Opaque) or container.is_proven else None
    if tensor and container is not UNKNOWN:
        indexing.write(run, node, tensor, index, value)
    elif container is ARRAY:
        given = plain(value)
        is_range = any(isinstance(part, ast.Slice) for part in getattr(node.slice, "elts", [node.slice]))
        if isinstance(given, Tensor) and given.rank > (not is_range) and not given.lone:
            meeting.need_cpu(run, node, "Assigning into a NumPy array", given)
    else:
        store_in_container(
            run, containers.inside(run, container, node) if isinstance(container, Instance) else container, index, value
        )


def store_in_container(run: Run, container: Value, index: Value, value: Value) -> None:
    key = constant(index)
    if isinstance(container, Dict):
        containers.put(run, container, index, value)
    elif isinstance(container, Seq):
        items = container.items
        members = list(items.members)
        if items.exact and isinstance(key, int) and -len(members) <= key < len(members):
            members[key] = value
            run.heap.write(container.cell, 0, Items(tuple(members), True))
        else:
            placed = UNKNOWN if isinstance(index, Slice) else value
            run.heap.write(container.cell, 0, Items((joins.either([*members, placed]),), False))
    else:
        if isinstance(container, Opaque):
            name = ("key", key) if isinstance(key, str) else opaques.SHUFFLED
            run.heap.write(container.parts, name, value)
        if not isinstance(plain(value), (Seq, Dict, Number)):
            placement.escape(run, value)


def delete(run: Run, container: Value, index: Value) -> None:
    if isinstance(container, Seq):
        run.heap.write(container.cell, 0, Items((joins.either(container.items.members),), False))
    elif isinstance(container, Dict):
        entries = container.entries
        if isinstance(index, Const):
            run.heap.write(
                container.cell, 0, Entries({k: v for k, v in entries.known.items() if k != index.value}, entries.rest)
            )
        else:
            run.heap.write(container.cell, 0, Entries({}, (joins.either([*entries.known.values(), *entries.rest]),)))
