"""Iteration over anything."""

from __future__ import annotations

from typeddev._checker.domain.values import ESCAPED, MEMBERS, UNKNOWN, Args, Instance, Items, Seq, Value, unwrap
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, calls
from typeddev._checker.objects import containers, effects
from typeddev._checker.source.syntax import Located


def iterate(run: Run, value: Value, node: Located) -> Items:
    value = unwrap(value)
    if isinstance(value, Instance):
        if model := run.models.of_iteration.get(value.kind):
            return model(run, value, node)
        if value.cls and value.cls.find("__iter__"):
            iterator = unwrap(calls.call(run, attributes.load(run, value, "__iter__", node), Args(node, [])))
            return containers.members(iterator)
        value = inside(run, value, node)
    return containers.members(value)


def inside(run: Run, instance: Instance, node: Located) -> Value:
    """The plain container that an object behaves as."""
    if instance.cls and instance.cls.derives_from("NamedTuple"):
        return Seq(tuple(attributes.load(run, instance, name, node) for name in instance.cls.fields), True, "tuple")
    held: Value = UNKNOWN if ESCAPED in instance.attrs else instance.attrs.get(MEMBERS, UNKNOWN)
    if held is UNKNOWN:
        effects.escape(run, instance)
    return held
