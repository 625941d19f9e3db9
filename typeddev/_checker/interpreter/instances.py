"""Making objects of the classes in the checked code."""

from __future__ import annotations

import builtins

from typeddev._checker.contracts import promises, records, spanning
from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import (
    BUILT,
    DEFERRED_INIT,
    MODULE_DEVICE,
    OTHER,
    Args,
    DeviceValue,
    Instance,
    Parameter,
    Partial,
    Tensor,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import functions, later_calls
from typeddev._checker.objects import effects, unseen
from typeddev._checker.pytorch import nn_layers


def construct(run: Run, cls: Class, args: Args) -> Value:
    if _is_enum_or_error(cls):
        return OTHER
    if cls.find("__new__"):
        return unseen.call(run, args, cls.name)
    if cls.derives_from("TypedDict"):
        return records.typed_dict(run, cls, args)
    instance = Instance(cls, cls.layer, cls.is_module)
    if cls.derives_from("Optimizer"):
        run.release_reserve()
    has_tensors = any(isinstance(unwrap(value), Tensor) for value in args.all())
    if cls.is_module and not (run.is_program or has_tensors or run.symbols.has_contracts(cls)):
        # Most parts of a model are never looked into, as each class is checked by itself.
        instance.attrs[DEFERRED_INIT] = Partial(DeviceValue(run.default_device), args)
    else:
        initialise(run, instance, args)
        if not cls.is_module and any(("variable", name) not in instance.attrs for name in cls.variables):
            run.heap.write(instance.attrs, promises.UNBOUND, OTHER)
    return instance


def _is_enum_or_error(cls: Class) -> bool:
    kinds = (getattr(builtins, base, None) for base in cls.library_bases)
    is_error = any(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds)
    return is_error or any(base.startswith("enum.") for base in cls.library_bases)


def initialise(run: Run, instance: Instance, args: Args) -> None:
    cls = instance.cls
    assert cls
    if instance.is_module:
        nn_layers.give_home(run, instance, args.node, run.default_device)
    init = cls.method("__init__")
    if init:
        functions.call(run, init, args, instance)
    elif cls.is_record:
        records.fill(run, instance, args)
        if post_init := cls.method("__post_init__"):
            functions.call(run, post_init, Args(args.node, []), instance)
    elif instance.is_module and not cls.has_unknown_base:
        nn_layers.initialise(run, instance, args)
    else:
        unseen.call(run, args, cls.name)
    if cls.has_unknown_base and instance.is_module:
        effects.escape(run, instance)


def finish_init(run: Run, instance: Instance, force: bool = False) -> bool:
    """Follow a constructor that was put off, unless the module's device is only inferred. True if it is built."""
    pending = instance.attrs.get(DEFERRED_INIT)
    if not isinstance(pending, Partial):
        return pending is None or pending is BUILT
    home = instance.attrs.get(MODULE_DEVICE)
    moved = home.tensor if isinstance(home, Parameter) else None
    if run.fuel <= 0 or (moved and not force and not lattice.is_placed(moved.device)):
        return False
    assert isinstance(pending.function, DeviceValue)
    run.heap.write(instance.attrs, DEFERRED_INIT, BUILT)
    stored_since = {name: value for name, value in instance.attrs.items() if name not in (DEFERRED_INIT, MODULE_DEVICE)}
    run.device_contexts.append(pending.function)
    try:
        with run.muting():
            initialise(run, instance, pending.args)
    finally:
        run.device_contexts.pop()
    if moved:
        effects.move(run, instance, moved)
        later_calls.generalise_parts(run, instance)
    for name, value in stored_since.items():
        run.heap.write(instance.attrs, name, value)
    if moved:
        spanning.settle(run, instance)
    return True
