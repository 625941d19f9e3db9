"""The values that annotations promise."""

from __future__ import annotations

import re
from functools import reduce
from typing import TypeAlias

from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable, InferredDevice, unknown
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    ALL_ON,
    DEFERRED_INIT,
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Args,
    DeviceValue,
    Dict,
    Instance,
    Number,
    Opaque,
    Parameter,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    not_none,
    opaque_module,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree, unseen, untyped
from typeddev._checker.pytorch import nn_layers
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols import annotation_reader
from typeddev._rules import table

# What each type variable stands for in one call. None: inside the annotated function, where each stands for itself.
Bindings: TypeAlias = dict[str, Tensor] | None
MAX_NESTING = 5  # of typed dicts
ITEM_CONTRACT = "<item annotation>"
FIELD_CONTRACTS = "<field annotations>"
_HOME = DeviceVariable("its holder's device")  # that of an object under `On`, in the annotations of its fields
UNBOUND = "<unbound>"  # of an object whose constructor left a type variable for its first use to bind


class Promise(Value):
    """A callable, or what a container holds, known by an annotation."""

    __slots__ = ("annotation", "bindings")

    def __init__(self, annotation: Annotation, bindings: Bindings) -> None:
        self.annotation = annotation
        self.bindings = bindings


def resolved(device: AbstractDevice | None, bindings: Bindings) -> AbstractDevice:
    """Return the device that an annotation stands for under some bindings."""
    if isinstance(device, OneOf):
        return reduce(lattice.join, (resolved(each.device, bindings) for each in device.alternatives))
    if not isinstance(device, DeviceVariable):
        return device or unknown("has an annotation that names no device")
    if not device.name:
        return DeviceVariable("", device.options)
    if bindings is None:
        return device
    bound = bindings.get(device.name)
    return bound.device if bound else unknown(f'is on "{device.name}", which nothing in the call determines')


def assume(
    run: Run,
    annotation: Annotation,
    name: str,
    node: Located,
    bindings: Bindings,
    origin: Origin | None = None,
    within: tuple[Class, ...] = (),
) -> Value:
    """Make a value of which only the annotation is known, as a part of the typed dicts that it is `within`."""
    form, cls = annotation.form, annotation.cls
    if annotation.example:
        return Number() if annotation.example is NUMBER else annotation.example
    if form in (Form.HOLDER, Form.MODULE) and annotation.device:
        home = Tensor(
            resolved(annotation.device, bindings), BATCH, origin or run.origin(node, "is annotated at {place}")
        )
        return _layer(annotation.kind, home) if form is Form.MODULE else _holder(run, annotation.model, name, home)
    if annotation.model and form is Form.SIMPLE:
        return Instance(None, annotation.model)
    is_looked_into = run.is_thorough
    if form is Form.PLAIN and is_looked_into:
        return Opaque(name)
    if form is Form.OPTIONAL and annotation.parts[0].form is Form.PLAIN and not is_looked_into:
        form = Form.ANY
    if form in (Form.TENSOR, Form.DEVICE) and annotation.is_contract:
        device, origin = resolved(annotation.device, bindings), origin or run.origin(node, "is annotated at {place}")
        return DeviceValue(device) if form is Form.DEVICE else Tensor(device, annotation.rank, origin)
    if form in (Form.OPTIONAL, Form.UNION):
        parts = [assume(run, part, name, node, bindings, origin, within) for part in annotation.parts]
        return joins.join(parts[0], NONE) if form is Form.OPTIONAL else _one_of(parts)
    if form in (Form.SEQUENCE, Form.TUPLE, Form.MAPPING):
        is_tuple = form is Form.TUPLE
        items = annotation.parts if is_tuple else annotation.parts[:1]
        members = tuple(assume(run, part, f"{name}[...]", node, bindings, origin, within) for part in items)
        container = (
            Dict({}, members, is_looked_into and not annotation.kind)
            if form is Form.MAPPING
            else Seq(members, is_tuple, "tuple" if is_tuple else annotation.kind)
        )
        if annotation.is_contract and not is_tuple:
            container.cell[ITEM_CONTRACT] = Promise(annotation.parts[0], bindings)
        return container
    if annotation.makes_modules and is_looked_into:
        return unseen.MODULE_CLASS
    if form is Form.CALLABLE and (annotation.is_contract or (run.is_thorough and annotation.parts[-1].is_plain)):
        return Promise(annotation, bindings)
    if form is Form.INSTANCE and cls and cls.derives_from("TypedDict") and (annotation.is_contract or is_looked_into):
        return _typed_dict(run, annotation, name, node, bindings, within)
    if form is Form.INSTANCE and cls and (annotation.is_contract or is_looked_into or run.symbols.has_contracts(cls)):
        return _assume_instance(run, annotation, cls, node, bindings)
    value = untyped.fresh(run, node, name, f'parameter "{name}"')
    if form is Form.TENSOR:
        untyped.mark_as_tensor(value)
        return Tensor(value.device, annotation.rank)
    value.is_module = form is Form.MODULE or (cls is not None and cls.is_module)
    value.names_device = form is Form.DEVICE
    value.cls = cls if form is Form.INSTANCE else None
    return value


def _layer(kind: str, home: Tensor) -> Instance:
    """Make any module of one of torch's classes that is on a device."""
    layer, rule = _any_module(home), table.layer(kind)
    if kind in (*nn_layers.SEQUENCES, *nn_layers.MAPPINGS):
        member = Parameter(home) if kind.startswith("Parameter") else _any_module(home)
        layer.attrs[MEMBERS] = Dict({}, (member,), True) if kind in nn_layers.MAPPINGS else Seq((member,), False)
    elif rule is None or rule.forward is None:
        return layer
    elif rule.has_tensors or rule.switches or rule.holds:
        layer.attrs[module_tree.USES_OWN] = TRUE
    layer.kind = kind
    return layer


def _any_module(home: Tensor) -> Instance:
    module = opaque_module(home)
    module.attrs[nn_layers.HAS_DEFAULT_SIGNATURE] = TRUE
    return module


def _holder(run: Run, dotted: str, name: str, home: Tensor) -> Value:
    """Make any object of a library's class, or of any class at all, whose tensors are on a device."""
    models = (model for pattern, model in run.models.of_examples.items() if re.fullmatch(pattern, dotted))
    return next(filter(None, (model(run, dotted, home) for model in models)), None) or untyped.all_on(name, home)


def _one_of(members: list[Value]) -> Value:
    """Give the value of a union. Beside a device, text or a number is another way to name it."""
    named = [member for member in members if isinstance(member, DeviceValue)]
    return joins.join_all(named) if named else joins.either(members)


def trusted(run: Run, value: Value, annotation: Annotation, node: Located) -> Value:
    """Take a value of unknown type to be what an ordinary annotation says, if that is something without tensors."""
    held = not_none(value)
    is_unknown = held is UNKNOWN or (type(held) is Untyped and not held.used_as_tensor and not held.names_device)
    if is_unknown and run.is_thorough and annotation.is_plain:
        return assume(run, annotation, getattr(held, "name", "value"), node, {})
    return value


def type_arguments(annotation: Annotation, cls: Class, bindings: Bindings, origin: Origin | None) -> dict[str, Tensor]:
    """Give what the class's type variables stand for. `On` places those that its brackets leave out."""
    given = {name: part.device for name, part in zip(cls.variables, annotation.parts, strict=False) if part.device}
    found = {name: Tensor(resolved(device, bindings), NONSCALAR, origin) for name, device in given.items()}
    if annotation.device:
        home = Tensor(resolved(annotation.device, bindings), NONSCALAR, origin)
        found = dict.fromkeys((*cls.variables, _HOME.name), home) | found
    return found


def field_of(run: Run, record: Annotation, name: str) -> Annotation:
    """Give a field's annotation in terms of the variables that `type_arguments` binds."""
    assert record.cls
    annotation = own_field(run, record.cls, name)
    return annotation.on(_HOME) if record.device else annotation


def _typed_dict(
    run: Run, annotation: Annotation, name: str, node: Located, bindings: Bindings, within: tuple[Class, ...]
) -> Value:
    """Make any typed dict. One that holds itself is unfolded once, and below that only its one device is known."""
    cls = annotation.cls
    assert cls
    origin = run.origin(node, "is annotated at {place}")
    arguments = type_arguments(annotation, cls, bindings, origin)
    declared = {key: field_of(run, annotation, key) for key in cls.fields}
    if within.count(cls) > 1 or len(within) > MAX_NESTING:
        homes = {resolved(device, arguments) for each in declared.values() for device in each.devices}
        is_known = len(homes) == 1 and all(each.is_placed for each in declared.values())
        return untyped.all_on(name, Tensor(homes.pop(), BATCH, origin)) if is_known else UNKNOWN
    record = Dict(
        {key: assume(run, each, key, node, arguments, None, (*within, cls)) for key, each in declared.items()}
    )
    record.cell[FIELD_CONTRACTS] = Promise(annotation, arguments)
    return record


def _assume_instance(run: Run, annotation: Annotation, cls: Class, node: Located, bindings: Bindings) -> Value:
    arguments = type_arguments(annotation, cls, bindings, run.origin(node, "is annotated at {place}"))
    instance = Instance(cls, cls.layer, cls.is_module)
    instance.is_declared = True
    whole = arguments.pop(_HOME.name, None)
    if whole and not cls.is_module:
        instance.attrs[ALL_ON] = whole
    instance.attrs.update((("variable", name), tensor) for name, tensor in arguments.items())
    if cls.is_module:
        variable = run.symbols.device_variable(cls)
        home = (arguments.get(variable.name) if variable else None) or whole
        own = InferredDevice("the module's device", holds_tensor=True)
        instance.attrs[MODULE_DEVICE] = Parameter(home or Tensor(own, NONSCALAR))
        instance.attrs[DEFERRED_INIT] = Partial(
            DeviceValue(unknown()), Args(node, [], _devices_apart(run, cls, arguments), (UNKNOWN,), True)
        )
    return instance


def _devices_apart(run: Run, cls: Class, arguments: dict[str, Tensor]) -> dict[str, Value]:
    """Give the devices that a module's constructor was given for the parts that no move may change."""
    init, apart = cls.method("__init__"), run.symbols.parts_apart(cls).values()
    written = run.symbols.info(init).annotations if apart and init and init.owner is cls else {}
    named = ((name, each.device) for name, each in written.items() if each.form is Form.DEVICE and each.device in apart)
    return {name: DeviceValue(resolved(device, arguments)) for name, device in named}


def class_bindings(run: Run, instance: Instance, cls: Class) -> dict[str, Tensor]:
    """Return what the type parameters of one of an object's classes stand for in that object."""
    attrs = instance.attrs
    bindings = {name: held for name in cls.variables if isinstance(held := attrs.get(("variable", name)), Tensor)}
    for heir in instance.cls.mro if cls.variables and instance.cls and instance.cls is not cls else ():
        for base in (base for base in heir.bases if getattr(base.value, "node", None) is cls.node):
            own = class_bindings(run, instance, heir)
            given = zip(cls.variables, base.arguments, strict=False)
            bindings.update((name, Tensor(resolved(device, own), NONSCALAR)) for name, device in given if device)
    variable = run.symbols.device_variable(cls) if instance.is_module else None
    if variable:
        home = attrs.get(MODULE_DEVICE)
        is_declared = isinstance(home, Parameter) and isinstance(home.tensor.device, DeviceVariable)
        homes = [home.tensor] if is_declared and home else module_tree.own_tensors(instance)
        bindings.pop(variable.name, None)
        if len({tensor.device for tensor in homes}) == 1 and not is_stateless(run, instance, variable):
            bindings[variable.name] = homes[0]
    return bindings


def is_stateless(run: Run, module: Instance, own: DeviceVariable) -> bool:
    """Tell whether a module, such as an activation or a loss, has nothing that ties it to a device."""
    for part, members in module_tree.walk(module):
        cls, attrs = part.cls, part.attrs
        if isinstance(attrs.get(DEFERRED_INIT), Partial) or ("variable", own.name) in attrs:
            return False
        if part.kind == "Pretrained" or nn_layers.may_have_tensors(part):
            return False
        if cls and (
            cls.variables or not cls.is_plain_module or any(run.symbols.field(cls, n).places for n in cls.fields)
        ):
            return False
        state = (value for name, value in members if name != MODULE_DEVICE)
        if not all(isinstance(value, Instance) for value in state):
            return False
        if any(type(not_none(value)) is Untyped or value is UNKNOWN for value in attrs.values()):
            return False
    return True


def bind_by_use(run: Run, instance: Instance, name: str, home: Tensor) -> bool:
    """Bind a type variable that an object's constructor left open. The result tells whether it was still open."""
    is_open = UNBOUND in instance.attrs and ("variable", name) not in instance.attrs
    if not (is_open and instance.cls and name in instance.cls.variables):
        return False
    is_lasting = home.device.extent in (None, run.check.extent)
    changing = unknown("was first used on a device that differs from turn to turn")
    run.heap.write(instance.attrs, ("variable", name), home if is_lasting else home.at(changing, None))
    return True


def bind_to_unknown(run: Run, value: Value) -> None:
    """Close the open type variables of an object that earlier calls may have used on any device."""
    if isinstance(value, Instance) and value.cls and not value.is_module:
        for name in (name for name in value.cls.variables if ("variable", name) not in value.attrs):
            home = Tensor(unknown(f'belongs to an object whose "{name}" is not declared'), NONSCALAR)
            run.heap.write(value.attrs, ("variable", name), home)


def own_field(run: Run, cls: Class, name: str) -> Annotation:
    """Return a field's annotation, in terms of the class's own type variables even if a base declares it."""
    annotation, owner = run.symbols.field(cls, name), cls.fields[name][0]
    if owner is cls or not annotation.variables:
        return annotation
    inherited = class_bindings(run, generic_instance(run, cls), owner)
    given = {variable: Annotation(Form.PLACE, device=tensor.device) for variable, tensor in inherited.items()}
    return annotation_reader.substitute(annotation, given)


def as_self(run: Run, cls: Class, node: Located) -> Value:
    """Return a value for any instance of a class, as its own methods see it."""
    parts = tuple(Annotation(Form.PLACE, device=run.symbols.class_variable(cls, name)) for name in cls.variables)
    own = run.symbols.device_variable(cls) if cls.is_module else None
    return _assume_instance(run, Annotation(Form.INSTANCE, parts, own, cls=cls), cls, node, None)


def generic_instance(run: Run, cls: Class) -> Instance:
    """Return an empty instance of a class, whose type variables stand for themselves."""
    instance = Instance(cls, cls.layer, cls.is_module)
    instance.is_declared = True
    for name in cls.variables:
        instance.attrs["variable", name] = Tensor(run.symbols.class_variable(cls, name), NONSCALAR)
    return instance


def field(run: Run, instance: Instance, name: str, plain_too: bool = False) -> Value | None:
    """Return what a class's annotation says of an attribute."""
    cls = instance.cls
    if cls and plain_too and isinstance(whole := instance.attrs.get(ALL_ON), Tensor):
        bindings = class_bindings(run, instance, cls) | {_HOME.name: whole}
        return assume(run, _as_declared(run, cls, name).on(_HOME), name, _somewhere(run), bindings, whole.origin)
    if cls is None or name not in cls.fields:
        return None
    annotation, home = run.symbols.field(cls, name), module_device(instance) if instance.is_module else None
    if not annotation.is_contract and not (plain_too and annotation is not ANY):
        return None
    owner, statement = cls.fields[name]
    bindings = class_bindings(run, instance, owner)
    if plain_too and annotation.is_module and not annotation.is_contract and isinstance(home, DeviceVariable):
        annotation, bindings = annotation.on(_HOME), bindings | {_HOME.name: Tensor(home)}  # as each store is held to
    run.serial += 1
    origin = Origin(owner.scope.file, statement, "is annotated at {place}", run.serial)
    place = statement if owner.scope.file is run.frame.scope.file else _somewhere(run)
    with run.muting(place is not statement):
        return assume(run, annotation, f"self.{name}", place, bindings, origin)


def _as_declared(run: Run, cls: Class, name: str) -> Annotation:
    """Give the annotation of a field, or of the constructor's parameter that fills it."""
    if name in cls.fields:
        return own_field(run, cls, name)
    found = cls.parameter_stored_in(name)
    annotation = run.symbols.annotation(found[1], found[0].scope) if found else ANY
    return ANY if annotation.is_contract else annotation


def _somewhere(run: Run) -> Located:
    return run.frame.function.node if run.frame.function else run.frame.scope.file.tree.body[0]
