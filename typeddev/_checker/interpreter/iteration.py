"""Iteration over anything."""

from __future__ import annotations

from functools import partial

from typeddev._checker.domain import joins
from typeddev._checker.domain.values import (
    ESCAPED,
    MEMBERS,
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Array,
    Either,
    Instance,
    Items,
    Seq,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, calls, unions
from typeddev._checker.objects import containers, effects
from typeddev._checker.source.syntax import Located


def iterate(run: Run, value: Value, node: Located) -> Items:
    value = unions.as_container(value)
    if isinstance(value, Either):
        found = [each for case in value.members if case is not NONE for each in iterate(run, case, node).members]
        return Items((joins.join_all(found),), False)
    value = unwrap(value)
    if isinstance(value, Array):
        return Items((NUMBER if value.is_flat and run.is_thorough else containers.array_or_number(run),), False)
    if isinstance(value, Instance):
        if model := run.models.of_iteration.get(value.kind):
            return model(run, value, node)
        if value.cls and value.cls.find("__iter__"):
            iterator = unwrap(calls.call(run, attributes.load(run, value, "__iter__", node), Args(node, [])))
            if run.is_thorough and isinstance(iterator, Instance) and iterator.cls and iterator.cls.find("__next__"):
                step = partial(calls.call, run, attributes.load(run, iterator, "__next__", node), Args(node, []))
                return Items((joins.join(run.perhaps(step), run.perhaps(step)),), False)
            return containers.members(iterator)
        value = inside(run, value, node)
    return containers.members(value)


def inside(run: Run, instance: Instance, node: Located) -> Value:
    """Return the plain container that an object behaves as."""
    if instance.cls and instance.cls.derives_from("NamedTuple"):
        return Seq(tuple(attributes.load(run, instance, name, node) for name in instance.cls.fields), True, "tuple")
    held: Value = UNKNOWN if ESCAPED in instance.attrs else instance.attrs.get(MEMBERS, UNKNOWN)
    if held is UNKNOWN:
        effects.escape(run, instance)
    return held
