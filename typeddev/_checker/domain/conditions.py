"""The tests that a flow has passed, each with its outcome."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from typing import NamedTuple

from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.source import syntax

_PLAIN_TYPES = frozenset({"int", "float", "list", "tuple", "set", "ndarray"})


class Fact(NamedTuple):
    """What a test tells of a device: that it is of a kind, or that it is another device; or else that it is not."""

    device: AbstractDevice
    target: frozenset[str] | AbstractDevice
    holds: bool = True

    def negated(self) -> Fact:
        return self._replace(holds=not self.holds)


class Test:
    """One evaluation of an expression that decides a branch."""

    __slots__ = ("_subjects", "gpu_outcome", "is_about_devices", "node", "serial")

    def __init__(self, node: ast.expr, serial: int, is_about_devices: bool = False) -> None:
        self.node = node
        self.serial = serial  # origins with a greater number arose after it
        self.is_about_devices = is_about_devices
        self.gpu_outcome: bool | None = None  # the one outcome under which the code names a GPU
        self._subjects: frozenset[str] | None = None

    @property
    def subjects(self) -> frozenset[str]:
        """The variables and attributes that it reads."""
        if self._subjects is None:
            parts = syntax.nodes([self.node])
            spared = {id(part.func) for part in parts if isinstance(part, ast.Call)}
            spared |= {id(part.value) for part in parts if isinstance(part, ast.Attribute) and id(part) not in spared}
            self._subjects = frozenset(syntax.last_name(part) for part in parts if _is_read(part, spared))
        return self._subjects

    def may_decide(self, other: Test) -> bool:
        """Tell whether the outcome of either may follow from that of the other."""
        return self is other or not self.subjects.isdisjoint(other.subjects)


def _is_read(node: ast.AST, spared: set[int]) -> bool:
    return isinstance(node, (ast.Name, ast.Attribute)) and id(node) not in spared


class Condition:
    """One outcome of a test. Through `outer` it is a whole path: all that holds where it does."""

    __slots__ = ("depth", "facts", "informative", "outcome", "outer", "test")

    def __init__(self, test: Test, outcome: bool, facts: tuple[Fact, ...], outer: Condition | None) -> None:
        self.test = test
        self.outcome = outcome
        self.facts = facts
        self.outer = outer
        self.depth: int = outer.depth + 1 if outer else 0
        # The nearest condition, from this one outwards, that tests a device.
        self.informative: Condition | None = self if test.is_about_devices else outer and outer.informative

    @property
    def excludes_tensors(self) -> bool:
        """Tell whether it is a test of a type that has found something else."""
        node = self.test.node
        is_identity = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is)
        is_type_test = is_identity or (isinstance(node, ast.Call) and syntax.last_name(node) == "isinstance")
        return is_type_test and self.outcome and not self.test.subjects.isdisjoint(_PLAIN_TYPES)


def hypothetical(serial: int, outer: Condition | None = None) -> Condition:
    """Make the condition of a flow that a proof must allow for, but that nothing shows to happen.

    A clash in it is no more than a gap.
    """
    return Condition(Test(ast.Constant(None), serial, is_about_devices=True), True, (), outer)


# Only the latest of a path's conditions are heeded, so that a long function costs no more than its length.
MAX_HEEDED = 32


def since(path: Condition | None, base: Condition | None = None) -> tuple[Condition, ...]:
    """Return the conditions of a path, innermost first, back to one that it started from."""
    found: list[Condition] = []
    while path and path is not base and len(found) < MAX_HEEDED:
        found.append(path)
        path = path.outer
    return tuple(found)


def about_devices(path: Condition | None) -> tuple[Condition, ...]:
    found: list[Condition] = []
    while (path := path and path.informative) and len(found) < MAX_HEEDED:
        found.append(path)
        path = path.outer
    return tuple(found)


def contradict(first: Iterable[Condition], second: Collection[Condition]) -> bool:
    return any(a.test is b.test and a.outcome != b.outcome for a in first for b in second)


def may_contradict(first: Iterable[Condition], second: Collection[Condition]) -> bool:
    """Tell whether two sets of conditions may exclude each other.

    Conditions that lie on one path were met together, so only those from different paths count.
    """
    return any(a.test.may_decide(b.test) and not _are_on_one_path(a, b) for a in first for b in second)


def _are_on_one_path(a: Condition, b: Condition) -> bool:
    inner: Condition | None = a if a.depth > b.depth else b
    outer = b if inner is a else a
    while inner and inner.depth > outer.depth:
        inner = inner.outer
    return inner is outer
