"""What is known of a container's members, kept in its type.

It lies in the type's extra attributes, which mypy caches and the daemon compares, and which subtyping passes over. So
the container is still a plain `ModuleList` to every assignment and call.
"""

from __future__ import annotations

from mypy.erasetype import erase_typevars
from mypy.plugin import CheckerPluginInterface
from mypy.types import AnyType, ExtraAttrs, Instance, TupleType, Type, TypeOfAny, get_proper_type

from typeddev._mypy.modules.names import CONTAINERS

# No attribute has such a name, so none of these is taken for one that `hasattr` found.
_MARK = "<members>"
EVERY = "<every>"  # the type that all members share
UNNAMED = "<unnamed>"  # present if a member's key is not known, so that it may have replaced any other
TAKES = "<takes>"  # what the first member of a `Sequential` takes
GIVES = "<gives>"  # what its last member returns
UNKNOWN = AnyType(TypeOfAny.special_form)


class Members:
    """A view of the facts in a container's type. Each fact is a type, and two that disagree leave it unknown."""

    def __init__(self, container: Instance, facts: dict[str, Type]) -> None:
        self.container = container
        self._facts = facts

    @staticmethod
    def of(container: Type | None) -> Members | None:
        proper = get_proper_type(container)
        if isinstance(proper, Instance) and proper.extra_attrs is not None and _MARK in proper.extra_attrs.attrs:
            return Members(proper, proper.extra_attrs.attrs)
        return None

    @staticmethod
    def empty(container: Instance) -> Members:
        fresh = plain(container)
        fresh.extra_attrs = ExtraAttrs({_MARK: UNKNOWN}, set(), None)
        return Members(fresh, fresh.extra_attrs.attrs)

    def get(self, fact: str) -> Type | None:
        known = self._facts.get(fact)
        return None if isinstance(get_proper_type(known), AnyType) else known

    def learn(self, fact: str, value: Type | None) -> None:
        new = UNKNOWN if value is None else erase_typevars(value)
        self._facts[fact] = _common(self._facts.get(fact, new), new)

    def at(self, key: str | int | None) -> Type | None:
        """Return the type of the member with this key or position. None stands for any of them."""
        fact = slot(key)
        if key is None or fact not in self._facts:
            return self.get(EVERY)
        return self.get(EVERY) if UNNAMED in self._facts else self.get(fact)

    def has(self, key: str) -> bool:
        return slot(key) in self._facts

    def unpacked(self, count: int, api: CheckerPluginInterface) -> TupleType | None:
        """Return the members as a tuple, if there are `count` of them and each is known."""
        items = [member for position in range(count) if (member := self.get(slot(position))) is not None]
        if len(items) != count or slot(count) in self._facts:
            return None
        return TupleType(items, api.named_generic_type("builtins.tuple", [UNKNOWN]))

    def merged(self, other: Members) -> Members:
        """Return what holds of both containers."""
        both = Members.empty(self.container)
        for fact in sorted({*self._facts, *other._facts}):
            both._facts[fact] = _common(self._facts.get(fact, UNKNOWN), other._facts.get(fact, UNKNOWN))
        return both


def slot(key: str | int | None) -> str:
    return UNNAMED if key is None else f"[{key!r}]"


def plain(container: Instance) -> Instance:
    return Instance(container.type, container.args)


def _common(first: Type, second: Type) -> Type:
    if first == second:
        return first
    one, other = get_proper_type(first), get_proper_type(second)
    if not (isinstance(one, Instance) and isinstance(other, Instance)):
        return UNKNOWN
    if one.type is other.type and one.type.fullname in CONTAINERS:
        left, right = Members.of(one), Members.of(other)
        return left.merged(right).container if left is not None and right is not None else plain(one)
    return UNKNOWN
