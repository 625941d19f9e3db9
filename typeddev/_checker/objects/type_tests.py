"""Whether a value is an instance of a class: yes, no, or None where that is not known."""

from __future__ import annotations

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import UnknownDevice
from typeddev._checker.domain.values import (
    ESCAPED,
    MAY_ALIAS,
    TEXT,
    Array,
    Const,
    DeviceValue,
    Dict,
    Instance,
    Number,
    Opaque,
    Parameter,
    Ref,
    Seq,
    Tensor,
    Value,
    cases,
)

ARRAY_TYPES = ("torch.Tensor", "numpy.ndarray")
_NUMBERS = {"int", "float", "bool"}
_SIMPLE_TYPES = {*_NUMBERS, "str", "bytes", "list", "tuple", "dict", "set", *ARRAY_TYPES}
_MAPPINGS = ("dict", "typing.Mapping", "typing.MutableMapping", "typing.Dict")


def listed(kinds: Value) -> tuple[Value, ...]:
    """List the classes in the second argument of `isinstance`."""
    return kinds.items.members if isinstance(kinds, Seq) else (kinds,)


def is_instance(value: Value, kinds: Value) -> bool | None:
    answers = {None if _may_be_heir(case, kinds) else _is_any(case, listed(kinds)) for case in cases(value)}
    return answers.pop() if len(answers) == 1 else None


def is_member_of(member: Value, kinds: Value) -> bool | None:
    """Answer for one member of a union, whose members are taken to share no subclass."""
    own = member.cls if isinstance(member, Instance) else None
    is_apart = own and not any(isinstance(kind, Class) and _derives(kind, own) for kind in listed(kinds))
    return _is_any(member, listed(kinds)) if is_apart else is_instance(member, kinds)


def _may_be_heir(value: Value, kinds: Value) -> bool:
    """Tell whether an object may pass a test that its declared class fails, by being of a subclass."""
    if not (isinstance(value, Instance) and value.is_declared) or _is_any(value, listed(kinds)):
        return False
    may_be_layer = value.is_module and value.kind == "Module"
    named = (kind.name for kind in listed(kinds) if may_be_layer and isinstance(kind, Ref))
    return any(isinstance(kind, Class) for kind in listed(kinds)) or any(map(qualnames.layer_name, named))


def _derives(cls: Class, base: Class) -> bool:
    return any(each.node is base.node for each in cls.mro)


def _is_any(value: Value, kinds: tuple[Value, ...]) -> bool | None:
    if isinstance(value, Tensor) and isinstance(value.device, UnknownDevice):
        return None
    if isinstance(value, Seq) and {"list", "tuple"} <= {getattr(kind, "name", "") for kind in kinds} and value.kind:
        return True
    answers = [_is_a(value, kind) for kind in kinds]
    return True if True in answers else None if None in answers or not answers else False


def _is_a(value: Value, kind: Value) -> bool | None:
    name = kind.name if isinstance(kind, Ref) else ""
    name = "torch.Tensor" if name == "typeddev.Tensor" else name
    layer = qualnames.layer_name(name)
    is_closed = name in _SIMPLE_TYPES or bool(layer)
    if isinstance(value, (Tensor, Parameter)):
        is_other = name.startswith("typing.") or (isinstance(kind, Class) and not kind.has_unknown_base)
        return name == "torch.Tensor" if is_closed or is_other else None
    if isinstance(value, (Seq, Dict, Array, Const, Number)) and isinstance(kind, Class) and kind.is_record:
        return None if kind.derives_from("NamedTuple") else False
    if isinstance(value, Instance) and ESCAPED not in value.attrs and MAY_ALIAS not in value.attrs:
        if isinstance(kind, Class):
            return _derives(value.cls, kind) if value.cls else False
        if value.cls and value.cls.has_unknown_base:
            return None
        if layer and value.is_module and value.kind != "Pretrained":
            return (
                True if layer in ("Module", value.kind) else None if layer[0] == "_" or layer in value.kind else False
            )
        is_container = name in ("tuple", "list", "dict") and (not value.cls or value.cls.derives_from("NamedTuple"))
        return False if name in _SIMPLE_TYPES and not is_container else None
    if isinstance(value, Seq) and value.kind and is_closed:
        return name == value.kind
    if isinstance(value, Dict) and (is_closed or name in (*_MAPPINGS, "typing.Sequence")):
        return name in _MAPPINGS
    if isinstance(value, Seq) and value.kind and name in (*_MAPPINGS, "typing.Sequence"):
        return name not in _MAPPINGS
    if (isinstance(value, Number) or value is TEXT) and is_closed:
        return name == "str" if value is TEXT else None if name in _NUMBERS else False
    if isinstance(value, Array) and is_closed:
        return name == "numpy.ndarray"
    if isinstance(value, Const) and is_closed:
        return name == type(value.value).__name__ or (name == "int" and isinstance(value.value, bool))
    return False if isinstance(value, (Seq, DeviceValue, Opaque)) and name in ARRAY_TYPES else None
