"""Lists, tuples and dicts."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from typeddev._checker.domain import joins
from typeddev._checker.domain.dimensions import SCALAR
from typeddev._checker.domain.values import (
    ARRAY,
    ESCAPED,
    MEMBERS,
    MODULE_DEVICE,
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
    Maybe,
    Number,
    Opaque,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    is_plain,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, effects, unseen, untyped
from typeddev._checker.source.syntax import Located

MAX_EXACT = 24
MAKES_LISTS = "<makes lists>"  # of a `defaultdict(list)`
IS_SHARED = "<shared>"  # of a list that stands for those under any number of keys
_OF_PROGRESS_BARS = ("set_description", "set_postfix", "set_postfix_str", "refresh", "close", "write")
_ANYTHING = Items((UNKNOWN,), False)


def members(value: Value) -> Items:
    if isinstance(value, Seq):
        return value.items
    if isinstance(value, Tensor) and value.rank.is_flat:
        return Items((value.shaped(SCALAR),), False)
    if isinstance(value, Tensor):
        return Items(
            (value.ranked(max(value.rank.least - 1, 0), value.rank.is_presumed and value.rank.least > 1),), False
        )
    if isinstance(value, Untyped):
        return Items((untyped.item(value),), False)
    if isinstance(value, Shape):
        return Items((NUMBER,), False)
    if isinstance(value, Dict):
        return _view(value, "keys")
    if isinstance(value, Instance) and MEMBERS in value.attrs and ESCAPED not in value.attrs:
        return members(value.attrs[MEMBERS])
    return Items((value,), False) if value in (TEXT, OTHER) else _ANYTHING


def array_or_number(run: Run) -> Value:
    """Give an item or a reduction of a NumPy array of unknown shape. Only a proof needs to know it is no tensor."""
    return joins.either((ARRAY, NUMBER)) if run.is_thorough else UNKNOWN


def like(module: Instance, contents: Value) -> Instance:
    """Return a container module of the same kind, with other members."""
    copy = Instance(None, module.kind, is_module=True)
    copy.attrs.update(
        {MEMBERS: contents, **({MODULE_DEVICE: module.attrs[MODULE_DEVICE]} if MODULE_DEVICE in module.attrs else {})}
    )
    return copy


def any_member(choices: Sequence[Value]) -> Value:
    """Give one of several values without knowing which, so that moving it says nothing sure of any."""
    chosen = joins.join_all(choices)
    if isinstance(chosen, Instance):
        joins.stand_for(chosen, (chosen,))
    return chosen


def lookup(mapping: Dict, key: Value, default: Value | None = None) -> Value:
    entries = mapping.entries
    if isinstance(key, Const) and key.value in entries.known:
        found = entries.known[key.value]
        return joins.join(found.value, default) if default and isinstance(found, Maybe) else found
    choices = [*entries.known.values(), *entries.rest]
    if isinstance(key, Const):
        choices = [untyped.one_of_many(each, key.value) for each in entries.rest]
    return any_member([*choices, default] if default else choices)


def item(run: Run, mapping: Dict, key: Value) -> Value:
    """Read `mapping[key]`, which makes the entry if it is a `defaultdict`."""
    entries = mapping.entries
    if MAKES_LISTS in mapping.cell and not entries.rest and constant(key) not in entries.known:
        made = Seq((), False)
        made.cell[IS_SHARED] = NONE
        if isinstance(key, Const):
            put(run, mapping, key, made)
        else:
            write(run, mapping, Entries(entries.known, (made,), is_plain(key)))
    return lookup(mapping, key)


def put(run: Run, mapping: Dict, key: Value, value: Value) -> None:
    entries = mapping.entries
    if isinstance(key, Const):
        updated = Entries({**entries.known, key.value: value}, entries.rest, entries.has_plain_keys)
    else:  # it may replace any entry
        known = {
            name: old if isinstance(old, Instance) else joins.join(old, value) for name, old in entries.known.items()
        }
        updated = Entries(
            known,
            joins.union([*entries.rest, value])
            if isinstance(value, Instance)
            else (joins.join_all([*entries.rest, value]),),
            entries.has_plain_keys and is_plain(key) and key is not OTHER,
        )
    write(run, mapping, updated)


def extend(run: Run, sequence: Seq, more: Items) -> None:
    write(run, sequence, _concatenated(sequence.items, more))


def write(run: Run, container: Seq | Dict, contents: Items | Entries) -> None:
    run.heap.write(container.cell, 0, contents)
    for alias in aliases.overlapping(container):
        if isinstance(alias, (Seq, Dict)):
            run.heap.write(alias.cell, 0, joins.join(alias.cell[0], contents))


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
        effects.escape(run, b)
        return UNKNOWN
    if symbol == "+" and (isinstance(a, Shape) or isinstance(b, Shape)):
        sizes = (v.rank if isinstance(v, Shape) else len(v.items.members) if isinstance(v, Seq) else 0 for v in (a, b))
        return Shape(sum(sizes))
    if symbol == "+" and (isinstance(a, Seq) or isinstance(b, Seq)):
        if any(isinstance(side, Untyped) and side.used_as_tensor for side in (a, b)):
            return UNKNOWN
        if in_place and isinstance(a, Seq) and a.kind != "tuple":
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
        update(run, merged, b)
        return merged
    if symbol in "|&-^" and isinstance(a, Seq) and isinstance(b, Seq) and not in_place:  # sets
        return Seq(joins.union([*a.items.members, *b.items.members]), False, "")
    return UNKNOWN


def sequence_method(run: Run, sequence: Seq, name: str, args: Args) -> Value:
    items, first = sequence.items, args.get(0) or UNKNOWN
    if name in ("index", "count", "remove"):
        compare(run, args.node, f'"{name}"', [first, *pairwise(items)])
    elif name == "sort" and "key" not in args.keywords:
        compare(run, args.node, '"sort"', pairwise(items))
    if name in ("append", "add"):
        extend(run, sequence, Items((first,), True))
    elif name in ("extend", "update") and args.values:
        extend(run, sequence, run.interpreter.iterate(run, first, args.node))
    elif name in ("insert", "appendleft"):
        write(run, sequence, Items(joins.union([*args.values[-1:], *items.members]), False))
    elif name in _OF_PROGRESS_BARS:
        return NONE
    elif name == "copy":
        return Seq(items.members, items.exact, sequence.kind)
    elif name == "clear":
        write(run, sequence, Items((), True) if IS_SHARED not in sequence.cell else items)
    elif name in ("index", "count"):
        return NUMBER
    elif name == "pop" and items.exact and items.members and not args.values:
        write(run, sequence, Items(items.members[:-1], True))
        return items.members[-1]
    elif name in ("sort", "reverse", "rotate", "discard"):
        unseen.call_back(run, args)
        write(run, sequence, Items(joins.union(items.members), False))
    elif name in ("pop", "popleft", "remove"):
        member = any_member(items.members)
        write(run, sequence, Items((member,), False))
        return member
    else:
        if args.values and sequence.kind != "tuple":
            write(run, sequence, Items((*items.members, UNKNOWN), False))
        return unseen.call(run, args, name, sequence)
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
            write(run, mapping, Entries(known, entries.rest))
        return found
    if name == "copy":
        return Dict(entries.known, entries.rest, entries.has_plain_keys)
    if name == "update":
        for source in (*args.values, from_keywords(args)):
            update(run, mapping, unwrap(source))
    elif name == "clear":
        write(run, mapping, Entries({}))
    elif name in ("most_common", "popitem"):
        pairs = _view(mapping, "items").members
        return any_member(pairs) if name == "popitem" else Seq(joins.union(pairs), False)
    elif name != "move_to_end":
        unseen.call(run, args, name, mapping)
        effects.escape(run, mapping)
        return UNKNOWN
    return NONE


def from_keywords(args: Args) -> Dict:
    known: dict[object, Value] = {name: value for name, value in args.keywords.items()}  # noqa: C416
    return Dict(known, (UNKNOWN,) if args.more_keywords else ())


def update(run: Run, mapping: Dict, source: Value) -> None:
    if isinstance(source, Dict):
        some_key = TEXT if source.entries.has_plain_keys else OTHER
        pairs = [
            *((some_key, v) for v in source.entries.rest),
            *((Const(k), v) for k, v in source.entries.known.items()),
        ]
        for key, value in pairs:
            old = mapping.entries.known.get(constant(key)) if isinstance(value, Maybe) else None  # it may be absent
            put(run, mapping, key, joins.join(value, old) if old else value)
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
    pairs += [((Opaque if entries.has_plain_keys else Untyped)("key"), value) for value in entries.rest]
    chosen = [Seq(pair, True, "tuple") if name == "items" else pair[name == "values"] for pair in pairs]
    return Items(tuple(chosen), not entries.rest)


def pairwise(items: Items) -> tuple[Value, ...]:
    """Give enough members to stand for any two, since one that stands for several must meet itself too."""
    return items.members if items.exact else items.members * 2


def compare(run: Run, node: Located, what: str, values: Sequence[Value], depth: int = 0) -> None:
    """Presume that Python can compare some of these with "==" or "<". It need not come to that."""
    if any(isinstance(unwrap(value), Tensor) for value in values):
        require.presume_together(run, node, what + " mixes {0} and {1}", filter(None, map(as_tensor, values)))
    rows = [held.items for held in map(unwrap, values) if isinstance(held, Seq)]
    if len(rows) < 2 or depth >= joins.MAX_DEPTH:
        return
    if all(row.exact for row in rows):  # sequences are compared member by member
        for column in itertools.zip_longest(*(row.members for row in rows), fillvalue=NONE):
            compare(run, node, what, column, depth + 1)
    else:
        compare(run, node, what, [member for row in rows for member in row.members], depth + 1)


def is_numeric(value: Value) -> bool:
    return isinstance(value, Number) or (isinstance(value, Const) and isinstance(value.value, (int, float)))


def tensors_in(given: Iterable[Value]) -> list[Tensor]:
    """List the tensors among some values, and those directly inside them."""
    held = [unwrap(value) for value in given]
    for value in list(held):
        if isinstance(value, (Seq, Dict)):
            held += map(unwrap, value.items.members if isinstance(value, Seq) else value.entries.known.values())
    return [value for value in held if isinstance(value, Tensor)]
