"""Which objects may be one. A join of two stands for either, so a change to it may or may not reach each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.placements import Fork
from typeddev._checker.domain.values import (
    JOINED_INTO,
    MAY_ALIAS,
    MEMBERS,
    Cell,
    Dict,
    Instance,
    Items,
    Scope,
    Seq,
    Value,
    not_none,
    parts_of,
)
from typeddev._checker.engine.run import Frame, Run
from typeddev._checker.objects import module_tree


def peers(value: Value) -> tuple[Value, ...]:
    """List what a value was joined from."""
    cell = value.attrs if isinstance(value, Instance) else value.cell if isinstance(value, (Seq, Dict)) else {}
    found = cell.get(MAY_ALIAS)
    return found.members if isinstance(found, Items) else ()


def _closure(start: Iterable[Value], step: Callable[[Value], Iterable[Value]]) -> list[Value]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for value in found:
        new = [each for each in dict.fromkeys(step(value)) if each not in seen]
        seen.update(new)
        found += new
    return found


def may_be(value: Value) -> list[Value]:
    """List a value, and then all that it stands for."""
    return _closure([value], peers) if peers(value) else [value]


def overlapping(container: Seq | Dict) -> list[Value]:
    """Return the other containers that a write into this one may change."""
    return _closure(may_be(container), lambda each: getattr(each, "cell", {}).get(JOINED_INTO, ()))[1:]


def link(promised: Value, actual: Value, start: int) -> None:
    """Link a promised result to the objects that it may be.

    A call's result is known by its annotation, but may be an object that was there at the `start` of the call.
    """
    promised, sources = not_none(promised), may_be(not_none(actual))
    if isinstance(promised, Instance):
        if older := [each for each in sources if isinstance(each, Instance) and _born(each.attrs) <= start]:
            joins.stand_for(promised, older)
    elif isinstance(promised, Seq) and promised.kind == "tuple":
        for source in sources:
            for pair in zip(promised.items.members, parts_of(source), strict=False):
                link(*pair, start)
    elif isinstance(promised, (Seq, Dict)):
        alike = [each for each in sources if isinstance(each, (Seq, Dict)) and type(each) is type(promised)]
        joins.aliasing(promised, *(each for each in alike if 0 < _born(each.cell) <= start))


def _born(cell: Cell) -> int:
    return getattr(cell, "born", 0)


def either(run: Run, likely: Value, possible: Value) -> Value:
    return joins.join(likely, possible, Fork((), (conditions.hypothetical(run.serial),)))


def read(run: Run, owner: Instance, name: str, value: Value) -> Value:
    """Read an attribute of whichever object `owner` is."""
    for other in may_be(owner)[1:]:
        if isinstance(other, Instance) and other.cls is owner.cls and name in other.attrs:
            value = either(run, value, other.attrs[name])
    return value


def blur_store(run: Run, owner: Instance, name: str, before: Value | None) -> None:
    """Allow for an attribute's being assigned in any one of the objects that `owner` stands for."""
    stored = owner.attrs[name]
    if has_one_name(run, owner):
        for each in may_be(owner)[1:]:
            if isinstance(each, Instance):
                run.heap.write(each.attrs, name, stored)
        return
    for each in may_be(owner):
        if isinstance(each, Instance) and (old := before if each is owner else each.attrs.get(name)):
            run.heap.write(each.attrs, name, either(run, old, stored))


def _variables(run: Run) -> list[Value]:
    """List the values of all the variables that the calls in progress can see."""
    scopes: dict[Scope, None] = {}
    frame: Frame | None = run.frame
    while frame:
        scope: Scope | None = frame.scope
        while scope:
            scopes[scope], scope = None, scope.parent
        frame = frame.parent
    return [not_none(value) for scope in scopes for value in scope.names.values()]


def reached_apart_from(run: Run, module: Instance) -> set[Value]:
    """Find the values that can be reached other than as the registered submodules of one module."""

    def submodules(value: Value) -> list[Value]:
        return [part for _, part in module_tree.registered(value)] if isinstance(value, Instance) else []

    inside = _closure([module], lambda each: [*peers(each), *submodules(each)])
    plain = [
        value
        for part in inside
        if isinstance(part, Instance)
        for name, value in part.attrs.items()
        if name not in (MEMBERS, module_tree.UNNAMED) and not_none(value) not in submodules(part)
    ]
    top = may_be(module)
    return set(
        _closure([*_variables(run), *plain], lambda each: () if each in top else [*parts_of(each), *peers(each)])
    )


def has_one_name(run: Run, joined: Instance, unnamed: Instance | None = None) -> bool:
    """Tell whether the objects that it stands for can be reached in no other way, so that a change surely applies.

    If it is changed through a value that is `unnamed`, as in `(a if flag else b).cuda()`, that counts as a way.
    """
    roots = [*_variables(run), *filter(None, [unnamed])]
    references = Counter([*roots, *(part for value in _closure(roots, parts_of) for part in parts_of(value))])
    others = may_be(joined)[1:]
    # Where one of them wraps another, that one moves along.
    references.subtract(each for each in joined.attrs.values() if each in others and getattr(each, "is_module", False))
    return joined not in peers(joined) and references[joined] <= 1 and not any(references[each] > 0 for each in others)
