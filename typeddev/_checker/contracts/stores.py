"""Hold what is stored in variables and containers to their declarations."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises, signatures
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.promises import FIELD_CONTRACTS, ITEM_CONTRACT, Bindings, Promise
from typeddev._checker.domain import lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable, InferredDevice, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    ALL_ON,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Dict,
    Instance,
    Parameter,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, containers, unseen
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

_ADDING = frozenset({"append", "appendleft", "extend", "extendleft", "insert", "setdefault", "update"})


def declare(run: Run, node: ast.AnnAssign, value: Value) -> Value:
    """Hold a value to the annotation of its assignment.

    An annotation describes a variable as it is first assigned. An attribute's is held to in `check_field`.
    """
    annotation = run.symbols.annotation(node.annotation, run.frame.scope)
    if not annotation.is_contract:
        is_tensor = value is UNKNOWN and annotation.form is Form.TENSOR
        return (
            Tensor(unknown(), BATCH)
            if is_tensor
            else promises.trusted(run, signatures.refine(value, annotation), annotation, node)
        )
    is_field = isinstance(node.target, ast.Attribute) and syntax.on_self(node.target)
    if is_field or (run.frame.depth and annotation.variables):
        return value
    name = ast.unparse(node.target)
    is_kept = Demand(run, node, f'The value of "{name}"', None).holds(value, annotation)
    held = unwrap(value)
    is_open = isinstance(held, Dict) and (UNKNOWN in held.entries.rest or containers.MAKES_LISTS in held.cell)
    is_open = is_open and annotation.form is Form.MAPPING
    if not is_kept or is_open or is_vague(held):
        assumed = promises.assume(run, annotation, name, node, None)
        return Parameter(assumed) if isinstance(assumed, Tensor) and isinstance(value, Parameter) else assumed
    bind_contents(run, held, annotation, None)
    return value


def check_global(run: Run, target: ast.Name, home: Scope, value: Value) -> None:
    """Check a function's assignment to a variable that it declares `global`."""
    first = next(iter(run.symbols.names.bindings(home.file, target.id)), None)
    if isinstance(first, ast.AnnAssign) and home.parent is None:
        annotation = run.symbols.annotation(first.annotation, home)
        Demand(run, target, f'The value of "{target.id}"', {}).holds(value, annotation)


def check_held(run: Run, holder: Value, value: Value, node: Located, may_be_tensor: bool = False) -> None:
    """Hold what is stored in an object under `On` to that device, as callers count on it afterwards."""
    if run.is_thorough and _may_be_another_name(holder) and (tensors := list(unseen.reached([value]))):
        message = "What may be a tensor is stored in a value that is not followed, and may be one that is used later"
        is_placed = any(lattice.is_placed(each.device) for each in tensors)  # callers store all sorts of settings
        require.presume(run, node, message, "Annotate where that value comes from", is_lasting=is_placed)
    cell = holder.attrs if isinstance(holder, Instance) else holder.parts if isinstance(holder, Untyped) else {}
    whole = cell.get(ALL_ON)
    if not isinstance(whole, Tensor) or getattr(holder, "used_as_tensor", False):
        return
    if isinstance(whole.device, DeviceVariable) and not may_be_tensor:
        declared = DeviceVariable("its holder's device")
        Demand(run, node, "The stored value", {declared.name: whole}).holds(value, ANY.on(declared))
    else:  # it may be a tensor, which copies what it is given, or a module's result, which is its owner's to fill
        stored = (whole, *unseen.reached([value]))
        require.presume_together(run, node, "A value on {1} is stored in one that is all on {0}", stored)


def _may_be_another_name(holder: Value) -> bool:
    """Tell whether a value may be a list or an object that is followed, since unseen code or a join gave it."""
    if type(holder) is not Untyped or holder.used_as_tensor or holder.is_module or ALL_ON in holder.parts:
        return holder is UNKNOWN
    device: AbstractDevice | None = holder.device
    while isinstance(device, InferredDevice) and not device.is_loosely_tied:
        device = device.parent
    return isinstance(device, InferredDevice)


def check_added(run: Run, holder: Untyped, method: str, args: Args) -> None:
    """Hold what a container's method may add to a value of unknown type under `On` to that device."""
    if method in _ADDING:
        for value in (*args.all(), *args.mappings):
            check_held(run, holder, value, args.node)


def is_vague(value: Value) -> bool:
    is_unplaced = isinstance(value, (Tensor, DeviceValue)) and not lattice.is_exact(value.device)
    return is_unplaced or value is UNKNOWN or isinstance(value, Untyped)


def bind_contents(run: Run, container: Value, annotation: Annotation, bindings: Bindings) -> None:
    """Hold later writes into a container to its annotation."""
    annotation = annotation.parts[0] if annotation.form is Form.OPTIONAL else annotation
    if isinstance(container, (Seq, Dict)) and annotation.form in (Form.SEQUENCE, Form.MAPPING):
        run.heap.write(container.cell, ITEM_CONTRACT, Promise(annotation.parts[0], bindings))
        for member in container.items.members if isinstance(container, Seq) else container.entries.known.values():
            bind_contents(run, member, annotation.parts[0], bindings)
    elif isinstance(container, Dict) and annotation.cls:
        arguments = promises.type_arguments(annotation, annotation.cls, bindings, None)
        run.heap.write(container.cell, FIELD_CONTRACTS, Promise(annotation, arguments))


def check_item(run: Run, container: Seq | Dict, key: Value, value: Value, node: Located) -> Value:
    """Hold a stored item to its container's declaration, and return what the container holds afterwards."""
    for other in aliases.may_be(container)[1:]:
        if isinstance(other, (Seq, Dict)):
            _check_item(run, other, key, value, node)
    return _check_item(run, container, key, value, node)


def _check_item(run: Run, container: Seq | Dict, key: Value, value: Value, node: Located) -> Value:
    promise, record = container.cell.get(ITEM_CONTRACT), container.cell.get(FIELD_CONTRACTS)
    if isinstance(record, Promise) and record.annotation.cls and constant(key) in record.annotation.cls.fields:
        promise = Promise(promises.field_of(run, record.annotation, str(constant(key))), record.bindings)
    if not isinstance(promise, Promise):
        return value
    bindings = promise.bindings and dict(promise.bindings)
    is_kept = Demand(run, node, "The new item", bindings).holds(value, promise.annotation)
    bind_contents(run, value, promise.annotation, bindings)
    return (
        value if is_kept and not is_vague(value) else promises.assume(run, promise.annotation, "item", node, bindings)
    )


def check_method(run: Run, container: Seq | Dict, name: str, args: Args) -> Args:
    """Return the arguments of a call that may write into a declared container, as it will hold them."""
    is_joined = aliases.peers(container)
    if ITEM_CONTRACT not in container.cell and FIELD_CONTRACTS not in container.cell and not is_joined:
        return args
    if name in ("append", "appendleft", "add", "insert", "setdefault") and args.values:
        *keys, value = args.values
        return args.having([*keys, check_item(run, container, keys[0] if keys else OTHER, value, args.node)])
    if name in ("extend", "extendleft", "update") and isinstance(container, Seq) and args.values:
        members = run.interpreter.iterate(run, args.values[0], args.node).members
        return args.having([Seq(tuple(check_item(run, container, OTHER, each, args.node) for each in members), False)])
    if name == "update":
        entries = containers.as_dict(run, args).entries
        known = {key: check_item(run, container, Const(key), each, args.node) for key, each in entries.known.items()}
        rest = tuple(check_item(run, container, OTHER, each, args.node) for each in entries.rest)
        return Args(args.node, [Dict(known, rest)])
    return args
