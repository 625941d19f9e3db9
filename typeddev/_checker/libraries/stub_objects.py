"""The values that a stub's annotations describe, and the devices that its objects carry."""

from __future__ import annotations

from typing import NamedTuple

from typeddev._checker.contracts import promises
from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, AbstractDevice, DeviceVariable, InferredDevice, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    DTYPE,
    FALSE,
    MODULE_DEVICE,
    NONE,
    NUMBER,
    STUB,
    TRUE,
    UNKNOWN,
    DeviceValue,
    Dict,
    Instance,
    Number,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import unseen
from typeddev._checker.objects.untyped import WHOLE_MODULE

IS_MIXED = "<mixed>"  # something from another device may have been stored in it since it was last moved
_MOVE_IT = 'Move the module with ".to()", or register it before its owner moves'


class Binding(NamedTuple):
    """What the type variables of a signature stand for in one call."""

    devices: dict[str, Tensor]
    values: dict[str, Value]  # of those that annotate a whole parameter
    origin: Origin | None = None  # of what the call itself places


def stub_of(run: Run, instance: Instance) -> Class:
    """Return the class that describes an object, or the library class that its own derives from."""
    cls: Class | None = instance.attrs.get(STUB) or run.symbols.stubs.base(instance.cls)
    assert cls
    return cls


def some_device(run: Run, cls: Class) -> InferredDevice:
    """Give an unknown device for an object, which is the same wherever that object is used."""
    device = InferredDevice(f'the device of the "{cls.name}"', holds_tensor=True)
    device.extent = None if cls.find("__getitem__") else run.extent  # the items of a batch may be apart
    return device


def make(cls: Class, arguments: list[Tensor]) -> Instance:
    """Make an object of a stub's class.

    `arguments` has a device for each type parameter, and a module's first is its own.
    """
    instance = Instance(None, "Pretrained" if cls.is_module else STUB, cls.is_module)
    instance.attrs[STUB], instance.is_declared = cls, True
    for position, (name, tensor) in enumerate(zip(cls.variables, arguments, strict=True)):
        origin = tensor.origin
        if cls.is_module and not position:
            if origin and tensor.device is CPU:
                why = "is a module made at {place}, and not moved since"
                origin = origin._replace(why=why, is_default=True, remedy=_MOVE_IT)
            instance.attrs[MODULE_DEVICE] = Parameter(Tensor(tensor.device, BATCH, origin))
        else:
            instance.attrs["variable", name] = Tensor(tensor.device, BATCH, origin)
    return instance


def carried(run: Run, instance: Instance, owner: Class | None = None) -> dict[str, Tensor]:
    """Return what the type parameters of its class, or of the ancestor `owner`, stand for."""
    cls, attrs = stub_of(run, instance), instance.attrs
    for name in cls.variables if instance.cls and not (cls.is_module or instance.is_module) else ():
        if ("variable", name) not in attrs:
            run.heap.write(attrs, ("variable", name), Tensor(some_device(run, cls), BATCH))
    held = {name: unwrap(attrs.get(("variable", name)) or attrs.get(MODULE_DEVICE, UNKNOWN)) for name in cls.variables}
    found = {name: each if isinstance(each, Tensor) else Tensor(unknown()) for name, each in held.items()}
    if attrs.get(IS_MIXED, FALSE) is not FALSE:
        found = dict.fromkeys(found, Tensor(unknown("is in a batch whose items were replaced")))
    while owner and cls is not owner:
        base = next(each for each in cls.bases if isinstance(each.value, Class) and owner in each.value.mro)
        assert isinstance(base.value, Class)
        cls, given = base.value, dict(zip(base.value.variables, base.arguments, strict=False))
        found = {name: placed(given.get(name), Binding(found, {})) for name in cls.variables}
    return found


def note_stored(run: Run, instance: Instance, value: Value) -> None:
    """Give up an object's device if it is given an item from elsewhere, even on a path that is not always taken."""
    homes = carried(run, instance)
    stored = list(unseen.reached([value]))
    if not all(lattice.must_be_same(home.device, each.device) for home in homes.values() for each in stored):
        run.heap.write(instance.attrs, IS_MIXED, TRUE)
        for name in homes:
            run.heap.write(instance.attrs, ("variable", name), Tensor(unknown(), BATCH))


def placed(device: AbstractDevice | None, binding: Binding) -> Tensor:
    if isinstance(device, DeviceVariable) and device.name in binding.devices:
        return binding.devices[device.name]
    return Tensor(promises.resolved(device, binding.devices), BATCH, binding.origin)


def described(run: Run, annotation: Annotation, binding: Binding, name: str) -> Value:
    """Give the value that a stub's annotation describes. `name` stands for it in messages."""
    form, parts, cls = annotation.form, annotation.parts, annotation.cls

    def made(device: AbstractDevice | None) -> Tensor:
        if device is CPU and run.default_device is not CPU:
            return Tensor(unknown("is made by a library, which may follow the default device"))
        return placed(device, binding)

    if annotation.example:
        return Number() if annotation.example is NUMBER else annotation.example
    if form is Form.TENSOR:
        home = made(annotation.device)
        return Tensor(home.device, annotation.rank, home.origin)
    if form is Form.DEVICE:
        return DeviceValue(made(annotation.device).device)
    if form is Form.PLACE and (given := binding.values.get(getattr(annotation.device, "name", ""))):
        return given.typed(DTYPE) if isinstance(given, Tensor) else given
    if form is Form.INSTANCE and cls and tells_more(cls):
        arguments = [part.device for part in parts] + [None] * len(cls.variables)
        return make(cls, [made(device) for device in arguments[: len(cls.variables)]])
    if form is Form.UNION and ANY in parts and (tensors := [part for part in parts if part.form is Form.TENSOR]):
        home = made(tensors[0].device)
        return Untyped(name, home.device, home.origin) if len(tensors) == 1 else UNKNOWN
    members = tuple(described(run, part, binding, f"{name}[...]") for part in parts)
    if form in (Form.OPTIONAL, Form.UNION):
        return joins.join_all([*members, NONE] if form is Form.OPTIONAL else members)
    if form in (Form.SEQUENCE, Form.TUPLE):
        return Seq(members, form is Form.TUPLE, "tuple" if form is Form.TUPLE else "")
    return Dict({}, members) if form is Form.MAPPING else Untyped(name)


def tells_more(cls: Class) -> bool:
    """Tell whether there is anything to know of its objects once they are built."""
    members = {name for each in cls.mro for name in each.outline.members}
    return cls.is_module or bool(cls.variables or cls.fields or members - {"__init__"})


def undeclared_part(run: Run, instance: Instance, name: str) -> Untyped:
    """Return an attribute or item that the stub lacks. If it is a tensor, it is presumably on the object's GPU."""
    part = Untyped(name)
    if instance.is_module:
        part.parts[WHOLE_MODULE] = instance
    homes = [each.device for each in carried(run, instance).values() if lattice.evidence(each.device)]
    for device in lattice.inferred(part.device):
        device.parent = next(iter(homes), None)
    return part
