"""Lists, tuples and dicts, and iteration over anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typeddev._checker import attributes, calls, contracts, joins, loaders, opaques, placement
from typeddev._checker.values import (
    HOME,
    LOST,
    MEMBERS,
    NONE,
    NUMBER,
    OTHER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Entries,
    Instance,
    Items,
    Located,
    Maybe,
    Number,
    Opaque,
    Seq,
    Shape,
    Tensor,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

MAX_EXACT = 24
_ANYTHING = Items((UNKNOWN,), False)


def iterate(run: Run, value: Value, node: Located) -> Items:
    value = plain(value)
    if isinstance(value, Instance):
        if value.kind == "DataLoader":
            return Items((loaders.batch(run, value, node),), False)
        if value.cls and value.cls.find("__iter__"):
            iterator = plain(calls.call(run, attributes.load(run, value, "__iter__", node), Args(node, [])))
            return members(iterator)
        value = inside(run, value, node)
    return members(value)


def members(value: Value) -> Items:
    if isinstance(value, Seq):
        return value.items
    if isinstance(value, Tensor):
        return Items((value.ranked(max(value.rank - 1, 0), value.loose and value.rank > 1),), False)
    if isinstance(value, Opaque):
        return Items((opaques.item(value),), False)
    if isinstance(value, Shape):
        return Items((NUMBER,), False)
    if isinstance(value, Dict):
        return _view(value, "keys")
    if isinstance(value, Instance) and MEMBERS in value.attrs and LOST not in value.attrs:
        return members(value.attrs[MEMBERS])
    return Items((TEXT,), False) if value is TEXT else _ANYTHING


def inside(run: Run, instance: Instance, node: Located) -> Value:
    """The plain container that an object behaves as."""
    if instance.cls and instance.cls.derives_from("NamedTuple"):
        return Seq(tuple(attributes.load(run, instance, name, node) for name in instance.cls.fields), True, "tuple")
    held: Value = UNKNOWN if LOST in instance.attrs else instance.attrs.get(MEMBERS, UNKNOWN)
    if held is UNKNOWN:
        placement.escape(run, instance)
    return held


def like(module: Instance, contents: Value) -> Instance:
    """A container module of the same kind, with other members."""
    copy = Instance(None, module.kind, is_module=True)
    copy.attrs.update({MEMBERS: contents, **({HOME: module.attrs[HOME]} if HOME in module.attrs else {})})
    return copy


def any_member(choices: Sequence[Value]) -> Value:
    """One of several, it is not known which, so that moving it says nothing sure of any."""
    chosen = joins.either(choices)
    if isinstance(chosen, Instance):
        joins.stand_for(chosen, (chosen,))
    return chosen


def lookup(mapping: Dict, key: Value, default: Value | None = None) -> Value:
    entries = mapping.entries
    if isinstance(key, Const) and key.value in entries.known:
        found = entries.known[key.value]
        return joins.join(found.value, default) if default and isinstance(found, Maybe) else found
    choices = [*entries.rest] if isinstance(key, Const) else [*entries.known.values(), *entries.rest]
    return any_member([*choices, default] if default else choices)


def put(run: Run, mapping: Dict, key: Value, value: Value) -> None:
    entries = mapping.entries
    if isinstance(key, Const):
        updated = Entries({**entries.known, key.value: value}, entries.rest)
    else:  # it may replace any entry
        known = {
            name: old if isinstance(old, Instance) else joins.join(old, value) for name, old in entries.known.items()
        }
        updated = Entries(
            known,
            joins.union([*entries.rest, value])
            if isinstance(value, Instance)
            else (joins.either([*entries.rest, value]),),
        )
    run.heap.write(mapping.cell, 0, updated)


def extend(run: Run, sequence: Seq, more: Items) -> None:
    run.heap.write(sequence.cell, 0, _concatenated(sequence.items, more))


def _concatenated(a: Items, b: Items) -> Items:
    joined = (*a.members, *b.members)
    return (
        Items(joined, True) if a.exact and b.exact and len(joined) <= MAX_EXACT else Items(joins.union(joined), False)
    )


def combine(run: Run, symbol: str, a: Value, b: Value, in_place: bool) -> Value:
    if isinstance(a, Instance):
        if symbol == "+" and in_place and isinstance(held := a.attrs.get(MEMBERS), Seq):
            extend(run, held, members(b))
            return a
        placement.escape(run, b)
        return UNKNOWN
    if symbol == "+" and (isinstance(a, Shape) or isinstance(b, Shape)):
        sizes = (v.rank if isinstance(v, Shape) else len(v.items.members) if isinstance(v, Seq) else 0 for v in (a, b))
        return Shape(sum(sizes))
    if symbol == "+" and (isinstance(a, Seq) or isinstance(b, Seq)):
        if any(isinstance(side, Opaque) and side.is_proven for side in (a, b)):
            return UNKNOWN
        if in_place and isinstance(a, Seq) and a.kind == "list":
            extend(run, a, members(b))
            return a
        items = _concatenated(members(a), members(b))
        return Seq(items.members, items.exact, a.kind if isinstance(a, Seq) else b.kind if isinstance(b, Seq) else "")
    sequence, count = (a, b) if isinstance(a, Seq) else (b, a)
    if symbol == "*" and isinstance(sequence, Seq):
        times, items = constant(count), sequence.items
        if items.exact and isinstance(times, int) and len(items.members) * times <= MAX_EXACT:
            return Seq(items.members * times, True, sequence.kind)
        return Seq(joins.union(items.members), False, sequence.kind)
    if symbol == "|" and isinstance(a, Dict):
        merged = a if in_place else Dict(a.entries.known, a.entries.rest)
        _update(run, merged, b)
        return merged
    return UNKNOWN


def sequence_method(run: Run, sequence: Seq, name: str, args: Args) -> Value:
    items, first = sequence.items, args.get(0) or UNKNOWN
    if name in ("append", "add"):
        extend(run, sequence, Items((contracts.check_item(run, sequence, first, args.node),), True))
    elif name == "extend":
        extend(run, sequence, iterate(run, first, args.node))
    elif name in ("insert", "appendleft"):
        run.heap.write(sequence.cell, 0, Items(joins.union([*args.values[-1:], *items.members]), False))
    elif name == "copy":
        return Seq(items.members, items.exact, sequence.kind)
    elif name == "clear":
        run.heap.write(sequence.cell, 0, Items((), True))
    elif name in ("index", "count"):
        return NUMBER
    elif name == "pop" and items.exact and items.members and not args.values:
        run.heap.write(sequence.cell, 0, Items(items.members[:-1], True))
        return items.members[-1]
    elif name in ("sort", "reverse"):
        run.heap.write(sequence.cell, 0, Items(joins.union(items.members), False))
    elif name in ("pop", "popleft", "remove"):
        member = any_member(items.members)
        run.heap.write(sequence.cell, 0, Items((member,), False))
        return member
    else:
        return UNKNOWN
    return NONE


def mapping_method(run: Run, mapping: Dict, name: str, args: Args) -> Value:
    entries, key = mapping.entries, args.get(0) or UNKNOWN
    if name in ("keys", "values", "items"):
        view = _view(mapping, name)
        return Seq(view.members, view.exact, "")
    if name in ("get", "pop", "setdefault"):
        found = lookup(mapping, key, args.get(1) or (None if name == "pop" else NONE))
        if name == "setdefault":
            put(run, mapping, key, found)
        elif name == "pop" and isinstance(key, Const) and key.value in entries.known:
            known = {other: value for other, value in entries.known.items() if other != key.value}
            run.heap.write(mapping.cell, 0, Entries(known, entries.rest))
        return found
    if name == "copy":
        return Dict(entries.known, entries.rest)
    if name == "update":
        for source in (*args.values, from_keywords(args)):
            _update(run, mapping, plain(source))
    elif name == "clear":
        run.heap.write(mapping.cell, 0, Entries({}))
    else:
        placement.escape(run, mapping)
        return UNKNOWN
    return NONE


def from_keywords(args: Args) -> Dict:
    known: dict[object, Value] = {name: value for name, value in args.keywords.items()}  # noqa: C416
    return Dict(known, (UNKNOWN,) if args.more_keywords else ())


def _update(run: Run, mapping: Dict, source: Value) -> None:
    if isinstance(source, Dict):
        pairs = [*((Const(k), v) for k, v in source.entries.known.items()), *((OTHER, v) for v in source.entries.rest)]
        for key, value in pairs:
            put(run, mapping, key, value)
        return
    items = members(source)
    for pair in items.members:
        is_pair = isinstance(pair, Seq) and pair.items.exact and len(pair.items.members) == 2
        key, value = pair.items.members if isinstance(pair, Seq) and is_pair else (OTHER, UNKNOWN)
        put(run, mapping, key if items.exact else OTHER, value)


def as_dict(run: Run, args: Args) -> Dict:
    mapping = Dict({})
    mapping_method(run, mapping, "update", args)
    return mapping


def _view(mapping: Dict, name: str) -> Items:
    entries = mapping.entries
    pairs: list[tuple[Value, Value]] = [(Const(key), value) for key, value in entries.known.items()]
    pairs += [(Opaque("key"), value) for value in entries.rest]
    chosen = [Seq(pair, True, "tuple") if name == "items" else pair[name == "values"] for pair in pairs]
    return Items(tuple(chosen), not entries.rest)


def is_numeric(value: Value) -> bool:
    return isinstance(value, Number) or (isinstance(value, Const) and isinstance(value.value, (int, float)))
