"""What is known of a value that may be either of two."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from typeddev._checker.domain import devices, lattice, placements
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.devices import CPU, AbstractDevice, unknown
from typeddev._checker.domain.dimensions import BATCH, OF_NUMBER, PRESUMED, Rank
from typeddev._checker.domain.heap import ABSENT, Changes, Heap, Mark
from typeddev._checker.domain.lattice import Alternative, OneOf
from typeddev._checker.domain.placements import UNRELATED, Fork
from typeddev._checker.domain.values import (
    ALL_ON,
    DEVICE_TEST,
    DTYPE,
    ESCAPED,
    JOINED_INTO,
    MAY_ALIAS,
    MODULE_DEVICE,
    NONE,
    NUMBER,
    OTHER,
    STUB,
    TEXT,
    UNKNOWN,
    Array,
    Bound,
    Choice,
    Const,
    DeviceTest,
    DeviceValue,
    Dict,
    DType,
    Either,
    Entries,
    Function,
    Instance,
    Items,
    Maybe,
    Number,
    Opaque,
    Parameter,
    Partial,
    Ref,
    Seq,
    Shape,
    Slice,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    cases,
    is_plain,
    module_device,
    not_none,
    opaque_module,
    parts_of,
    unwrap,
)

MAX_MEMBERS = 6
MAX_CHOICES = 24  # enough for a table of a model's sizes
MAX_DEPTH = 4
_CALLABLE = (Function, Bound, Ref, Class, Partial, Choice)
_LEAVES = frozenset({Tensor, Untyped, Const, Number})  # the commonest values that hold no container


class FlowEnd(NamedTuple):
    """The end of one flow."""

    changes: Changes
    conditions: tuple[Condition, ...] = ()  # those that it met since it parted from the others


def merge(heap: Heap, mark: Mark, outcomes: Sequence[FlowEnd], is_loop: bool = False) -> None:
    """Write the join of several flows that each started at `mark`, which is the present state."""
    if len(outcomes) == 1:
        heap.redo(outcomes[0].changes)
        return
    places = {place: change for outcome in outcomes for place, change in outcome.changes.items()}
    holders = []
    for place, (cell, key, last) in places.items():
        if type(last) is int:  # the heap's own record of when objects were made
            heap.write(cell, key, last)
            continue
        before = cell.get(key, ABSENT)
        found = []
        for changes, met in outcomes:
            if place in changes:
                found.append((changes[place][2], met))
            elif before is not ABSENT and heap.exists_in(changes, cell, mark):
                found.append((before, met))
        if len(found) == 1 and type(before) is not Either:
            heap.write(cell, key, found[0][0])
        elif isinstance(before, Either) and found and all({*cases(each)} <= {*before.members} for each, _ in found):
            heap.write(cell, key, either([each for each, _ in found]))  # the branches only narrowed it
        elif len(found) > 1 and any(_height(value) for value, _ in found if type(value) not in _LEAVES):
            holders.append((cell, key, found))
        else:
            heap.write(cell, key, join_paths(found, is_loop))
    # A join of containers or objects reads their contents, so each must first have those that its own flow gave it.
    for cell, key, found in sorted(holders, key=lambda holder: max(_height(value) for value, _ in holder[2])):
        heap.write(cell, key, join_paths(found, is_loop))


def _height(value: Value, depth: int = 0) -> int:
    """Measure how deep a value nests containers.

    Contents rank below all that hold them, and an object above any container.
    """
    held = not_none(value)
    if isinstance(held, (Seq, Dict)):
        return 1 + _height(held.cell[0], depth + 1) if depth < MAX_DEPTH else 1
    if isinstance(held, (Items, Entries)):
        members = held.members if isinstance(held, Items) else (*held.known.values(), *held.rest)
        inner = max((_height(member, depth + 1) for member in members), default=0)
        return inner and inner + 1
    return 2 * MAX_DEPTH if isinstance(held, Instance) and not depth else 0


def join_paths(found: Sequence[tuple[Value, tuple[Condition, ...]]], is_loop: bool = False) -> Value:
    """Join values that each come with the conditions of their flow."""
    result, common = found[0]
    if len(found) == 2:
        value, met = found[1]
        return result if value is result else join(result, value, Fork(common, met, is_loop))
    for value, met in found[1:]:
        if value is not result:
            result = join(result, value, Fork(common, met, is_loop))
        common = tuple([condition for condition in common if condition in met])
    return result


def join_all(values: Sequence[Value]) -> Value:
    return reduce(join, values) if values else UNKNOWN


def join(a: Value, b: Value, fork: Fork = UNRELATED, depth: int = 0) -> Value:
    if a is b:
        return a
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _join_tensors(a, b, fork)
    if type(a) is Untyped and type(b) is Untyped and depth <= MAX_DEPTH:
        return _join_untyped(a, b, fork)
    for array, other, met in ((a, b, fork.left), (b, a, fork.right)):
        if type(array) is Array and "float64" in array.dtype.names and (other is UNKNOWN or isinstance(other, Untyped)):
            return Array(join_dtypes(array.dtype, DTYPE, Fork(met)))  # the other is presumably an array too
    if a is UNKNOWN or b is UNKNOWN or depth > MAX_DEPTH:
        return _lose(a, b)
    if isinstance(a, Either) or isinstance(b, Either):
        return either((a, b), fork, depth)
    if a is NONE or b is NONE:
        other = b if a is NONE else a
        return other if isinstance(other, Maybe) else Maybe(other)
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        inner = join(not_none(a), not_none(b), fork, depth)
        return join(inner, NONE)
    if isinstance(a, Items) and isinstance(b, Items):
        return _join_contents(a, b, fork, depth)
    if isinstance(a, Entries) and isinstance(b, Entries):
        return _join_entries(a, b, fork, depth)
    if isinstance(a, Seq) and isinstance(b, Seq):
        return _join_sequences(a, b, fork, depth)
    if isinstance(a, Dict) and isinstance(b, Dict):
        entries = _join_entries(a.entries, b.entries, fork, depth)
        return aliasing(Dict(entries.known, entries.rest, entries.has_plain_keys), a, b)
    if _are_kept_apart(a, b, fork):
        return either((a, b))
    if _is_like_a_function(a) != _is_like_a_function(b) and (isinstance(a, _CALLABLE) or isinstance(b, _CALLABLE)):
        return _join_callables(a, b, fork)
    if type(a) is Opaque or type(b) is Opaque:
        return _join_opaque(a, b, fork)
    if isinstance(a, Instance):
        return _join_objects(a, b, fork)
    if isinstance(b, Instance):
        return _join_objects(b, a, fork.swapped())
    if isinstance(a, (Tensor, Parameter)) or isinstance(b, (Tensor, Parameter)):
        return _join_with_tensor(a, b, fork)
    return _join_simple(a, b, fork)


def either(values: Sequence[Value], fork: Fork = UNRELATED, depth: int = 0) -> Value:
    """Give a value that may be any of these, and keeps one member for each type among them."""
    kept: dict[object, Value] = {}
    for case in (case for value in values for case in cases(value)):
        sort = _sort(case)
        kept[sort] = join(kept[sort], case, fork, depth + 1) if sort in kept else case
    members = [each for each in kept.values() if each is not NONE]
    if UNKNOWN in members or len(members) > MAX_MEMBERS:
        return reduce(_lose, members)
    if len(members) < 2:
        return reduce(join, kept.values())
    tensor = kept.get(Tensor)
    covering: Value = UNKNOWN
    if all(map(is_plain, members)):
        covering = Opaque("value")
    elif isinstance(tensor, Tensor) and all(each is tensor or is_plain(each) for each in members):
        covering = tensor.shaped(tensor.rank.join(OF_NUMBER)) if Number in kept else tensor
    return Either(tuple(kept.values()), covering)


def _sort(value: Value) -> object:
    """Name the type of a value, as far as a union tells types apart."""
    if isinstance(value, Number) or (isinstance(value, Const) and isinstance(value.value, (int, float))):
        return Number
    if value is NONE or (is_plain(value) and not isinstance(value, (Shape, DType))):
        return NONE if value is NONE else Opaque
    if isinstance(value, (Tensor, Parameter)):
        return Tensor
    if isinstance(value, Instance):
        return value.cls, value.kind
    return (Seq, value.kind) if isinstance(value, Seq) else type(value) if isinstance(value, (Dict, Array)) else value


def _are_kept_apart(a: Value, b: Value, fork: Fork) -> bool:
    """Tell whether two values differ in type, so that their join would lose a device that an annotation declares."""
    if any(isinstance(x, Dict) and ALL_ON in getattr(y, "parts", ()) for x, y in ((a, b), (b, a))):
        return True
    if not all(isinstance(each, (Tensor, Seq, Dict, Array)) or is_plain(each) for each in (a, b)):
        return False
    sorts = {_sort(a), _sort(b)}
    is_total = sorts == {Tensor, Number} and not (fork.left and fork.right)  # a sum that starts at 0 stays a tensor
    return len(sorts) > 1 and not is_total and (_is_declared(a) or _is_declared(b))


def _is_declared(value: Value, depth: int = 0) -> bool:
    if isinstance(value, Tensor):
        return isinstance(value.device, devices.DeviceVariable)
    return depth < 2 and isinstance(value, (Seq, Dict)) and any(_is_declared(v, depth + 1) for v in parts_of(value))


def _is_like_a_function(value: Value) -> bool:
    """Tell whether a value is one of torch's layers without tensors, which is as good as a function."""
    is_layer = isinstance(value, Instance) and value.is_module and value.cls is None
    return is_layer and all(map(is_plain, parts_of(value)))


def union(members: Sequence[Value]) -> tuple[Value, ...]:
    """Return those members of a union that differ in a way that matters."""
    kept: dict[object, Value] = {}
    for member in members:
        key = _likeness(member)
        kept[key] = join(kept[key], member) if key in kept else member
    if len(kept) > MAX_MEMBERS:
        surplus = list(kept.values())
        return (*surplus[: MAX_MEMBERS - 1], join_all(surplus[MAX_MEMBERS - 1 :]))
    return tuple(kept.values())


def _likeness(value: Value) -> object:
    if isinstance(value, (Tensor, DeviceValue)):
        return type(value), frozenset(lattice.members(value.device))
    return Const if isinstance(value, (Const, Number)) else value


def _lose(a: Value, b: Value) -> Value:
    """Join two values as unknown.

    An object that can now be reached, and moved, by an unknown route is no longer sure of its device.
    """
    for value in (a, b):
        if isinstance(value, Instance):
            value.attrs[ESCAPED] = UNKNOWN
    return UNKNOWN


def _join_tensors(a: Tensor, b: Tensor, fork: Fork) -> Tensor:
    device, origin = placements.join(a, b, fork)
    rank, dtype = a.rank.join(b.rank), join_dtypes(a.dtype, b.dtype, fork)
    if not rank.least and PRESUMED in (a.rank, b.rank):  # what comes from outside is presumably like its stand-in
        rank = Rank(min(a.rank.least + b.rank.least, 1), is_presumed=rank.is_presumed)
    return a if device is a.device and rank == a.rank and dtype is a.dtype else Tensor(device, rank, origin, dtype)


def join_dtypes(a: DType, b: DType, fork: Fork = UNRELATED) -> DType:
    if a is b:
        return a
    left = {name: met.union(fork.left) for name, met in a.names.items()}
    right = {name: met.union(fork.right) for name, met in b.names.items()}
    return DType(left | {name: met & left.get(name, met) for name, met in right.items()})


def _join_with_tensor(a: Value, b: Value, fork: Fork) -> Value:
    first, second = as_tensor(a), as_tensor(b)
    if first and second:
        joined = _join_tensors(first, second, fork)
        may_be_plain = any(not isinstance(each, Parameter) or each.may_be_plain for each in (a, b))
        for value in (a, b):
            if isinstance(value, Parameter):  # assigned to a module, it must still be registered
                is_same = joined is value.tensor and value.may_be_plain == may_be_plain
                return value if is_same else Parameter(joined, may_be_plain=may_be_plain)
        return joined
    tensor, other = (a, b) if first else (b, a)
    if isinstance(tensor, Tensor):
        return tensor.shaped(tensor.rank.join(OF_NUMBER)) if isinstance(other, (Const, Number)) else UNKNOWN
    return tensor


def _join_untyped(a: Untyped, b: Untyped, fork: Fork) -> Value:
    if a.device is b.device:
        return a
    device, origin = placements.join(Tensor(a.device, origin=a.origin), Tensor(b.device, origin=b.origin), fork)
    if not lattice.is_placed(device) and not (a.is_tensor and b.is_tensor):
        # Neither says more than that it came from elsewhere, and no proof rests on that.
        return _aliased(b if _weight(b) > _weight(a) else a)
    joined = Untyped(a.name, device, origin)
    joined.is_module = a.is_module or b.is_module
    joined.used_as_tensor = a.used_as_tensor and b.used_as_tensor
    return joined


def _join_opaque(a: Value, b: Value, fork: Fork) -> Value:
    opaque, other = (a, b) if type(a) is Opaque else (b, a)
    assert isinstance(opaque, Opaque)
    if type(other) is Untyped or isinstance(other, (Tensor, Parameter)):
        return _join_with_tensor(a, b, fork) if type(other) is not Untyped else _aliased(other)
    if isinstance(other, DeviceValue) and not other.is_kind:
        return _join_devices(opaque.device, other.device, UNRELATED)
    is_plain_tuple = isinstance(other, Seq) and other.kind == "tuple" and all(map(is_plain, other.items.members))
    return Opaque(opaque.name) if is_plain(other) or is_plain_tuple else _lose(a, b)


def _aliased(value: Untyped) -> Untyped:
    """Let one untyped value stand for another too, after which it no longer names one device."""
    for device in lattice.inferred(value.device):
        device.is_plural, device.extent = True, None
    return value


def _weight(value: Untyped) -> tuple[bool, int]:
    return value.is_tensor, lattice.evidence(value.device)


def _join_objects(a: Instance, b: Value, fork: Fork) -> Value:
    if b is a.attrs.get("module") and isinstance(b, Untyped):
        return a  # `model.module if is_wrapped else model`
    if isinstance(b, Untyped) and a.attrs.keys() == {STUB}:
        return a  # a library's object that holds no tensor, as a default for one that the caller may supply
    home = a.attrs.get(MODULE_DEVICE)
    origin = home.tensor.origin if isinstance(home, Parameter) else None
    if isinstance(b, Untyped) and origin and origin.is_default and fork.came_after(origin):
        stand_for(a, (b,))  # a default for a module that the caller may supply
        return a
    if isinstance(b, Untyped) and b.is_module and a.is_module and (origin is None or origin.is_default):
        stand_for(a, (b,))  # a layer in the place of a module of unknown class
        return a
    if not isinstance(b, Instance):
        return UNKNOWN if a.is_module and isinstance(b, (Tensor, Parameter)) else _lose(a, b)
    if a.is_module != b.is_module:
        return _lose(a, b)
    if a.is_module:
        first, second = module_device(a), module_device(b)
        if any(each.cls and each.cls.is_annotated and _is_stateless(each) for each in (a, b)):
            a, b = (b, a) if _is_stateless(a) else (a, b)  # a module without tensors fits any device
            stand_for(a, (b,))
            return a
        if first and second and lattice.members(first) != lattice.members(second):
            lost = _lose(a, b)
            if not any(map(devices.is_type_variable, lattice.members(first) | lattice.members(second))):
                return lost
            # Unlike an unknown value, this still counts as a part of the module that holds it.
            return opaque_module(Tensor(unknown("belongs to one of two modules on different devices"), BATCH))
        if not first and (second or not a.cls):
            a, b = b, a
    elif a.cls is not b.cls or a.kind != b.kind or _devices_in(a) != _devices_in(b):
        return _lose(a, b)
    stand_for(a, (b,))
    return a


def _is_stateless(module: Instance, depth: int = 0) -> bool:
    """Tell whether a module of the checked code, or a plain layer, holds nothing but numbers and such modules."""
    parts = (not_none(value) for name, value in module.attrs.items() if isinstance(name, str))
    parts = (part for part in parts if not (module.cls and part is module.attrs.get(MODULE_DEVICE)))
    is_plain = not module.cls or module.kind == "Module"
    return (
        is_plain
        and depth < MAX_DEPTH
        and all(
            _is_stateless(part, depth + 1) if isinstance(part, Instance) else isinstance(part, (Const, Number, Opaque))
            for part in parts
        )
    )


def stand_for(instance: Instance, others: Sequence[Value]) -> None:
    """Note that an object may be any of some others.

    That is not undone with its branch, as it can only make a later move less certain.
    """
    known = instance.attrs.get(MAY_ALIAS)
    peers = known.members if isinstance(known, Items) else ()
    instance.attrs[MAY_ALIAS] = Items((*peers, *(other for other in others if other not in peers)), False)


def _simple_kind(value: Value) -> Value:
    if isinstance(value, Const):
        return TEXT if isinstance(value.value, str) else NUMBER
    if isinstance(value, Number):
        return NUMBER
    return value if value in (TEXT, OTHER) else UNKNOWN


def _devices_in(instance: Instance) -> set[AbstractDevice]:
    held = (unwrap(value) for value in instance.attrs.values())
    return {value.device for value in held if isinstance(value, (Tensor, DeviceValue))}


def aliasing(joined: Seq | Dict, *sides: Seq | Dict) -> Value:
    """Link a joined container to those that it was joined from, since a write into it reaches one of them."""
    joined.cell[MAY_ALIAS] = Items(sides, True)
    for side in sides:
        side.cell.setdefault(JOINED_INTO, []).append(joined)
    return joined


def _join_sequences(a: Seq, b: Seq, fork: Fork, depth: int) -> Value:
    first, second, kind = a.items, b.items, a.kind if a.kind == b.kind else ""
    if first.exact and second.exact and len(first.members) == len(second.members):
        pairs = zip(first.members, second.members, strict=True)
        joined = Seq(tuple([join(x, y, fork, depth + 1) for x, y in pairs]), True, kind, a.fields)
    else:  # only one of the two exists at a time, so their members never meet
        sides = [reduce(lambda x, y: join(x, y, depth=depth + 1), i.members) for i in (first, second) if i.members]
        joined = Seq((join(sides[0], sides[-1], fork, depth + 1),) if sides else (), not sides, kind)
    return joined if kind == "tuple" else aliasing(joined, a, b)


def _join_contents(a: Items, b: Items, fork: Fork, depth: int) -> Items:
    """Join the contents of one list that branches filled differently. In a loop, both ways may have been taken."""
    if a.exact and b.exact and len(a.members) == len(b.members):
        pairs = list(zip(a.members, b.members, strict=True))
        if not any(_is_new_elsewhere(x, y, fork) or _is_new_elsewhere(y, x, fork) for x, y in pairs):
            return Items(tuple([join(x, y, fork, depth + 1) for x, y in pairs]), True)
    elif any(x is not y and _was_on_cpu(x, y, fork) for x, y in zip(a.members, b.members, strict=False)):
        return Items((join_all([*a.members, *b.members]),), False)  # its members may have been moved
    left = (each if each in b.members else _only_if(each, fork.left) for each in a.members)
    right = (_only_if(each, fork.right) for each in b.members if each not in a.members)
    return Items(union([*left, *right]), False)


def _is_new_elsewhere(a: Value, b: Value, fork: Fork) -> bool:
    """Tell whether one branch appended a tensor that nothing placed, where the other appended one that is elsewhere."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.device is not b.device):
        return False
    return a.origin is not None and a.origin.is_default and fork.came_after(a.origin) and a.device is CPU


def _was_on_cpu(a: Value, b: Value, fork: Fork) -> bool:
    origins = (each.origin for each in (a, b) if isinstance(each, Tensor) and each.device is CPU)
    return any(not (origin and origin.is_default and fork.came_after(origin)) for origin in origins)


def _only_if(value: Value, met: tuple[Condition, ...]) -> Value:
    if not (met and isinstance(value, Tensor) and (value.device is CPU or isinstance(value.device, OneOf))):
        return value
    is_tested = any(condition.test.is_about_devices for condition in met)
    marked = (
        Alternative(each.device, each.origin, each.conditions.union(met), each.is_tentative or is_tested)
        for each in lattice.alternatives(value.device, value.origin)
    )
    return value.at(OneOf(tuple(marked)), value.origin)


def _join_entries(a: Entries, b: Entries, fork: Fork, depth: int) -> Entries:
    known = {**a.known, **b.known}
    for key, value in known.items():
        if key in a.known and key in b.known:
            known[key] = join(a.known[key], value, fork, depth + 1)
        else:  # on the other side it is absent, or under a key that is not known
            known[key] = join_all([value, NONE, *(b.rest if key in a.known else a.rest)])
    sides = [reduce(lambda x, y: join(x, y, depth=depth + 1), rest) for rest in (a.rest, b.rest) if rest]
    rest = (join(sides[0], sides[-1], fork, depth + 1),) if sides else ()
    return Entries(known, rest, a.has_plain_keys and b.has_plain_keys)


def _join_simple(a: Value, b: Value, fork: Fork) -> Value:
    if isinstance(a, Const) and isinstance(b, Const) and type(a.value) is type(b.value) and a.value == b.value:
        return a
    first, second = _named_device(a), _named_device(b)
    if first and second:
        joined = _join_devices(first, second, fork)
        joined.is_kind = any(isinstance(each, DeviceValue) and each.is_kind for each in (a, b))
        return joined
    if isinstance(a, Untyped) or isinstance(b, Untyped):
        value, other, named = (a, b, second) if isinstance(a, Untyped) else (b, a, first)
        assert isinstance(value, Untyped)
        if isinstance(other, DType):
            return other
        if not isinstance(other, DeviceValue) or not named or lattice.is_exact(named):
            is_kept = not lattice.is_exact(value.device) or isinstance(other, (Const, Number))
            return (_aliased(value) if named else value) if is_kept else UNKNOWN
        return _join_devices(named, value.device, UNRELATED)
    if isinstance(a, DeviceTest) or isinstance(b, DeviceTest):
        return DEVICE_TEST
    if isinstance(a, DType) and isinstance(b, DType):
        return join_dtypes(a, b, fork)
    if isinstance(a, Array) and isinstance(b, Array):
        return Array(join_dtypes(a.dtype, b.dtype, fork), a.is_flat and b.is_flat)
    if isinstance(a, Slice) and isinstance(b, Slice):
        return Slice((UNKNOWN, UNKNOWN, UNKNOWN))
    if isinstance(a, Shape) and isinstance(b, Shape):
        return Shape(min(a.rank, b.rank))
    if isinstance(a, _CALLABLE) and isinstance(b, _CALLABLE):
        return _join_callables(a, b, fork)
    if first or second:
        return DeviceValue(unknown("is a device in one branch only"))
    kinds = {_simple_kind(a), _simple_kind(b)}
    return kinds.pop() if len(kinds) == 1 else UNKNOWN if UNKNOWN in kinds else OTHER


def _join_callables(a: Value, b: Value, fork: Fork) -> Value:
    options: dict[object, tuple[Value, tuple[Condition, ...]]] = {}
    for side, met in ((a, fork.left), (b, fork.right)):
        for option, earlier in side.options if isinstance(side, Choice) else ((side, ()),):
            key = option.name if isinstance(option, Ref) else getattr(option, "node", option)
            if isinstance(option, Function) and option.defaults is not None:  # closures of one function differ
                key = option if option.defaults else (key, option.scope)
            elif isinstance(option, Bound):
                key = option.function.node, option.receiver
            options[key] = option, () if key in options else (*earlier, *met)
    return a if len(options) == 1 else Choice(tuple(options.values())) if len(options) <= MAX_CHOICES else UNKNOWN


def _named_device(value: Value) -> AbstractDevice | None:
    if isinstance(value, Const) and isinstance(value.value, str):
        return devices.parse(value.value)
    return value.device if isinstance(value, DeviceValue) else None


def _join_devices(a: AbstractDevice, b: AbstractDevice, fork: Fork) -> DeviceValue:
    return DeviceValue(placements.join(Tensor(a), Tensor(b), fork)[0])
