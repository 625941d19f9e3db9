"""Square brackets, on everything. Tensors have their own rules in `indexing`."""

from __future__ import annotations

import ast
import itertools

from typeddev._checker.contracts import fields, stores
from typeddev._checker.domain import joins
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    OTHER,
    STUB,
    TEXT,
    UNKNOWN,
    Args,
    Array,
    Const,
    Dict,
    Entries,
    Instance,
    Items,
    Method,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Slice,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    is_plain,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, calls, iteration, operators, unions
from typeddev._checker.objects import caches, containers, effects, unseen, untyped
from typeddev._checker.objects.untyped import HAS_UNKNOWN_KEYS
from typeddev._checker.pytorch import indexing, optimizer_state
from typeddev._checker.symbols import ordinary_types
from typeddev._rules.model import Role

HANDLERS = Handlers()


@HANDLERS.of(ast.Subscript)
def _subscript(run: Run, node: ast.Subscript) -> Value:
    container = run.eval(node.value)
    if isinstance(container, Ref) and ordinary_types.gives_only_what_it_gets(container.name):
        container = OTHER  # such as `os.environ`
    if isinstance(container, (Class, Ref)) and (isinstance(container, Class) or container.name.startswith("t")):
        if not isinstance(node.slice, (ast.Name, ast.Attribute)):
            run.eval(node.slice)
        return container if container.name != "typeddev.Cuda" else UNKNOWN  # a generic with its arguments
    return load(run, node, container, run.eval(node.slice))


def load(run: Run, node: ast.Subscript, container: Value, index: Value) -> Value:
    container = unions.as_container(container)
    if isinstance(index, Seq) and any(isinstance(part, Slice) for part in index.items.members):
        container = unions.as_tensor_argument(container)
    if unions.is_mixed(container):
        return unions.for_each(run, container, lambda member: load(run, node, member, index))
    if unions.is_mixed(index):
        return unions.for_each(run, index, lambda member: load(run, node, container, member))
    container, index = unwrap(container), unwrap(index)
    if isinstance(container, Shape):
        return _of_shape(container, index)
    if isinstance(container, Tensor):
        return indexing.read(run, node, container, index)
    if isinstance(container, Untyped):
        return _of_untyped(run, node, container, index)
    if isinstance(container, Instance):
        if container.kind == optimizer_state.KIND:
            return optimizer_state.of_parameter(run, container, index, node)
        if STUB in container.attrs:
            return calls.call(run, Method(container, "__getitem__"), Args(node, [index]))
        if container.cls and container.cls.find("__getitem__"):
            return calls.call(run, attributes.load(run, container, "__getitem__", node), Args(node, [index]))
        inside = iteration.inside(run, container, node)
        if isinstance(index, Slice) and container.is_module and isinstance(inside, Seq):
            return containers.like(container, _of_sequence(inside, index))
        container = inside
    if isinstance(container, Seq):
        return _of_sequence(container, index)
    if isinstance(container, Dict):
        return containers.item(run, container, index)
    if isinstance(container, Array):
        if isinstance(index, Tensor) and (index.rank.least > 1 or (index.rank.least and not index.rank.is_lone)):
            require.on_cpu(run, node, "Indexing a NumPy array", index, node.slice)
        return _of_array(run, container, index)
    if container is OTHER:
        return OTHER
    if container is UNKNOWN:
        _presume_indexable(run, node, container, index)
    return TEXT if container is TEXT or isinstance(container, Const) else UNKNOWN


def _of_array(run: Run, array: Array, index: Value) -> Value:
    parts = index.items.members if isinstance(index, Seq) and index.kind == "tuple" else (index,)
    if any(isinstance(part, Slice) or part is NONE or (run.is_thorough and type(part) is Array) for part in parts):
        stays_flat = isinstance(index, Slice) or (isinstance(index, Array) and index.is_flat)
        return array if stays_flat or not array.is_flat else Array(array.dtype)
    is_number = array.is_flat and run.is_thorough and containers.is_numeric(index)
    return NUMBER if is_number else containers.array_or_number(run)


def _of_shape(shape: Shape, index: Value) -> Value:
    if not isinstance(index, Slice):
        return NUMBER
    lower, upper, _ = map(constant, index.bounds)
    if isinstance(upper, int) and upper > 0 and lower is None:
        return Shape(upper)
    if isinstance(lower, int) and lower < 0 and upper is None:
        return Shape(-lower)
    return Shape(1)  # code that slices a shape expects something to be left


def _presume_indexable(run: Run, node: ast.Subscript, container: Value, index: Value, stored: Value = NONE) -> None:
    """Presume that indexing works on a value which, for all that is known, is a tensor."""
    if tensor := as_tensor(container):
        indices = (Operand(Role.INDEX, each) for each in unseen.reached([index]))
        require.presume(
            run, node, "Indexing mixes {0} and {1}", "", itertools.chain([Operand(Role.SAME, tensor)], indices)
        )
        if not isinstance(index, (Const, Number, Slice, Opaque)) and index is not TEXT:
            require.presume_together(
                run, node, "Assigning through an index mixes {0} and {1}", filter(None, (tensor, as_tensor(stored)))
            )


def _of_untyped(run: Run, node: ast.Subscript, container: Untyped, index: Value) -> Value:
    if cached := caches.read(container, index):
        return cached
    if isinstance(index, Const) and isinstance(index.value, str):
        return untyped.entry(container, index.value)
    if isinstance(index, Seq) and any(isinstance(constant(part), str) for part in index.items.members):
        return untyped.entry(container)  # only a dict takes such a tuple
    is_arraylike = isinstance(index, Tensor) or (isinstance(index, Seq) and index.kind == "tuple")
    if is_arraylike:
        (untyped.mark_as_tensor if container.is_tensor else untyped.mark_as_array)(container)
    tensor = as_tensor(container)
    if tensor and container.used_as_tensor:
        return indexing.read(run, node, tensor, index)
    _presume_indexable(run, node, container, index)
    if is_arraylike or isinstance(index, Slice):
        return container
    if isinstance(index, Const) and isinstance(index.value, int):
        return untyped.part(container, index.value, f"{container.name}[{index.value}]")
    return untyped.item(container) if isinstance(index, Number) else untyped.entry(container)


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
    if unions.is_mixed(container):
        unions.each(run, container, lambda member: store(run, node, member, index, value))
        return
    container = unwrap(container)
    if run.is_thorough and operators.call_special(run, node, container, "__setitem__", index, value):
        return
    if isinstance(container, Seq) and isinstance(index, Slice):
        added = stores.check_method(run, container, "extend", Args(node, [value])).values[0]
        kept = () if all(bound is NONE for bound in index.bounds) else container.items.members
        members = (*kept, *iteration.iterate(run, added, node).members)
        containers.write(run, container, Items((joins.join_all(members),), False))
        return
    if isinstance(container, Instance) and STUB in container.attrs and not container.is_module:
        calls.call(run, Method(container, "__setitem__"), Args(node, [index, value]))
        return
    if effects.replace_layer(run, container, constant(index), value):
        return
    if isinstance(container, Instance) and container.kind == optimizer_state.KIND:
        optimizer_state.check_entries(run, optimizer_state.of_parameter(run, container, index, node), [value], node)
        return
    if isinstance(container, (Seq, Dict)):
        optimizer_state.check_entries(run, container, [value], node)
        value = stores.check_item(run, container, index, value, node)
    elif isinstance(container, Instance) and container.is_module:
        fields.check_members(run, container, [value], node, "The new part")
    else:
        stores.check_held(run, container, value, node, may_be_tensor=not isinstance(constant(index), str))
    if isinstance(container, Untyped) and caches.write(run, container, unwrap(index), value, node):
        return
    tensor = as_tensor(container) if not isinstance(container, Untyped) or container.used_as_tensor else None
    if tensor and container is not UNKNOWN:
        indexing.write(run, node, tensor, index, value)
    elif isinstance(container, Array):
        given = unwrap(value)
        is_range = any(isinstance(part, ast.Slice) for part in getattr(node.slice, "elts", [node.slice]))
        if isinstance(given, Tensor) and given.rank.least > (not is_range) and not given.rank.is_lone:
            require.on_cpu(run, node, "Assigning into a NumPy array", given)
    else:
        _presume_indexable(run, node, container, unwrap(index), value)
        store_in_container(
            run, iteration.inside(run, container, node) if isinstance(container, Instance) else container, index, value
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
            containers.write(run, container, Items(tuple(members), True))
        else:
            placed = UNKNOWN if isinstance(index, Slice) else value
            containers.write(run, container, Items((joins.join_all([*members, placed]),), False))
    else:
        if isinstance(container, Untyped) and not (isinstance(container, Opaque) and is_plain(value)):
            name = ("key", key) if isinstance(key, str) else HAS_UNKNOWN_KEYS
            if run.is_thorough and isinstance(key, str):
                untyped.entry(container, key)  # so that a flow which does not store here keeps what was there
            run.heap.write(container.parts, name, value)
        if not isinstance(unwrap(value), (Seq, Dict, Number)):
            effects.escape(run, value)


def delete(run: Run, container: Value, index: Value) -> None:
    if isinstance(container, Seq):
        containers.write(run, container, Items((joins.join_all(container.items.members),), False))
    elif isinstance(container, Dict):
        entries = container.entries
        if isinstance(index, Const):
            containers.write(
                run, container, Entries({k: v for k, v in entries.known.items() if k != index.value}, entries.rest)
            )
        else:
            containers.write(run, container, Entries({}, (joins.join_all([*entries.known.values(), *entries.rest]),)))
