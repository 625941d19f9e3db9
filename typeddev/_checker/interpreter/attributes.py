"""Reading and writing attributes."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import fields, injection, promises, stores
from typeddev._checker.domain import devices, joins, qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import DeviceVariable, unknown
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    DEVICE_TEST,
    DTYPE,
    ESCAPED,
    MAY_ALIAS,
    NONE,
    NUMBER,
    OTHER,
    STUB,
    TEXT,
    UNKNOWN,
    Args,
    Array,
    Bound,
    Const,
    DeviceValue,
    Dict,
    DType,
    Function,
    Instance,
    Method,
    Namespace,
    Number,
    Parameter,
    Ref,
    Seq,
    Shape,
    Super,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    module_device,
    not_none,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import functions, global_values, instances, unions
from typeddev._checker.objects import aliases, containers, effects, untyped
from typeddev._checker.pytorch import nn_module, optimizer_state, placement, tensors, untyped_values
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols import ordinary_types
from typeddev._rules.model import Role

HANDLERS = Handlers()


@HANDLERS.of(ast.Attribute)
def _attribute(run: Run, node: ast.Attribute) -> Value:
    owner = run.eval(node.value)
    if unions.is_mixed(owner):
        return unions.for_each(run, owner, lambda member: load(run, member, node.attr, node))
    return load(run, owner, node.attr, node)


def load(run: Run, owner: Value, name: str, node: Located) -> Value:
    if isinstance(owner, Ref):
        return global_values.of(run, qualnames.reference(f"{owner.name}.{name}"))
    owner = unwrap(owner)
    if isinstance(owner, Instance):
        return _of_instance(run, owner, name, node)
    if isinstance(owner, Untyped):
        return untyped_values.attribute(run, owner, name)
    if isinstance(owner, Tensor):
        return tensors.attribute(run, owner, name, node)
    if isinstance(owner, Namespace):
        return global_values.of(run, run.symbols.names.member(owner, name))
    if isinstance(owner, DeviceValue):
        if name == "type":
            return DeviceValue(owner.device, is_kind=True)
        is_gpu = devices.kind(owner.device) in ("cuda", "xpu")
        return (owner if is_gpu else NUMBER) if name == "index" else Method(owner, name)
    if isinstance(owner, Seq) and name in owner.fields:
        return owner.items.members[owner.fields.index(name)]
    if isinstance(owner, (Seq, Dict, Const, Shape)):
        return Method(owner, name)
    if isinstance(owner, Class):
        if run.is_thorough and ordinary_types.is_plain(owner) and not owner.method(name):
            return OTHER  # a member of an enum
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
    if owner is OTHER or owner is TEXT or isinstance(owner, DType):
        return OTHER
    if isinstance(owner, Array):
        return (
            owner
            if name == "T"
            else NUMBER
            if name in ("ndim", "size")
            else DTYPE
            if name == "dtype"
            else Method(owner, name)
        )
    if name == "device":
        return DeviceValue(unknown())
    if name == "dtype":
        return DTYPE
    return DEVICE_TEST if name in placement.KIND_TESTS else NUMBER if isinstance(owner, Number) else UNKNOWN


def _of_instance(run: Run, owner: Instance, name: str, node: Located) -> Value:
    attrs, cls = owner.attrs, owner.cls
    if ESCAPED in attrs:
        effects.escape(run, owner)
        return UNKNOWN
    value: Value | None = attrs.get(name)
    if value is not None:
        is_stale = (
            value is NONE and isinstance(module_device(owner), DeviceVariable) and owner is not run.frame.receiver
        )
        if cls and name in cls.fields and (is_stale or value is UNKNOWN or isinstance(value, Untyped)):
            return promises.field(run, owner, name) or value
        return aliases.read(run, owner, name, value) if MAY_ALIAS in attrs else value
    if STUB in attrs:
        return run.models.of_attributes[STUB](run, owner, name)
    if cls and (found := _of_class(run, cls, owner, name, node)):
        if isinstance(found, Bound) and owner is not run.frame.receiver:
            for other in aliases.may_be(owner)[1:]:
                if isinstance(other, Instance) and other.cls and other.cls is not cls:
                    found = joins.join(found, _of_class(run, other.cls, other, name, node) or found)
        return found
    if run.symbols.stubs.inherits(cls, name):
        return run.models.of_attributes[STUB](run, owner, name)
    if owner.is_module:
        if (
            DEFERRED_INIT in attrs
            and isinstance(module_device(owner), DeviceVariable)
            and not (cls and name in run.symbols.parts_apart(cls))
            and (found := promises.field(run, owner, name))
        ):
            run.heap.write(attrs, name, found)
            return found
        if name in nn_module.METHODS:
            return Method(owner, name)
        if DEFERRED_INIT in attrs and instances.finish_init(run, owner, run.is_thorough) and name in attrs:
            return _of_instance(run, owner, name, node)
        if found := nn_module.attribute(run, owner, name):
            return found
        for base, inherited in run.models.of_inherited.items() if cls and not cls.storers(name) else ():
            if cls and cls.derives_from(base) and (found := inherited(run, owner, name)):
                return found
    elif cls is None and owner.kind in run.models.of_methods:
        model = run.models.of_attributes.get(owner.kind)
        return model(run, owner, name) if model else Method(owner, name)
    elif name == "_replace" and cls and cls.is_record:
        return Method(owner, name)
    if cls and run.is_thorough and name in ("state", "param_groups") and cls.derives_from("Optimizer"):
        return optimizer_state.of_optimizer(owner) if name == "state" else optimizer_state.parameter_groups()
    if name == "__class__" and cls:
        return cls
    if name == "__dict__":
        effects.escape(run, owner)
        return UNKNOWN
    value = promises.field(run, owner, name, plain_too=True) or fields.inferred(run, owner, name)
    if value is None and cls and (fallback := cls.method("__getattr__")) and not cls.storers(name):
        if run.is_thorough and run.frame.function and run.frame.function.node is not fallback.node:
            return functions.call(run, fallback, Args(node, [Const(name)]), owner)
        require.unfollowed(run, node, '"__getattr__"')
    value = value or untyped.fresh(
        run, node, f"self.{name}" if owner is run.frame.receiver else name, f'attribute "{name}"'
    )
    if isinstance(value, Untyped):
        value.owner = owner
    if untyped.SINGLE in attrs and MAY_ALIAS not in attrs:
        untyped.mark_as_single(run, value)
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
        binding = run.symbols.info(function).binding if statement.decorator_list else ""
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
        return run.symbols.define_class(statement, home.scope)
    constants = run.check.constants
    if statement not in constants:
        constants[statement] = UNKNOWN
        is_fixed = not cls.storers(name) and len(syntax.targets(statement)) == 1 and not home.is_assigned_outside(name)
        if cache := global_values.cache(home.scope.file, name, getattr(statement, "value", None)):
            constants[statement] = cache
            run.check.shared.add(cache)
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value and is_fixed and not cls.is_record:
            value = global_values.stable(name, global_values.evaluate(run, statement.value, home.scope))
            value = NUMBER if home.is_annotated and containers.is_numeric(value) else value
            constants[statement] = UNKNOWN if isinstance(value, (Function, Const)) else value
            run.check.shared.add(value)
    value = constants[statement]
    return None if value is UNKNOWN and instance else value


def store(run: Run, owner: Value, name: str, value: Value, node: Located, statement: ast.stmt | None = None) -> None:
    holder = not_none(owner)
    if isinstance(holder, Instance):
        if holder.cls and (setter := holder.cls.method(f"{name}.setter")):
            if run.is_thorough or run.symbols.info(setter).has_contract:
                functions.call(run, setter, Args(node, [value]), holder)
            else:
                effects.escape(run, value)
            return
        if holder.cls and holder.cls.find("__setattr__"):
            require.unfollowed(run, node, '"__setattr__"', "Use a property with a setter")
        if run.is_thorough and untyped.SINGLE in holder.attrs and name not in holder.attrs:
            earlier = promises.field(run, holder, name, plain_too=True) or fields.inferred(run, holder, name)
            holder.attrs[name] = earlier or UNKNOWN  # not undone, as it is there in the flows that do not assign it
        value = fields.check(run, holder, name, value, node)
        before = holder.attrs.get(name)
        injection.check_replacement(run, holder, before, value, node)
        if holder.is_module:
            nn_module.store(run, holder, name, value, statement)
        else:
            run.heap.write(holder.attrs, name, value)
        if MAY_ALIAS in holder.attrs:
            aliases.blur_store(run, holder, name, before)
    elif isinstance(holder, (Parameter, Tensor)):
        _store_on_tensor(run, holder, name, value, node)
    elif isinstance(holder, Untyped) and name != "data":
        if run.is_thorough and not holder.is_module:
            load(run, holder, name, node)  # so that a flow which does not store here keeps what was there
        stores.check_held(run, holder, value, node)
        run.heap.write(holder.parts, name, value)
        if not effects.replace_layer(run, holder, name, value):
            untyped_values.store(run, holder, name, value, node)
    else:
        stores.check_held(run, holder, value, node)
        effects.escape(run, value)
        if name == "data":
            _store_on_tensor(run, Tensor(unknown()), name, value, node)


def _store_on_tensor(run: Run, holder: Parameter | Tensor, name: str, value: Value, node: Located) -> None:
    tensor, given = as_tensor(holder), as_tensor(value) or Tensor(unknown())
    assert tensor
    if name == "data" and not (given.rank.is_scalar if tensor.rank.is_scalar else given.rank.is_flat):
        tensors.note_new_shape(run, tensor, 'Assigning ".data"', node)
    if name == "grad" and value is not NONE:
        require.common_device(run, node, 'Assigning ".grad"', [Operand(Role.SAME, tensor), Operand(Role.SAME, given)])
    elif name == "data" and given.device is not tensor.device:
        if isinstance(holder, Parameter):
            run.heap.write(holder.cell, 0, tensor.at(given.device, given.origin))
        elif isinstance(node, ast.Attribute):
            message = 'Assigning ".data" may move a tensor under all of its names, from {0} to {1}'
            require.presume(
                run, node, message, "", (Operand(Role.SAME, each) for each in (tensor, given)), is_lasting=True
            )
            effects.forget_tensor(run, holder, node.value, tensor.at(given.device, given.origin))


def revise(run: Run, owner: Value, name: str, value: Value) -> None:
    owner = unwrap(owner)
    if isinstance(owner, Instance) and name in owner.attrs and not isinstance(owner.attrs[name], Parameter):
        run.heap.write(owner.attrs, name, value)
    elif isinstance(owner, Untyped):
        run.heap.write(owner.parts, name, value)
