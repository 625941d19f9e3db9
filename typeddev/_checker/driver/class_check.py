"""Check a class by itself: build one instance from unknown arguments, move it, and enter each method with it."""

from __future__ import annotations

from collections.abc import Callable

from typeddev._checker.contracts import promises, records, signatures
from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, AbstractDevice, Evidence, InferredDevice, unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.snapshots import Snapshot
from typeddev._checker.domain.values import (
    UNKNOWN,
    Args,
    Function,
    Instance,
    Tensor,
    Value,
    module_device,
)
from typeddev._checker.driver import construction, inherited, unregistered
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import functions, later_calls
from typeddev._checker.objects import effects, module_tree
from typeddev._checker.pytorch import nn_layers, optimizer_state
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS

# Lightning's trainer calls these before it moves the module.
_BEFORE_THE_MOVE = ("prepare_data", "setup", "configure_model")


def check_class(
    run: Run,
    cls: Class,
    enter: Callable[[Function, Value | None], None],
    enter_inherited: Callable[[Function, Instance], None],
) -> None:
    """Check a class's own methods and the inherited ones that it affects, each as an entry point."""
    for name in cls.fields:
        run.symbols.field(cls, name)  # which reports an invalid annotation
    records.check_class_body(run, cls)
    methods = [Function(s, cls.scope, cls) for s in syntax.statements(cls.node.body) if isinstance(s, FUNCTIONS)]
    affected = inherited.affected(run, cls)
    if not methods and not affected:
        return
    outside, default = run.frame, run.state["default"]
    instance = _build(run, cls, next((each for each in reversed(methods) if each.name == "__init__"), None), enter)
    initialisers = ("__init__", *_BEFORE_THE_MOVE) if cls.derives_from("LightningModule") else ()
    for method in (each for name in initialisers[1:] for each in methods if each.name == name):
        run.frame = outside
        with run.muting():
            functions.call(run, method, Args(method.node, [], None, (UNKNOWN,)), instance)
    run.frame = outside
    run.heap.write(run.state, "default", default)
    if cls.is_annotated:
        later_calls.forget_constructor_variables(run, instance)
    _move(run, instance, cls)
    initial = later_calls.generalise(run, instance, initialisers)
    later_calls.generalise_parts(run, instance, skip=instance)
    if cls.derives_from("Optimizer"):
        run.heap.write(instance.attrs, "param_groups", optimizer_state.parameter_groups())
    signatures.note_if_whole(run, instance)
    fresh = Snapshot()
    fresh.add(instance)
    for method in (*methods, *affected):
        if method.name == "__init__":
            continue
        info, first_call = run.symbols.info(method), initial.get(method.name, [])
        # A proof covers the later calls too, which find whatever the method stored.
        for state in (first_call, []) if first_call and info.has_contract else (first_call,):
            mark = run.heap.mark()
            for name, value in state:
                run.heap.write(instance.attrs, name, value)
            if cls.is_annotated and state is first_call and method.owner is cls:
                signatures.check_override(run, method, instance)
            if instance.is_module and (cls.is_part_of_construction(method.name) or info.outline.only_sets_weights):
                for device in lattice.inferred(module_device(instance) or CPU):
                    device.evidence = Evidence.OUTSIDE
            if method.owner is cls:
                enter(method, None if info.binding == "static" else cls if info.binding == "class" else instance)
            else:
                enter_inherited(method, instance)
            run.heap.undo(mark)
            fresh.restore()
            run.frame = outside


def _build(
    run: Run, cls: Class, own_init: Function | None, enter: Callable[[Function, Value | None], None]
) -> Instance:
    instance, file = promises.generic_instance(run, cls), cls.scope.file
    if file.sets_default_device or cls.name in file.called_under_device:
        run.forget_default_device()
    if instance.is_module:
        declared = signatures.built_on(run, cls) if own_init else None
        nn_layers.give_home(run, instance, cls.node, declared or run.default_device)
    anything = Args(cls.node, [], None, (UNKNOWN,), True)
    if own_init:
        enter(own_init, instance)
        construction.check(run, instance, own_init)
        unregistered.mark(run, instance, own_init)
    elif init := cls.method("__init__"):
        with run.muting():
            functions.call(run, init, anything, instance)
        for name in cls.variables:
            instance.attrs["variable", name] = Tensor(run.symbols.class_variable(cls, name), NONSCALAR)
    elif instance.is_module and not cls.has_unknown_base:
        nn_layers.initialise(run, instance, anything)
    return instance


def _move(run: Run, instance: Instance, cls: Class) -> None:
    if not instance.is_module:
        if cls.has_unknown_base:
            effects.escape(run, instance)
        return
    home: AbstractDevice | None = run.symbols.device_variable(cls)
    placed = {tensor.device for tensor in module_tree.own_tensors(instance)}
    if CPU in placed and any(devices.kind(device) not in (None, "cpu", "meta") for device in placed) and not home:
        home = unknown("belongs to a module that is split over devices")  # nobody moves that whole
    effects.move(
        run, instance, Tensor(home or InferredDevice("the module's device", Evidence.SHOWN, holds_tensor=True))
    )
