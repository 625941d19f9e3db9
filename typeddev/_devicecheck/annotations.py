"""Enforce a target's device annotations while it is checked, whether or not it is decorated with `td.checked`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch import nn

from typeddev._devicecheck import copies
from typeddev._devicecheck.subject import Name, Subject, module_of
from typeddev._runtime.base.contents import is_a
from typeddev._runtime.base.errors import SWITCH
from typeddev._runtime.checking import checks
from typeddev._runtime.checking.contract import Contract, draw_up
from typeddev._runtime.checking.decorator import instrument
from typeddev._runtime.checking.planner import Planner
from typeddev._runtime.device_types.scope import AnnotationScope
from typeddev._runtime.device_types.specs import is_among
from typeddev._simulator.core.patching import Patches

__tracebackhide__ = True


class Annotations:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._contract = _contract_of(subject.function)

    @functools.cached_property
    def _members(self) -> list[tuple[type, str, Any]]:
        held = copies.parts([self._subject.target, self._subject.arguments])
        classes = {base for part in held if is_a(part, nn.Module) for base in type(part).__mro__}
        return [member for cls in classes for member in _checked_members(cls)]

    @property
    def places_result(self) -> bool:
        """Whether the signature says where the result is."""
        return self._contract is not None and self._contract.result is not None

    def host_arguments(self) -> Iterator[Name]:
        """Yield the arguments that the signature puts on the CPU."""
        pinned = {
            argument.where[1]
            for argument in (self._contract.arguments if self._contract else ())
            if all(_is_cpu(leaf) for leaf in checks.leaves(argument.check))
        }
        return (name for name in self._subject.arguments if self._subject.parameter_of(name) in pinned)

    @contextlib.contextmanager
    def enforced(self, target: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
        """Check the modules' methods within the block, and give the target as it is to be called."""
        with _switched_on(), Patches() as patches:
            for cls, name, member in self._members:
                patches.set(cls, name, member)
            module = module_of(target)
            if module is not None and module is not target:
                yield getattr(module, target.__name__, target)
            else:
                yield instrument(target)


def _is_cpu(leaf: checks.Placed) -> bool:
    return not leaf.spec.variables and bool(leaf.spec.places) and is_among(torch.device("cpu"), leaf.spec.places)


def _contract_of(function: Callable[..., Any]) -> Contract | None:
    function = getattr(function, "__func__", function)
    original = inspect.unwrap(function)
    if not isinstance(original, FunctionType):
        return None
    scope = AnnotationScope(original.__globals__, original.__qualname__)
    scope.see(original)
    return draw_up(function, scope, None, True, Planner())


def _checked_members(cls: type) -> Iterator[tuple[type, str, Any]]:
    if cls.__module__.partition(".")[0] in ("torch", "builtins", "typing") or vars(cls).get("__no_type_check__"):
        return
    for name, member in list(vars(cls).items()):
        # A nested class and a cached property would be changed in place.
        is_lasting = isinstance(member, type | functools.cached_property)
        if not is_lasting and (checked := instrument(member, owner=cls)) is not member:
            yield cls, name, checked


@contextlib.contextmanager
def _switched_on() -> Iterator[None]:
    before = os.environ.pop(SWITCH, None)
    try:
        yield
    finally:
        if before is not None:
            os.environ[SWITCH] = before
