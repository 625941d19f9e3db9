"""The annotations that a function's body suggests, as plain data."""

from __future__ import annotations

from typing import NamedTuple

from typeddev._checker.report import Span

RETURN = "return"


class Type(NamedTuple):
    """A name from typeddev, typing or the builtins, and what stands in its square brackets."""

    name: str
    arguments: tuple[Type, ...] = ()


DEV, CPU = Type("Dev"), Type("Cpu")


class Replacement(NamedTuple):
    """Of a part of a plain annotation. A type without a name keeps that part, and gives it arguments."""

    span: Span
    type: Type


class Slot(NamedTuple):
    """A parameter or the result. It gets a whole `type` if it has no annotation, and `replacements` if it has one."""

    name: str
    type: Type | None = None
    replacements: tuple[Replacement, ...] = ()
    position: int = 0  # of a parameter in a call, from 1


class Owner(NamedTuple):
    """A module class that can take `Dev` as its type parameter."""

    span: Span
    bases: tuple[Span | None, ...]  # for each base, the class statement that it names, if it is bare
    generic_bases: frozenset[Span]  # those of them that take `Dev` already


class Proposal(NamedTuple):
    span: Span  # of the function
    name: str  # with its class, if it is a method
    slots: tuple[Slot, ...]
    left: dict[str, str]  # for parameters and results that stay plain, a clause that says why
    owner: Owner | None
    takes_tensor: bool
    has_contract: bool


class Proposals(NamedTuple):
    functions: list[Proposal]
    not_generic: frozenset[Span]  # classes in any file that a subclass in this one needs to stay as they are
