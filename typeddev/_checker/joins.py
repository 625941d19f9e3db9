"""What is known of a value that may be either of two.

Note [One feasible path]: a finding needs only one path on which it happens. So where two outcomes differ in a way that
does not bear on devices, a join may keep either. Where they differ in device, it says unknown, unless the
differing side plainly arose in the branch; then the test is remembered, and a later branch on it excuses the mix.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import reduce

from typeddev._checker import devices
from typeddev._checker.devices import CPU, Fixed, Symbol, Where
from typeddev._checker.guards import Guard, are_linked
from typeddev._checker.heap import ABSENT, Changes, Heap, Mark
from typeddev._checker.values import (
    DEVICE_TEST,
    DTYPE,
    HOME,
    LOST,
    NONE,
    NUMBER,
    OTHER,
    PEERS,
    TEXT,
    UNKNOWN,
    Const,
    Device,
    Dict,
    Entries,
    Instance,
    Items,
    Maybe,
    Number,
    Opaque,
    Origin,
    Parameter,
    Ref,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    home_of,
    plain,
    present,
)

MAX_MEMBERS = 6
MAX_DEPTH = 4


def merge(heap: Heap, mark: Mark, outcomes: Sequence[Changes], guard: Guard | None) -> None:
    """Write the join of several flows that each started at `mark`, which is the present state."""
    if len(outcomes) == 1:
        heap.redo(outcomes[0])
        return
    places = {place: change for outcome in outcomes for place, change in outcome.items()}
    for place, (cell, key, _) in places.items():
        before = cell.get(key, ABSENT)
        result = ABSENT
        for outcome in outcomes:
            if place in outcome:
                value = outcome[place][2]
            else:
                value = before if before is not ABSENT and heap.exists_in(outcome, cell, mark) else ABSENT
            if value is not ABSENT and value is not result:
                moved = _moved_to_cpu(result, value, guard) if key == 0 else None
                result = moved or (value if result is ABSENT else join(result, value, guard))
        heap.write(cell, key, result)


def _moved_to_cpu(a: Value, b: Value, guard: Guard | None) -> Tensor | None:
    """A parameter that one branch took off the GPU, in place, for a reason that has nothing to do with devices."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)) or guard is None or guard.is_about_placement:
        return None
    cpu, other = (a, b) if a.where is CPU else (b, a)
    if not (cpu.where is CPU and cpu.origin and other.origin and devices.may_be_gpu(other.where)):
        return None
    return (
        cpu.at(CPU, cpu.origin._replace(doubt=guard.test))
        if cpu.origin.serial > guard.serial >= other.origin.serial
        else None
    )


def either(values: Sequence[Value]) -> Value:
    return reduce(join, values) if values else UNKNOWN


def join(a: Value, b: Value, guard: Guard | None = None, depth: int = 0) -> Value:
    if a is b:
        return a
    if a is UNKNOWN or b is UNKNOWN or depth > MAX_DEPTH:
        return _lose(a, b)
    if a is NONE or b is NONE:
        other = b if a is NONE else a
        return other if isinstance(other, Maybe) else Maybe(other)
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        inner = join(present(a), present(b), guard, depth)
        return inner if inner is UNKNOWN else Maybe(inner)
    if isinstance(a, Items) and isinstance(b, Items):
        return _join_contents(a, b, guard, depth)
    if isinstance(a, Entries) and isinstance(b, Entries):
        return _join_entries(a, b, guard, depth)
    if isinstance(a, Seq) and isinstance(b, Seq):
        return _join_sequences(a, b, guard, depth)
    if isinstance(a, Dict) and isinstance(b, Dict):
        entries = _join_entries(a.entries, b.entries, guard, depth)
        return Dict(entries.known, entries.rest)
    if isinstance(a, Instance) or isinstance(b, Instance):
        return _join_objects(a, b, guard)
    if isinstance(a, Parameter) and isinstance(b, Parameter):
        return Parameter(_join_tensors(a.tensor, b.tensor, guard))
    if isinstance(a, (Tensor, Parameter)) or isinstance(b, (Tensor, Parameter)):
        return _join_with_tensor(a, b, guard)
    if isinstance(a, Opaque) and isinstance(b, Opaque):
        joined = _join_tensors(Tensor(a.where, 0, a.origin), Tensor(b.where, 0, b.origin), guard)
        if joined.where is a.where or joined.where is b.where:
            return a if joined.where is a.where else b
        return Opaque(a.name, joined.where, joined.origin) if joined.where else UNKNOWN
    return _join_simple(a, b, guard)


def union(members: Sequence[Value]) -> tuple[Value, ...]:
    """The members that differ in a way that matters."""
    kept: dict[object, Value] = {}
    for member in members:
        key = _likeness(member)
        kept[key] = join(kept[key], member) if key in kept else member
    if len(kept) > MAX_MEMBERS:
        surplus = list(kept.values())
        return (*surplus[: MAX_MEMBERS - 1], either(surplus[MAX_MEMBERS - 1 :]))
    return tuple(kept.values())


def _likeness(value: Value) -> object:
    if isinstance(value, (Tensor, Device)):
        return type(value), value.where
    if isinstance(value, (Const, Number)):
        return Const
    return value


def _lose(a: Value, b: Value) -> Value:
    """Unknown. An object that can now be reached, and moved, by an unknown route is no longer sure of its device."""
    for value in (a, b):
        if isinstance(value, Instance):
            value.attrs[LOST] = UNKNOWN
    return UNKNOWN


def _join_objects(a: Value, b: Value, guard: Guard | None) -> Value:
    if not isinstance(a, Instance):
        a, b = b, a
    assert isinstance(a, Instance)
    if b is a.attrs.get("module") and isinstance(b, Opaque):
        return a  # `model.module if is_wrapped else model`
    home = a.attrs.get(HOME)
    if isinstance(b, Opaque) and isinstance(home, Parameter) and _arose_by_default(home.tensor, guard):
        return a  # see Note [One feasible path]
    if not isinstance(b, Instance):
        return UNKNOWN if a.is_module and isinstance(b, (Tensor, Parameter)) else _lose(a, b)
    if a.is_module != b.is_module:
        return _lose(a, b)
    if a.is_module:
        if home_of(a) and home_of(b) and home_of(a) is not home_of(b):
            return _lose(a, b)
        if not home_of(a) and (home_of(b) or not a.cls):
            a, b = b, a
    elif a.cls is not b.cls or a.kind != b.kind or _devices_in(a) != _devices_in(b):
        return _lose(a, b)
    stand_for(a, (b,))
    return a


def stand_for(instance: Instance, others: Sequence[Value]) -> None:
    """Not undone with its branch: it can only make a later move less certain."""
    known = instance.attrs.get(PEERS)
    peers = known.members if isinstance(known, Items) else ()
    instance.attrs[PEERS] = Items((*peers, *(other for other in others if other not in peers)), False)


def _devices_in(instance: Instance) -> set[Where]:
    held = (plain(value) for value in instance.attrs.values())
    return {value.where for value in held if isinstance(value, (Tensor, Device))}


def _join_with_tensor(a: Value, b: Value, guard: Guard | None) -> Value:
    if not isinstance(a, (Tensor, Parameter)):
        a, b = b, a
    first, second = as_tensor(a), as_tensor(b)
    assert first
    if isinstance(b, Parameter):
        a, b = b, a
    if isinstance(a, Parameter):  # assigned to a module, it must still be registered
        return a if second is None or first.where is second.where else Parameter(Tensor(None, 0))
    if second:
        return _join_tensors(first, second, guard)
    return first.ranked(0) if isinstance(b, (Const, Number)) else UNKNOWN


def _join_tensors(a: Tensor, b: Tensor, guard: Guard | None) -> Tensor:
    rank, loose, lone = min(a.rank, b.rank), a.loose and b.loose, a.lone or b.lone
    if a.where is b.where:
        return Tensor(a.where, rank, a.origin, loose, lone)
    if a.where is None or b.where is None:
        return Tensor(None, rank, None, loose, lone)
    for old in (a, b):
        if guard and old.origin and isinstance(old.where, Fixed) and _is_stale_cache(old.origin, guard):
            return old.at(old.where, old.origin._replace(doubt=guard.test))
    if b.where is CPU:
        a, b = b, a
    if a.where is CPU:
        return _join_cpu_with_other(a, b, guard) or Tensor(None, rank, None, loose, lone)
    if not isinstance(a.where, Symbol) or (isinstance(b.where, Symbol) and _weight(b.where) > _weight(a.where)):
        a, b = b, a
    if isinstance(a.where, Symbol):
        return Tensor(a.where, rank, a.origin, loose, lone)
    if isinstance(a.where, Fixed) and isinstance(b.where, Fixed) and a.where.is_gpu and b.where.is_gpu:
        return Tensor(devices.fixed(*a.where.options, *b.where.options), rank, a.origin, loose, lone)
    return Tensor(None, rank, None, loose, lone)


def _weight(symbol: Symbol) -> int:
    return symbol.hot + 2 * symbol.solid


def _join_cpu_with_other(cpu: Tensor, other: Tensor, guard: Guard | None) -> Tensor | None:
    """See Note [One feasible path]."""
    if guard is None or guard.reads_device or cpu.origin is None:
        return None
    if _arose_by_default(cpu, guard):
        return cpu.at(CPU, cpu.origin._replace(doubt=guard.test))
    is_moved = other.origin and other.origin.serial > guard.serial >= cpu.origin.serial
    if is_moved and devices.may_be_gpu(other.where):
        chosen = _chosen(guard, other.where)
        return Tensor(chosen, min(cpu.rank, other.rank), other.origin, cpu.loose, cpu.lone)
    return None


def _arose_by_default(tensor: Tensor, guard: Guard | None) -> bool:
    origin = tensor.origin
    if guard is None or origin is None or tensor.where is not CPU:
        return False
    return origin.is_default and origin.serial > guard.serial and not guard.is_about_placement


def _is_stale_cache(origin: Origin, guard: Guard) -> bool:
    """Whether an earlier call left it in a plain attribute, which is renewed only when a size grows or changes."""
    test = guard.test
    compares_sizes = isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Gt, ast.Lt, ast.NotEq))
    is_earlier = bool(origin.holder) and not origin.store and not origin.is_default and origin.serial <= guard.serial
    return compares_sizes and is_earlier and not guard.is_about_placement


def _chosen(guard: Guard | None, *between: Where) -> Symbol:
    symbol = Symbol("a device chosen at run time", hot=True, solid=True)
    earlier = [where.cause for where in between if isinstance(where, Symbol) and isinstance(where.cause, ast.expr)]
    tests = [*([guard.test] if guard else []), *earlier]
    flat = [part for test in tests for part in (test.elts if isinstance(test, ast.Tuple) else [test])]
    symbol.cause = ast.Tuple(list(dict.fromkeys(flat)), ast.Load()) if flat else None
    return symbol


def _join_sequences(a: Seq, b: Seq, guard: Guard | None, depth: int) -> Value:
    first, second, kind = a.items, b.items, a.kind if a.kind == b.kind else ""
    if first.exact and second.exact and len(first.members) == len(second.members):
        pairs = zip(first.members, second.members, strict=True)
        return Seq(tuple(join(x, y, guard, depth + 1) for x, y in pairs), True, kind, a.fields)
    # Only one of the two exists at a time, so their members never meet.
    members = [*first.members, *second.members]
    joined = reduce(lambda x, y: join(x, y, guard, depth + 1), members) if members else UNKNOWN
    return Seq((joined,), False, kind)


def _join_contents(a: Items, b: Items, guard: Guard | None, depth: int) -> Items:
    """Of one list that branches filled differently. In a loop, both ways may have been taken."""
    if a.exact and b.exact and len(a.members) == len(b.members):
        pairs = list(zip(a.members, b.members, strict=True))
        if not any(isinstance(x, Tensor) and isinstance(y, Tensor) and x.where is not y.where for x, y in pairs):
            return Items(tuple(join(x, y, guard, depth + 1) for x, y in pairs), True)
    members = union([*a.members, *b.members])
    # A list that only grew keeps its members apart. One whose members were replaced may have been moved.
    replaced = any(x is not y and _is_old(x, y, guard) for x, y in zip(a.members, b.members, strict=False))
    if replaced or (guard and len(members) > 1 and _decides_devices(guard, members)):
        members = (either(members),)
    elif guard and len(members) > 1:
        members = tuple(m if m in a.members and m in b.members else _doubted(m, guard) for m in members)
    return Items(members, False)


def _doubted(value: Value, guard: Guard) -> Value:
    if isinstance(value, Tensor) and value.origin and not value.origin.doubt:
        return value.at(value.where, value.origin._replace(doubt=guard.test))
    return value


def _decides_devices(guard: Guard, members: Sequence[Value]) -> bool:
    causes = (
        member.where.cause for member in members if isinstance(member, Tensor) and isinstance(member.where, Symbol)
    )
    return guard.is_about_placement or any(are_linked(guard.test, cause) for cause in causes)


def _is_old(a: Value, b: Value, guard: Guard | None) -> bool:
    tensors = [value for value in (a, b) if isinstance(value, Tensor) and value.where is CPU]
    return any(not (guard and t.origin and t.origin.is_default and t.origin.serial > guard.serial) for t in tensors)


def _join_entries(a: Entries, b: Entries, guard: Guard | None, depth: int) -> Entries:
    known = {**a.known, **b.known}
    for key, value in known.items():
        if key in a.known and key in b.known:
            known[key] = join(a.known[key], value, guard, depth + 1)
        else:
            known[key] = join(value, NONE)
    rest = (*a.rest, *b.rest)
    return Entries(known, (reduce(lambda x, y: join(x, y, guard, depth + 1), rest),) if rest else ())


def _join_simple(a: Value, b: Value, guard: Guard | None) -> Value:
    if isinstance(a, Const) and isinstance(b, Const) and type(a.value) is type(b.value) and a.value == b.value:
        return a
    first, second = _named_device(a), _named_device(b)
    if first and second:
        return _join_devices(first.where, second.where, guard)
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        opaque, other = (a, b) if isinstance(a, Opaque) else (b, a)
        return other if isinstance(other, Device) and isinstance(other.where, Symbol) else opaque
    if a is DEVICE_TEST or b is DEVICE_TEST:
        return DEVICE_TEST
    if isinstance(a, Shape) and isinstance(b, Shape):
        return Shape(min(a.rank, b.rank))
    if isinstance(a, Ref) and isinstance(b, Ref) and a.name == b.name:
        return a
    if first or second:
        return _join_devices(None, None, guard)
    kinds = {_simple_kind(a), _simple_kind(b)}
    return kinds.pop() if len(kinds) == 1 else UNKNOWN if UNKNOWN in kinds else OTHER


def _simple_kind(value: Value) -> Value:
    if isinstance(value, Const):
        return TEXT if isinstance(value.value, str) else NUMBER
    if isinstance(value, Number):
        return NUMBER
    return value if value in (TEXT, OTHER, DTYPE) else UNKNOWN


def _named_device(value: Value) -> Device | None:
    if isinstance(value, Const) and isinstance(value.value, str) and (where := devices.parse(value.value)):
        return Device(where)
    return value if isinstance(value, Device) else None


def _join_devices(a: Where, b: Where, guard: Guard | None) -> Device:
    if a is b:
        return Device(a)
    if a is None or b is None or (guard and guard.reads_device):
        return Device(None)
    if isinstance(a, Fixed) and isinstance(b, Fixed) and a.is_gpu and b.is_gpu:
        return Device(devices.fixed(*a.options, *b.options))
    return Device(_chosen(guard, a, b) if devices.may_be_gpu(a) or devices.may_be_gpu(b) else None)
