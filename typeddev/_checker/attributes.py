"""Reading and writing attributes."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import (
    contracts,
    functions,
    instances,
    library,
    meeting,
    modules,
    names,
    opaques,
    placement,
    tensors,
)
from typeddev._checker.classes import Class
from typeddev._checker.devices import Fixed
from typeddev._checker.dispatch import handles
from typeddev._checker.values import (
    ARRAY,
    DEVICE_TEST,
    LOST,
    NUMBER,
    UNBUILT,
    UNKNOWN,
    Args,
    Bound,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Located,
    Method,
    Namespace,
    Number,
    Opaque,
    Parameter,
    Ref,
    Seq,
    Shape,
    Super,
    Tensor,
    Value,
    as_tensor,
    plain,
    present,
)
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run


@handles(ast.Attribute)
def _attribute(run: Run, node: ast.Attribute) -> Value:
    return load(run, run.eval(node.value), node.attr, node)


def load(run: Run, owner: Value, name: str, node: Located) -> Value:
    if isinstance(owner, Ref):
        return library.reference(f"{owner.name}.{name}")
    owner = plain(owner)
    if isinstance(owner, Instance):
        return _of_instance(run, owner, name, node)
    if isinstance(owner, Opaque):
        return opaques.attribute(run, owner, name)
    if isinstance(owner, Tensor):
        return tensors.attribute(run, owner, name, node)
    if isinstance(owner, Namespace):
        return run.check.names.member(owner, name)
    if isinstance(owner, Device):
        if name == "type":
            return Device(owner.where, is_kind=True)
        is_gpu = isinstance(owner.where, Fixed) and owner.where.is_gpu
        return (owner if is_gpu else NUMBER) if name == "index" else Method(owner, name)
    if isinstance(owner, Seq) and name in owner.fields:
        return owner.items.members[owner.fields.index(name)]
    if isinstance(owner, (Seq, Dict, Const, Shape)):
        return Method(owner, name)
    if isinstance(owner, Class):
        return _of_class(run, owner, None, name, node) or (Method(owner, name) if name == "apply" else UNKNOWN)
    if isinstance(owner, Super):
        receiver = owner.receiver
        cls = receiver.cls if isinstance(receiver, Instance) else receiver if isinstance(receiver, Class) else None
        found = cls and _of_class(
            run, cls, receiver if isinstance(receiver, Instance) else None, name, node, owner.after
        )
        return found or Method(receiver, name)
    if name == "shape":
        return Shape(1)
    if owner is ARRAY:
        return owner if name == "T" else NUMBER if name in ("ndim", "size") else Method(owner, name)
    if name == "device":
        return Device(None)
    return DEVICE_TEST if name in ("is_cuda", "is_cpu") else NUMBER if isinstance(owner, Number) else UNKNOWN


def _of_instance(run: Run, owner: Instance, name: str, node: Located) -> Value:
    attrs, cls = owner.attrs, owner.cls
    if LOST in attrs:
        placement.escape(run, owner)
        return UNKNOWN
    value: Value | None = attrs.get(name)
    if value is not None:
        if cls and name in cls.fields and (value is UNKNOWN or isinstance(value, Opaque)):
            return contracts.field(run, owner, name) or value
        return value
    if cls and (found := _of_class(run, cls, owner, name, node)):
        return found
    if owner.is_module:
        if name in modules.METHODS:
            return Method(owner, name)
        if UNBUILT in attrs and instances.build_if_needed(run, owner) and name in attrs:
            return _of_instance(run, owner, name, node)
        if found := modules.attribute(run, owner, name):
            return found
    elif cls is None and owner.kind in library.METHODS:
        return (
            library.ATTRIBUTES[owner.kind](run, owner, name)
            if owner.kind in library.ATTRIBUTES
            else Method(owner, name)
        )
    if name == "__class__" and cls:
        return cls
    if name == "__dict__":
        placement.escape(run, owner)
        return UNKNOWN
    value = (cls and contracts.field(run, owner, name, plain_too=True)) or opaques.fresh(
        run, node, f"self.{name}" if owner is run.frame.receiver else name, f'attribute "{name}"'
    )
    if isinstance(value, Opaque):
        value.owner = owner
    run.heap.write(attrs, name, value)
    return value


def _of_class(
    run: Run, cls: Class, instance: Instance | None, name: str, node: Located, after: Class | None = None
) -> Value | None:
    found = cls.find(name, after)
    if found is None:
        return None
    home, statement = found
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        function = Function(statement, home.scope, home)
        binding = run.check.facts(function).binding if statement.decorator_list else ""
        if binding == "class":
            return Bound(function, cls)
        if binding == "static" or instance is None:
            return UNKNOWN if binding == "property" else function
        return (
            functions.call(run, function, Args(node, []), instance)
            if binding == "property"
            else Bound(function, instance)
        )
    if isinstance(statement, ast.ClassDef):
        return Class(statement, home.scope, run.check)
    if name not in home.constants:
        home.constants[name] = UNKNOWN
        is_fixed = not cls.storers(name) and name not in home.scope.unit.foreign_stores
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value and is_fixed and not cls.is_record:
            value = names.settled(name, run.check.quietly(statement.value, home.scope))
            home.constants[name] = UNKNOWN if isinstance(value, (Function, Const)) else value
    value = home.constants[name]
    return None if value is UNKNOWN and instance else value


def store(run: Run, owner: Value, name: str, value: Value, node: Located, statement: ast.stmt | None = None) -> None:
    holder = present(owner)
    if isinstance(holder, Instance):
        if holder.cls:
            if holder.cls.find(f"{name}.setter"):
                placement.escape(run, value)
                return
            contracts.check_field(run, holder, name, value, node)
        if holder.is_module:
            modules.store(run, holder, name, value, statement)
        else:
            run.heap.write(holder.attrs, name, value)
    elif isinstance(holder, (Parameter, Tensor)):
        _store_on_tensor(run, holder, name, value, node)
    elif isinstance(holder, Opaque) and name != "data":
        run.heap.write(holder.parts, name, value)
        if isinstance(plain(value), Instance):
            placement.escape(run, value)
    else:
        placement.escape(run, value)
        if name == "data":
            _store_on_tensor(run, Tensor(None), name, value, node)


def _store_on_tensor(run: Run, holder: Parameter | Tensor, name: str, value: Value, node: Located) -> None:
    tensor, given = as_tensor(holder), as_tensor(value) or Tensor(None)
    assert tensor
    if name == "grad":
        meeting.meet(run, node, 'Assigning ".grad"', [(Role.SAME, tensor), (Role.SAME, given)])
    elif name == "data" and (given.where is not tensor.where or tensor.where is None):
        if isinstance(holder, Parameter):
            run.heap.write(holder.cell, 0, tensor.at(given.where, given.origin))
        elif isinstance(node, ast.Attribute):
            placement.forget_tensor(run, holder, node.value, tensor.at(given.where, given.origin))


def revise(run: Run, owner: Value, name: str, value: Value) -> None:
    owner = plain(owner)
    if isinstance(owner, Instance) and name in owner.attrs and not isinstance(owner.attrs[name], Parameter):
        run.heap.write(owner.attrs, name, value)
    elif isinstance(owner, Opaque):
        run.heap.write(owner.parts, name, value)
