"""Follow a loop of unknown length until further turns can change nothing."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from typeddev._checker.domain import devices, joins, lattice
from typeddev._checker.domain.devices import Extent, UnknownDevice
from typeddev._checker.domain.dimensions import ANY_RANK
from typeddev._checker.domain.heap import Changes, Mark
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.values import (
    MEMBERS,
    Array,
    Choice,
    Const,
    DeviceValue,
    Dict,
    Either,
    Entries,
    Function,
    Instance,
    Items,
    Listed,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    clock,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, module_tree
from typeddev._checker.source.syntax import Located

MAX_ROUNDS = 8


def reach(run: Run, node: Located, size: int, members: Sequence[Value], turn: Callable[[Value], bool]) -> None:
    """Leave the state that any number of turns may give, none included."""
    heap, births = run.heap, []
    previous: set[object] | None = None
    for _ in range(MAX_ROUNDS):
        clock.now += 1  # so that all which this round makes is newer than what it finds
        start, decisions = heap.mark(), run.decisions
        births.append(start[1])
        for member in members:
            mark = heap.mark()
            outer, run.extent = run.extent, Extent()
            is_reached, changes = turn(member), heap.take(mark)
            run.extent.is_open, run.extent = False, outer
            if is_reached:
                joins.merge(heap, mark, [FlowEnd(_of_members(member, changes)), FlowEnd(changes)], is_loop=True)
        progress = set(_progress(run, start, births, used_constants=run.decisions > decisions))
        if not progress or progress == previous:
            if run.is_thorough:
                return
            break
        previous = progress
        run.fuel -= size * len(members)
        if run.fuel <= 0:
            break
    message = "The devices in this loop keep changing, so it is not followed to its end"
    require.presume(run, node, message, "Move its body into an annotated function", is_lasting=run.is_thorough)


def _progress(run: Run, start: Mark, births: Sequence[int], used_constants: bool) -> Iterator[object]:
    """Describe each change of this round that another turn could make something of.

    An object that an earlier round made is known only by its age in rounds. A loop that makes a list in each turn, and
    fills it in the next, never stops changing things, but it has settled once two rounds make the same changes.
    `births` holds the clock at the start of each round.
    """
    for cell, key, old in run.heap.first_writes(start):
        # A join of two objects keeps the first, and only notes that it may be the second.
        if old is not cell[key] or (run.is_thorough and isinstance(unwrap(old), Instance)):
            before = _outline(old, run.is_thorough, used_constants, start[1])
            after = _outline(cell[key], run.is_thorough, used_constants, clock.now)
            if before != after:
                made_in = bisect_left(births, getattr(cell, "born", 0) or getattr(cell, "made", 0))
                yield (len(births) - made_in if made_in else id(cell)), key, before, after


def _of_members(member: Value, changes: Changes) -> Changes:
    """Pick out a loop's changes to the module that is its member.

    What a turn does to the module that it is given holds without a turn too, since there is no such module then.
    """
    parts = member.items.members if isinstance(member, Seq) else (member,)
    modules = [
        each.module if isinstance(each, Listed) else each for each in parts if isinstance(each, (Instance, Listed))
    ]
    if not modules:
        return {}
    reached = [each for module in modules for each in module_tree.walk(module)]
    cells = {id(part.attrs) for part, _ in reached}
    cells |= {id(held.cell) for _, members in reached for _, held in members if isinstance(held, Parameter)}
    return {place: change for place, change in changes.items() if place[0] in cells}


def _outline(value: object, is_exact: bool, used_constants: bool, now: int, depth: int = 0) -> frozenset[object]:
    """Return what another turn could make something of.

    Unless `is_exact`, that is the devices that the code has placed. Objects made after the clock's `now` do not count.
    """
    if isinstance(value, Either):
        return frozenset(
            (type(m), each) for m in value.members for each in _outline(m, is_exact, False, now, depth + 1)
        )
    held = unwrap(value) if isinstance(value, Value) else value
    held = held.items if isinstance(held, Seq) else held.entries if isinstance(held, Dict) else held
    found: set[object] = {type(value), getattr(held, "exact", None)} if is_exact else set()
    if isinstance(held, (Tensor, DeviceValue, Untyped)):
        for device in lattice.members(held.device):
            if lattice.is_exact(device):
                found.add(device if getattr(device, "name", "") else devices.options(device))
            elif is_exact or lattice.is_placed(held.device):
                found.add(UnknownDevice)
        if is_exact:
            rank = held.rank if isinstance(held, Tensor) else ANY_RANK
            found |= {type(held.device), (rank.is_scalar, rank.is_flat, rank.may_be_number)}
    elif isinstance(held, (Items, Entries)) and depth < 3:
        members = held.members if isinstance(held, Items) else (*held.known.values(), *held.rest)
        for position, member in enumerate(members):
            inner = _outline(member, is_exact, False, now, depth + 1)
            found |= {(position, each) for each in inner} if getattr(held, "exact", True) and is_exact else inner
    elif isinstance(held, Instance) and is_exact and depth < 3:
        for each in aliases.may_be(held):
            attributes = each.attrs if isinstance(each, Instance) and getattr(each.attrs, "born", 0) <= now else {}
            for name in filter(_is_attribute, attributes):
                found |= {(name, inner) for inner in _outline(attributes[name], True, False, now, depth + 1)}
    elif isinstance(held, Array) and is_exact:
        found.add((Array, held.is_flat))
    elif isinstance(held, Choice) and is_exact:
        found.add(len({_definition(option) for option, _ in held.options}))
    elif isinstance(value, Const) and used_constants:
        found.add(value)
    return frozenset(found)


def _is_attribute(key: object) -> bool:
    return isinstance(key, str) and (key.isidentifier() or key == MEMBERS)


def _definition(option: Value) -> object:
    """Give one key to the closures that a loop defines anew in each turn, as they share their variables."""
    if isinstance(option, Function) and all(isinstance(each, Const) for each in (option.defaults or {}).values()):
        return option.node, option.scope, tuple(repr(constant(each)) for each in (option.defaults or {}).values())
    return option
