"""What an annotation says. Only typeddev's types make it a contract; anything else is a hint of a value's kind."""

from __future__ import annotations

from dataclasses import dataclass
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
    kind: str = ""  # a sequence's "list" or "tuple"; "keyed" for a mapping whose keys may hold tensors

    @property
    def is_plain(self) -> bool:
        """Whether nothing of this type holds a tensor or an array."""
        if self.form in (Form.SEQUENCE, Form.TUPLE, Form.MAPPING, Form.OPTIONAL, Form.UNION):
            return self.kind != "keyed" and all(part.is_plain for part in self.parts)
        return self.form is Form.PLAIN or (self.example is not None and is_plain(self.example))

    @property
    def variables(self) -> list[str]:
        """The names of its type variables, in order."""
        devices_named = lattice.alternatives(self.device) if self.device else ()
        own = [each.device.name for each in devices_named if isinstance(each.device, DeviceVariable)]
        return list(dict.fromkeys(filter(None, [*own, *(name for part in self.parts for name in part.variables)])))

    @property
    def places(self) -> list[str]:
        """The type variables that stand where a device does."""
        if self.form in (Form.TENSOR, Form.DEVICE, Form.MODULE):
            return self.variables
        return [name for part in self.parts for name in part.places]


ANY = Annotation(Form.ANY)
PLAIN = Annotation(Form.PLAIN)
