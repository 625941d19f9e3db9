"""Making objects of the classes in the checked code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev._checker import contracts, functions, layers, placement
from typeddev._checker.classes import Class
from typeddev._checker.devices import Symbol
from typeddev._checker.values import (
    BUILT,
    HOME,
    UNBUILT,
    Args,
    Device,
    Instance,
    Parameter,
    Partial,
    Tensor,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run


def construct(run: Run, cls: Class, args: Args) -> Value:
    if cls.find("__new__") or cls.derives_from("Enum") or cls.derives_from("Exception") or cls.derives_from("Error"):
        return placement.unknown_call(run, args, cls.name)
    if cls.derives_from("TypedDict"):
        return contracts.typed_dict(run, cls, args)
    instance = Instance(cls, cls.layer, cls.is_module)
    has_tensors = any(isinstance(plain(value), Tensor) for value in args.all())
    if cls.is_module and not run.deep and not has_tensors:
        # Most parts of a model are never looked into, as each class is checked by itself.
        init = cls.method("__init__")
        if init and run.check.facts(init).has_contract:
            functions.call(run, init, Args(args.node, args.values, args.keywords, args.more), Instance(cls), False)
        instance.attrs[UNBUILT] = Partial(Device(run.default_device), args)
    else:
        initialise(run, instance, args)
    return instance


def initialise(run: Run, instance: Instance, args: Args) -> None:
    cls = instance.cls
    assert cls
    if instance.is_module:
        layers.give_home(run, instance, args.node, run.default_device)
    init = cls.method("__init__")
    if init:
        functions.call(run, init, args, instance)
    elif cls.is_record:
        contracts.fill_record(run, instance, args)
        if post_init := cls.method("__post_init__"):
            functions.call(run, post_init, Args(args.node, []), instance)
    elif instance.is_module and not cls.has_unknown_base:
        layers.initialise(run, instance, args)
    else:
        placement.unknown_call(run, args, cls.name)
    if cls.has_unknown_base and instance.is_module:
        placement.escape(run, instance)


def build_if_needed(run: Run, instance: Instance, force: bool = False) -> bool:
    """Follow a constructor that was put off, unless the module's device is only a symbol. True if it is built."""
    pending = instance.attrs.get(UNBUILT)
    if not isinstance(pending, Partial):
        return pending is None or pending is BUILT
    home = instance.attrs.get(HOME)
    moved = home.tensor if isinstance(home, Parameter) else None
    if run.fuel <= 0 or (moved and not force and (moved.where is None or isinstance(moved.where, Symbol))):
        return False
    assert isinstance(pending.function, Device)
    run.heap.write(instance.attrs, UNBUILT, BUILT)
    stored_since = {name: value for name, value in instance.attrs.items() if name not in (UNBUILT, HOME)}
    run.device_contexts.append(pending.function)
    try:
        with run.muting():
            initialise(run, instance, pending.args)
    finally:
        run.device_contexts.pop()
    if moved:
        placement.move(run, instance, moved)
    for name, value in stored_since.items():
        run.heap.write(instance.attrs, name, value)
    return True
