"""Turn the checker's values and annotations into claims."""

from __future__ import annotations

import ast

from conformance.claims import claim
from conformance.claims.claim import (
    ANYTHING,
    AllOn,
    Claim,
    Container,
    DeviceOn,
    ModuleOn,
    NoTensor,
    Place,
    TensorOn,
    either,
)
from typeddev._checker.domain import devices, lattice, values
from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable
from typeddev._checker.domain.values import Value
from typeddev._checker.symbols.function_info import FunctionInfo

MAX_DEPTH = 4


def place(device: AbstractDevice | None) -> Place | None:
    """Return the devices that something is claimed to be among, or None if any of them is not known."""
    variables: set[str] = set()
    fixed: set[str] = set()
    for each in lattice.members(device) if device else (devices.unknown(),):
        if isinstance(each, DeviceVariable) and each.name:
            variables.add(each.name)
        elif options := devices.options(each):
            fixed |= options
        else:
            return None
    return Place(frozenset(variables), frozenset(fixed))


def of_value(value: Value, depth: int = 0) -> Claim:
    if isinstance(value, values.Maybe):
        return either(claim.NONE if case is values.NONE else of_value(case, depth) for case in values.cases(value))
    value = values.unwrap(value)
    if isinstance(value, values.Tensor):
        return TensorOn(place(value.device), value.rank.is_scalar)
    if type(value) is values.Untyped and (where := place(value.device)):
        return AllOn(where) if values.ALL_ON in value.parts else either((TensorOn(where), DeviceOn(where)))
    if isinstance(value, values.DeviceValue) and not value.is_kind and (where := place(value.device)):
        return DeviceOn(where)
    if values.is_plain(value) or isinstance(value, values.Array | values.DeviceTest):
        return NoTensor()
    if isinstance(value, values.Seq | values.Dict) and depth < MAX_DEPTH:
        members = (
            value.items.members
            if isinstance(value, values.Seq)
            else (*value.entries.known.values(), *value.entries.rest)
        )
        is_exact = isinstance(value, values.Seq) and value.items.exact
        return Container(tuple(of_value(member, depth + 1) for member in members), is_exact)
    return ANYTHING


def of_signature(node: ast.FunctionDef, info: FunctionInfo, receiver: Value | None) -> tuple[dict[str, Claim], Claim]:
    """Return what a caller must keep to, by parameter, and what the function promises of its result."""
    claims = {name: of_annotation(annotation) for name, annotation in info.annotations.items()}
    result = claims.pop("return", ANYTHING)
    for name, default in info.outline.defaults.items():
        if name in claims and isinstance(default, ast.Constant) and default.value is None:
            claims[name] = either((claims[name], claim.NONE))
    for starred in filter(None, (node.args.vararg, node.args.kwarg)):
        claims[starred.arg] = Container((claims.get(starred.arg, ANYTHING),), False)
    home = place(values.module_device(receiver)) if isinstance(receiver, values.Instance) else None
    if home and info.outline.positional and node.name != "__init__":  # a module is whole when a method starts
        claims[info.outline.positional[0].arg] = ModuleOn(home)
    return claims, result


def of_annotation(annotation: Annotation) -> Claim:
    form, where, parts = annotation.form, place(annotation.device), tuple(map(of_annotation, annotation.parts))
    if form is Form.TENSOR:
        return TensorOn(where, annotation.rank.is_scalar)
    if form in (Form.DEVICE, Form.MODULE) and where:
        return DeviceOn(where) if form is Form.DEVICE else ModuleOn(where)
    if form is Form.HOLDER and where:
        return AllOn(where)
    if form is Form.INSTANCE and annotation.cls and annotation.cls.is_module and annotation.parts:
        home = place(annotation.parts[0].device)
        return ModuleOn(home) if home else ANYTHING
    if form in (Form.OPTIONAL, Form.UNION):
        return either((*parts, claim.NONE) if form is Form.OPTIONAL else parts)
    if form in (Form.SEQUENCE, Form.MAPPING, Form.TUPLE):
        return Container(parts, True) if form is Form.TUPLE else Container(parts[:1], False)
    if form in (Form.SIMPLE, Form.PLAIN):
        return NoTensor()
    return ANYTHING
