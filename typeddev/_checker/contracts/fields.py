"""Hold what is stored in attributes to their declarations. All that a module registers is declared to be beside it."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from typeddev._checker.contracts import promises, spanning, stores
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import ConcreteDevice, DeviceVariable
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    TRUE,
    Instance,
    Parameter,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    module_device,
    not_none,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Frame, Run
from typeddev._checker.objects import module_tree, unseen
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located

_ALWAYS_SET = "always set"
_MOVES = ("to", "cuda", "to_empty")


class Stored(Value):
    """Where a constructor assigned an attribute, or called the code that did."""

    __slots__ = ("file", "node")

    def __init__(self, file: ParsedFile, node: Located) -> None:
        self.file = file
        self.node = node


def check(run: Run, instance: Instance, name: str, value: Value, node: Located, is_registered: bool = False) -> Value:
    """Hold a stored value to its attribute's declaration, and return what the attribute holds afterwards."""
    cls, held = instance.cls, not_none(value)
    if cls and cls.is_annotated and type(held) is Untyped:
        held.is_module |= _is_slot_for_modules(run, instance, name)
    stores.check_held(run, instance, value, node)
    if spanning.check_store(run, instance, name, value, node):
        return value
    is_registered = instance.is_module and (is_registered or module_tree.is_buffer(instance, name) or _registers(held))
    if cls is None or not cls.is_annotated:
        if is_registered:
            check_members(run, instance, [value], node, f'The value of "{name}"')
        return value
    is_declared = name in cls.fields and run.symbols.field(cls, name).is_contract
    if instance.is_module and is_being_built(run, instance):
        site = run.frame.calls[0] if run.frame.calls else None
        stored = Stored(site.file, site.node) if site else Stored(run.frame.scope.file, node)
        run.heap.write(instance.attrs, ("stored", name), stored)
        if is_registered and _is_sure_to_run(run):
            run.heap.write(instance.attrs, (_ALWAYS_SET, name), TRUE)
        if is_registered:
            return value  # the module may yet be moved: the end of the constructor tells
        if not isinstance(module_device(instance), DeviceVariable):
            if is_declared:
                _check_left_behind(run, instance, name, value, node)
            return value
    if _answers_for_itself(run):
        return value
    if is_declared:
        value = _check_declared(run, instance, name, value, node)
    elif is_registered:
        check_members(run, instance, [value], node, f'The value of "{name}"')
    elif not _defines(run, cls, name) and (promised := inferred(run, instance, name)):
        message = f'"{name}" is on {{0}}, as the constructor declares, and is given a value on {{1}}'
        require.presume_together(run, node, message, unseen.reached([promised, value]), is_declared=True)
    elif isinstance(held, Tensor) and _starts_as_number(instance, name):
        message = f'"{name}" starts as a number, and is given a tensor'
        require.presume(run, node, message, "Annotate the attribute", is_declared=True)
    return value


def _is_sure_to_run(run: Run) -> bool:
    """Tell whether every run of the entry point that does not raise gets here."""
    frame: Frame | None = run.frame
    while frame and not (frame.loop or frame.exits):
        frame = frame.parent
    return frame is None and not (run.open_branches or run.caught)


def has_attribute(run: Run, module: Instance, name: str) -> bool | None:
    """Tell whether an annotated module has an attribute yet, where its constructor shows that."""
    cls = module.cls
    if cls is None or not (run.is_thorough and cls.is_annotated and cls.is_plain_module):
        return None
    if (_ALWAYS_SET, name) in module.attrs:
        return True
    is_unset = not (name in module.attrs or cls.find(name) or cls.find("__getattr__") or cls.storers("*"))
    return False if is_unset and cls.storers(name) and is_being_built(run, module) else None


def _defines(run: Run, cls: Class, name: str) -> bool:
    """Tell whether the flow is in the constructor that gives an attribute its type."""
    found, function = cls.parameter_stored_in(name), run.frame.function
    return bool(found and function and function.node is found[0].outline.members.get("__init__"))


def _starts_as_number(instance: Instance, name: str) -> bool:
    if ("number", name) in instance.attrs:
        return True
    found = instance.cls.find(name) if instance.cls and not instance.cls.storers(name) else None
    default = getattr(found[1], "value", None) if found else None
    return isinstance(default, ast.Constant) and isinstance(default.value, (int, float))


def _is_slot_for_modules(run: Run, instance: Instance, name: str) -> bool:
    """Tell whether an attribute is declared to be a module, or holds a submodule, which only a module may replace."""
    assert instance.cls
    declared = run.symbols.field(instance.cls, name) if name in instance.cls.fields else ANY
    if (declared.parts[0] if declared.form is Form.OPTIONAL else declared).form is Form.MODULE:
        return True
    return instance.is_module and getattr(instance.attrs.get(name), "is_module", False)


def inferred(run: Run, instance: Instance, name: str) -> Value | None:
    """Give what an attribute holds by the annotation of the constructor's parameter that fills it.

    A module's attribute has no such type, as a move would leave it behind.
    """
    cls = instance.cls
    found = cls.parameter_stored_in(name) if cls and cls.is_annotated and not instance.is_module else None
    if cls is None or found is None:
        return None
    owner, written = found
    annotation = run.symbols.annotation(written, owner.scope)
    is_settled = not (owner.later_storers(name) or owner.is_assigned_outside(name))
    is_kept = bool(annotation.variables) and annotation.is_contract
    if annotation is ANY or not (is_kept or is_settled) or not set(annotation.variables) <= set(owner.variables):
        return None
    if not annotation.is_contract and annotation.form not in (Form.SIMPLE, Form.PLAIN, Form.OPTIONAL, Form.INSTANCE):
        return None
    origin = Origin(owner.scope.file, written, "is annotated at {place}", run.serial)
    place = run.frame.function.node if run.frame.function else run.frame.scope.file.tree.body[0]
    return promises.assume(run, annotation, name, place, promises.class_bindings(run, instance, owner), origin)


def _registers(value: Value) -> bool:
    return isinstance(value, Parameter) or getattr(value, "is_module", False)


def _check_declared(run: Run, instance: Instance, name: str, value: Value, node: Located) -> Value:
    assert instance.cls
    annotation = run.symbols.field(instance.cls, name)
    bindings = promises.class_bindings(run, instance, instance.cls.fields[name][0])
    if not Demand(run, node, f'The value of "{name}"', bindings).holds(value, annotation):
        return promises.field(run, instance, name) or FAILED
    stores.bind_contents(run, not_none(value), annotation, bindings)
    return promises.field(run, instance, name) or value if stores.is_vague(not_none(value)) else value


def _check_left_behind(run: Run, module: Instance, name: str, value: Value, node: Located) -> None:
    """Check a plain tensor that a move of its module would leave behind.

    A constructor that takes no device stores a plain tensor. Where its device is fixed for good, its uses tell.
    """
    assert module.cls
    tensor = as_tensor(value)
    if tensor is None or run.frame.depth or not run.symbols.field(module.cls, name).variables:
        return
    if tensor.device is run.symbols.device_variable(module.cls):
        return  # each call is held to the attribute's being beside the module
    if module.cls.later_storers(name) or not isinstance(tensor.device, ConcreteDevice):
        message = f'"{name}" is a plain attribute, so it stays behind when the module moves'
        require.presume(
            run, node, message, "Register it as a buffer, or take a device in the constructor", is_declared=True
        )


def check_members(run: Run, module: Instance, values: Iterable[Value], node: Located, subject: str) -> None:
    """Check values that are being registered with a module, or put into a container module."""
    frame = run.frame
    home, owner = module_device(module), frame.receiver
    if home is None and isinstance(owner, Instance) and isinstance(module_device(owner), DeviceVariable):
        home = module_device(owner) if module in module_tree.descendants(owner) else None
    if not isinstance(home, DeviceVariable) or _answers_for_itself(run) or _may_yet_be_moved(run, node):
        return
    for value in values:
        form = Form.MODULE if getattr(not_none(value), "is_module", False) else Form.TENSOR
        declared = DeviceVariable("self") if not home.name else home  # a nameless one would take any of its options
        annotation = Annotation(form, device=declared, is_contract=True)
        with require.only_for_proofs(run, _is_only_called_early(run)):
            Demand(run, node, subject, {declared.name: Tensor(home)}).holds(value, annotation)


def _is_only_called_early(run: Run) -> bool:
    """Tell whether the entry point is a method without a signature, which its class calls only from the constructor."""
    entry = None if run.frame.depth else run.frame.function
    if not (entry and entry.owner) or run.symbols.info(entry).has_contract:
        return False
    return entry.owner.is_part_of_construction(entry.name)


def _answers_for_itself(run: Run) -> bool:
    """Tell whether the function being followed has a proof of its own.

    A function with a signature is checked by itself, and not again where it is called.
    """
    function = run.frame.function
    return bool(run.frame.depth and function and run.symbols.info(function).has_contract)


def is_being_built(run: Run, instance: Value | None) -> bool:
    frame: Frame | None = run.frame
    while frame and not (frame.function and frame.function.name == "__init__" and frame.receiver is instance):
        frame = frame.parent
    return frame is not None


def _may_yet_be_moved(run: Run, store: Located) -> bool:
    """Tell whether the store is part of construction, or the function goes on to move what it stored, or its owner."""
    function = run.frame.function
    if function is None:
        return False
    if is_being_built(run, run.frame.receiver) or (function.owner and function.owner.only_initialises(function.name)):
        return True
    later = (call for call in run.symbols.info(function).outline.calls if call.lineno > (store.end_lineno or 0))
    moved = {
        ast.unparse(each) for call in later if syntax.last_name(call) in _MOVES and (each := syntax.receiver(call))
    }
    target: ast.AST | None = syntax.receiver(store) or store
    while isinstance(target, ast.expr) and ast.unparse(target) not in moved:
        target = target.value if isinstance(target, (ast.Attribute, ast.Subscript)) else None
    return target is not None
