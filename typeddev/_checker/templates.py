"""Check a class by itself: build one instance from unknown arguments, move it, and enter each method with it."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev._checker import construction, contracts, functions, layers, modules, placement, roots, units
from typeddev._checker.classes import Class
from typeddev._checker.devices import CPU, Fixed, Symbol
from typeddev._checker.run import SHALLOW_FUEL
from typeddev._checker.values import (
    NUMBER,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Opaque,
    Parameter,
    Seq,
    Tensor,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run


def check_class(run: Run, cls: Class) -> None:
    for name in cls.fields:
        run.check.spec(cls.fields[name][1].annotation, cls.fields[name][0].scope)  # reports an invalid one
    definitions = units.statements(cls.node.body)
    methods = [
        Function(s, cls.scope, cls) for s in definitions if isinstance(s, (ast.FunctionDef, ast.AsyncFunctionDef))
    ]
    if not methods:
        return
    outside, default = run.frame, run.state["default"]
    instance = _build(run, cls, next((method for method in reversed(methods) if method.name == "__init__"), None))
    run.frame = outside
    run.heap.write(run.state, "default", default)
    initial = _age(run, instance, cls)
    for method in methods:
        if method.name == "__init__":
            continue
        binding = run.check.facts(method).binding
        mark, run.fuel = run.heap.mark(), SHALLOW_FUEL
        for name, value in initial.get(method.name, ()):
            run.heap.write(instance.attrs, name, value)
        with run.check.guarded(run, method.node, method.name):
            roots.enter(run, method, None if binding == "static" else cls if binding == "class" else instance)
        run.heap.undo(mark)


def _build(run: Run, cls: Class, own_init: Function | None) -> Instance:
    instance = Instance(cls, cls.layer, cls.is_module)
    for name in cls.variables:
        instance.attrs["variable", name] = Tensor(run.check.variable(name), 1)
    unit = cls.scope.unit
    if unit.sets_default_device or cls.name in unit.called_under_device:
        run.heap.write(run.state, "default", Device(None))
    if instance.is_module:
        layers.give_home(run, instance, cls.node, run.default_device)
    unknown = Args(cls.node, [], None, (UNKNOWN,), True)
    if own_init:
        with run.check.guarded(run, own_init.node, "__init__"):
            roots.enter(run, own_init, instance)
            construction.check(run, instance, own_init)
    elif inherited := cls.method("__init__"):
        with run.muting():
            functions.call(run, inherited, unknown, instance)
    elif instance.is_module and not cls.has_unknown_base:
        layers.initialise(run, instance, unknown)
    return instance


def _age(run: Run, instance: Instance, cls: Class) -> dict[str, list[tuple[str, Value]]]:
    """Make a fresh instance stand for one at any later time.

    An attribute that one method alone assigns still has its first value when that method is first called: the result
    has those, by method.
    """
    initial: dict[str, list[tuple[str, Value]]] = {}
    if instance.is_module:
        variable = contracts.device_variable(cls)
        home = run.check.variable(variable) if variable else Symbol("the module's device", hot=True, solid=True)
        placed = {tensor.where for tensor in modules.own_tensors(instance)}
        is_split = CPU in placed and any(isinstance(where, Fixed) and where.is_gpu for where in placed)
        placement.move(run, instance, Tensor(None if is_split else home, 1))  # nobody moves a split module whole
    elif cls.has_unknown_base:
        placement.escape(run, instance)
    for name, value in list(instance.attrs.items()):
        held = value if isinstance(value, Parameter) else plain(value)
        if not (isinstance(name, str) and name.isidentifier()) or isinstance(held, Parameter):
            continue
        if isinstance(held, Opaque):
            held.owner = instance
            if held.name.endswith(")"):
                held.name = f"self.{name}"
        if isinstance(held, Instance) and held.is_module:
            if not instance.is_module and _may_be_moved(cls, name):
                placement.escape(run, held)
            continue
        if modules.is_buffer(instance, name) and isinstance(held, Tensor):
            continue
        changers = _changers(cls, name, held)
        if _names_cpu(held):  # a setting, which users may change together with the tensors
            run.heap.write(instance.attrs, name, Device(None) if not changers else Opaque(f"self.{name}"))
        elif changers or isinstance(held, Const) or held is UNKNOWN:
            is_number = isinstance(held, Const) and isinstance(held.value, (int, float)) and not changers
            vague = Opaque(f"self.{name}")
            vague.owner = instance
            run.heap.write(instance.attrs, name, NUMBER if is_number else vague)
            if len(changers) == 1 and isinstance(held, Tensor):
                initial.setdefault(changers.pop(), []).append((name, value))
    return initial


def _may_be_moved(cls: Class, name: str) -> bool:
    """Whether a module that a plain object holds is put to any use but being called and trained."""
    harmless = r"\(|\.(?:train|eval|parameters|zero_grad|state_dict|load_state_dict)\("
    inside = re.compile(rf"self\.{name}\b(?!{harmless})|getattr\(self|vars\(self|__dict__")
    outside = re.compile(rf"\b(?!self\b)\w+\.{name}\b(?!{harmless})")
    texts = (ancestor.outline.text_after_init for ancestor in cls.mro)
    return any(inside.search(text) for text in texts) or bool(outside.search(cls.scope.unit.text))


def _names_cpu(value: Value) -> bool:
    return (isinstance(value, Device) and value.where is CPU) or constant(value) == "cpu"


def _changers(cls: Class, name: str, value: Value) -> set[str]:
    """The methods that may change an attribute after construction; "?" for code outside the class."""
    if value is NUMBER:
        return {"?"} if cls.later_storers(name) else set()
    unit = cls.scope.unit
    changers = {method for method in cls.storers(name) if not cls.only_initialises(method)}
    is_altered = isinstance(value, (Seq, Dict, Instance)) and any(name in c.outline.altered for c in cls.mro)
    if isinstance(value, Seq) and value.kind == "list" and any(isinstance(m, Tensor) for m in value.items.members):
        is_altered = is_altered or name in cls.outline.shared
    if is_altered or name in unit.foreign_stores:
        changers.add("?")
    return changers
