"""`@td.checked`: enforcing device annotations while the program runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import typing_extensions

from typeddev._runtime.base.errors import mode, warn
from typeddev._runtime.checking.contract import Contract, draw_up
from typeddev._runtime.checking.planner import Context, Planner, is_record
from typeddev._runtime.checking.wrapper import wrap
from typeddev._runtime.device_types.scope import AnnotationScope, annotations_of

_T = TypeVar("_T")
_MARK = "__typeddev_checked__"
_DESCRIPTORS = (staticmethod, classmethod, property, functools.cached_property)


def checked(target: _T, /) -> _T:
    """Check the devices of a function's arguments and results, or those of every method of a class.

    Each type variable stands for one real device during a call. In a method of an `nn.Module`, `Dev` is
    the module's own device, and the declared attributes that a method uses are checked when it ends. A failure raises
    `DeviceError`, unless `TYPEDDEV_CHECKS` is "warn" or "off".
    """
    if torch.compiler.is_dynamo_compiling():
        return target
    if not (isinstance(target, (type, *_DESCRIPTORS)) or _is_function(target)):
        raise TypeError(
            f'@td.checked takes a function, a method or a class, not a "{type(target).__name__}" object. '
            "Put it directly above the def, or above the class and its @dataclass"
        )
    if isinstance(target, type) and mode() != "off":
        _warn_if_under_dataclass(target)
    return instrument(target, quiet=False)


def instrument(target: _T, *, quiet: bool = True, owner: type | None = None) -> _T:
    """The same for the import hook, which meets anything: what cannot be checked is returned as it is."""
    if torch.compiler.is_dynamo_compiling() or mode() == "off":
        return target
    result: Any = target
    inside = functools.partial(instrument, quiet=quiet, owner=owner)
    if _is_function(target):
        result = _function(target, owner, quiet)
    elif isinstance(target, type):
        instrument_members(target, functools.partial(instrument, quiet=quiet, owner=target))
    elif isinstance(target, _DESCRIPTORS):
        result = within_descriptor(target, inside)
    return result  # type: ignore[no-any-return]


def instrument_members(cls: type, apply: Callable[[Any], Any]) -> None:
    if vars(cls).get("__no_type_check__"):
        return
    for name, member in list(vars(cls).items()):
        foreign = isinstance(member, type) and member.__qualname__ != f"{cls.__qualname__}.{name}"
        if not foreign and (replacement := apply(member)) is not member:
            setattr(cls, name, replacement)


def within_descriptor(descriptor: Any, apply: Callable[[Any], Any]) -> Any:
    if isinstance(descriptor, staticmethod | classmethod):
        function = apply(descriptor.__func__)
        return descriptor if function is descriptor.__func__ else type(descriptor)(function)
    if isinstance(descriptor, functools.cached_property):
        descriptor.func = apply(descriptor.func)
    elif isinstance(descriptor, property):
        if (getter := apply(descriptor.fget)) is not descriptor.fget:
            descriptor = descriptor.getter(getter)
        if (setter := apply(descriptor.fset)) is not descriptor.fset:
            descriptor = descriptor.setter(setter)
    return descriptor


def _is_function(target: Any) -> bool:
    return inspect.isfunction(target) and inspect.isfunction(inspect.unwrap(target))


def _function(function: Any, owner: type | None, quiet: bool) -> Any:
    if hasattr(function, _MARK) or hasattr(function, "__no_type_check__"):
        return function
    original = inspect.unwrap(function)
    scope = AnnotationScope(original.__globals__, original.__qualname__)
    scope.see(original)
    if owner is not None:
        scope.see(owner)
    trial = Planner()
    if not draw_up(function, scope, owner, quiet, trial).parts() and not trial.incomplete and not trial.problems:
        return function
    wrapper = wrap(function, functools.partial(_at_first_call, function, scope, owner, quiet))
    setattr(wrapper, _MARK, True)
    return wrapper


def _at_first_call(
    function: Any, scope: AnnotationScope, owner: type | None, quiet: bool, first: type
) -> tuple[Contract, list[str]]:
    if owner is None:
        name = function.__qualname__.rpartition(".")[0]
        bases = (cls for cls in first.__mro__ if (cls.__module__, cls.__qualname__) == (function.__module__, name))
        found = next(bases, None) or scope.find(name)
        owner = found if isinstance(found, type) else None
    if owner is not None:
        scope.see(owner)
    planner = Planner()
    contract = draw_up(function, scope, owner, quiet, planner)
    return contract, [
        f'{contract.name}(): cannot resolve the annotation "{annotation}": {cause}. The rest is still checked'
        for cause, annotation in planner.problems.items()
    ]


def _warn_if_under_dataclass(cls: type) -> None:
    """Applied before `@dataclass`, we would find no `__init__`, and the fields would go unchecked in silence."""
    if cls.__init__ is not object.__init__ or is_record(cls) or typing_extensions.is_protocol(cls):  # type: ignore[misc]
        return
    planner = Planner()
    fields = planner.fields(cls, Context(AnnotationScope({}).of(cls), quiet=True))
    in_bodies = {name for base in cls.__mro__ for name in annotations_of(base)}
    if any(planner.plan(*field) for name, field in fields.items() if name in in_bodies):
        warn(f'"{cls.__name__}" has no __init__ in which to check its fields. Put @td.checked above @dataclass')
