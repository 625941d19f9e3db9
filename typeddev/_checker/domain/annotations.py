"""What an annotation says. Only typeddev's types make it a contract; anything else is a hint of a value's kind."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum, auto

from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable
from typeddev._checker.domain.dimensions import BATCH, Rank
from typeddev._checker.domain.values import Value, is_plain


class Form(StrEnum):
    TENSOR = auto()
    DEVICE = auto()
    PLACE = auto()  # what stands between a tensor's brackets
    SEQUENCE = auto()  # its first part is the item; a generator has what it is sent and what it returns too
    TUPLE = auto()
    MAPPING = auto()
    OPTIONAL = auto()
    UNION = auto()  # of tensors on different devices, or of things of different types
    CALLABLE = auto()  # its parts are the parameters, then the result
    INSTANCE = auto()  # of a class in the checked code; its parts are the type arguments
    MODULE = auto()
    HOLDER = auto()  # anything else that `On` places; its model is the dotted name of a library's class
    SIMPLE = auto()  # it holds no tensor
    PLAIN = auto()  # nothing is known of it but that it holds no tensor, which only a proof needs to know
    ANY = auto()


@dataclass(frozen=True, slots=True)
class Annotation:
    form: Form
    parts: tuple[Annotation, ...] = ()
    device: AbstractDevice | None = None
    rank: Rank = BATCH
    cls: Class | None = None
    example: Value | None = None
    is_contract: bool = False
    model: str = ""  # the kind of a library's object that has one
    # A sequence's "list" or "tuple"; "keyed" for a mapping whose keys may hold tensors; "open" for `Callable[..., T]`.
    kind: str = ""

    @property
    def is_plain(self) -> bool:
        """Tell whether nothing of this type holds a tensor or an array."""
        if self.form in (Form.SEQUENCE, Form.TUPLE, Form.MAPPING, Form.OPTIONAL, Form.UNION):
            return self.kind != "keyed" and all(part.is_plain for part in self.parts)
        return self.form is Form.PLAIN or (self.example is not None and is_plain(self.example))

    @property
    def is_module(self) -> bool:
        """Tell whether it is a class of modules, which may be optional."""
        present = self.parts[0] if self.form is Form.OPTIONAL else self
        return present.form is Form.MODULE or (present.cls is not None and present.cls.is_module)

    @property
    def makes_modules(self) -> bool:
        """Tell whether it is `type[nn.Module]` or a callable that returns one, with no device named."""
        return self.form is Form.CALLABLE and not self.is_contract and self.parts[-1].form is Form.MODULE

    @property
    def is_anything(self) -> bool:
        """Tell whether it is `On[Any, X]`, which may be called by the default signature of a module."""
        return self.form is Form.HOLDER and self.device is not None and not self.model

    @property
    def argument_device(self) -> AbstractDevice | None:
        """The device of the arguments of a `Callable[..., T]`, which is the one that `T` names."""
        return next(iter(self.devices)) if self.kind == "open" and len(self.devices) == 1 else None

    @property
    def variables(self) -> list[str]:
        """The names of its type variables, in order."""
        devices_named = lattice.alternatives(self.device) if self.device else ()
        own = [each.device.name for each in devices_named if isinstance(each.device, DeviceVariable)]
        return list(dict.fromkeys(filter(None, [*own, *(name for part in self.parts for name in part.variables)])))

    @property
    def places(self) -> list[str]:
        """The type variables that stand where a device does."""
        if self.form in (Form.TENSOR, Form.DEVICE, Form.MODULE, Form.HOLDER, Form.INSTANCE):
            return self.variables
        return [name for part in self.parts for name in part.places]

    @property
    def devices(self) -> set[AbstractDevice]:
        """Return all the devices that this annotation names."""
        return {*filter(None, [self.device])}.union(*(part.devices for part in self.parts))

    @property
    def is_placed(self) -> bool:
        """Tell whether it names the device of every tensor that it may hold."""
        return self.is_plain or self.device is not None or (bool(self.parts) and all(p.is_placed for p in self.parts))

    def variables_of(self, form: Form) -> list[str]:
        """List the type variables of its parts that have a form."""
        return (
            self.variables if self.form is form else [name for part in self.parts for name in part.variables_of(form)]
        )

    def on(self, device: AbstractDevice) -> Annotation:
        """Give this type with all that it holds on a device, but for the parts that name their own."""
        if self.is_plain or self.example or self.form in (Form.CALLABLE, Form.DEVICE):
            return self
        if self.form in (Form.SEQUENCE, Form.TUPLE, Form.MAPPING, Form.OPTIONAL, Form.UNION):
            parts = tuple(part.on(device) for part in self.parts)
            return replace(self, parts=parts, is_contract=any(part.is_contract for part in parts))
        if self.form in (Form.TENSOR, Form.MODULE, Form.INSTANCE, Form.HOLDER):
            return replace(self, device=self.device or device, is_contract=True)
        return Annotation(Form.HOLDER, device=device, is_contract=True, model=self.model)


ANY = Annotation(Form.ANY)
PLAIN = Annotation(Form.PLAIN)
