"""The join of two placements: the union of their devices, with what each branch says of its side."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from typeddev._checker.domain import lattice
from typeddev._checker.domain.conditions import Condition, Test
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice
from typeddev._checker.domain.lattice import Alternative
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import Tensor
from typeddev._checker.source import syntax


class Fork(NamedTuple):
    """What tells two flows apart: the conditions that each has met since they parted."""

    left: tuple[Condition, ...] = ()
    right: tuple[Condition, ...] = ()
    is_loop: bool = False  # the left flow took one turn fewer

    def swapped(self) -> Fork:
        return Fork(self.right, self.left, self.is_loop)

    @property
    def tests(self) -> list[Test]:
        return [condition.test for condition in (*self.left, *self.right)]

    def came_after(self, origin: Origin | None) -> bool:
        """Tell whether something was placed after the flows parted."""
        return origin is not None and any(origin.serial > test.serial for test in self.tests)


UNRELATED = Fork()  # nothing is known of what chose between the two


def join(a: Tensor, b: Tensor, fork: Fork) -> tuple[AbstractDevice, Origin | None]:
    if a.device is b.device:
        return a.device, a.origin
    left, right = _under(a, fork.left), _under(b, fork.right)
    marked = [
        *(_marked(each, right, fork.left, fork, fork.is_loop) for each in left),
        *(_marked(each, left, fork.right, fork, False) for each in right),
    ]
    device = lattice.widened(lattice.union(marked))
    return device, next((each.origin for each in marked if each.device is device), None)


def _under(tensor: Tensor, met: tuple[Condition, ...]) -> tuple[Alternative, ...]:
    return lattice.narrowed(tensor.device, tensor.origin, [fact for condition in met for fact in condition.facts])


def _marked(
    own: Alternative, others: Sequence[Alternative], met: tuple[Condition, ...], fork: Fork, is_skipped: bool
) -> Alternative:
    is_tentative = own.is_tentative or is_skipped or not (fork.left or fork.right or fork.is_loop)
    if own.device is CPU and not is_tentative and not fork.is_loop:
        is_tentative = any(
            _is_chosen_instead(own, other, fork, (*own.conditions, *met)) for other in others if other.device is not CPU
        )
    elif isinstance(own.device, InferredDevice):
        is_tentative = is_tentative or any(_is_taken_to_host(other, fork) for other in others)
    return Alternative(own.device, own.origin, own.conditions.union(met), is_tentative, own.witness)


def _is_taken_to_host(other: Alternative, fork: Fork) -> bool:
    """Tell whether a branch takes a tensor to the CPU, as in `if on_gpu: x = x.cpu()`, where the other flow is
    presumably there already.
    """
    return other.origin is not None and fork.came_after(other.origin) and syntax.last_name(other.origin.node) == "cpu"


def _is_chosen_instead(on_cpu: Alternative, other: Alternative, fork: Fork, met: Sequence[Condition]) -> bool:
    """Tell whether the branch is there to choose a device, so that its test presumably knows which one is right."""
    origin = on_cpu.origin
    if origin is None or any(test.is_about_devices or "dtype" in test.subjects for test in fork.tests):
        return True
    if not fork.came_after(origin):  # the other branch moved it, or put a newer one in its place
        is_stale_cache = origin.plain_attribute and not origin.is_default and any(map(_compares_sizes, fork.tests))
        return (fork.came_after(other.origin) and not is_stale_cache) or _falls_through(met)
    if not fork.came_after(other.origin):
        return not origin.is_default and syntax.last_name(origin.node) not in ("cpu", "to")  # a factory names the CPU
    assert other.origin
    if not origin.is_default or not isinstance(other.device, InferredDevice):
        return True
    named = set(map(syntax.last_name, _arguments(other.origin))) - set(map(syntax.last_name, _arguments(origin)))
    return any(not named.isdisjoint(test.subjects) for test in fork.tests)  # as in `if device is not None:`


def _arguments(origin: Origin) -> list[ast.expr]:
    call = origin.node
    return [*call.args, *(keyword.value for keyword in call.keywords)] if isinstance(call, ast.Call) else []


def _compares_sizes(test: Test) -> bool:
    return isinstance(test.node, ast.Compare) and isinstance(test.node.ops[0], (ast.Gt, ast.Lt, ast.NotEq))


def _falls_through(met: Sequence[Condition]) -> bool:
    """Tell whether a flow failed each of several tests of one setting, which presumably cover all its values."""
    failed = [condition.test for condition in met if not condition.outcome]
    return any(a.may_decide(b) for a, b in itertools.combinations(failed, 2))
