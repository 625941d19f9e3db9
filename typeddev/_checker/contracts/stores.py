"""Hold what is stored in variables, attributes, containers and records to their declarations."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises, signatures
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.promises import FIELD_CONTRACTS, ITEM_CONTRACT, Bindings, Promise
from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import DeviceVariable, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    OTHER,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    module_device,
    not_none,
    unwrap,
)
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, containers, module_tree
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located


def declare(run: Run, node: ast.AnnAssign, value: Value) -> Value:
    """An annotation describes a variable as it is first assigned. An attribute's is held to in `check_field`."""
    annotation = run.symbols.annotation(node.annotation, run.frame.scope)
    if not annotation.is_contract:
        is_tensor = value is UNKNOWN and annotation.form is Form.TENSOR
        return Tensor(unknown(), BATCH) if is_tensor else signatures.refine(value, annotation)
    is_field = isinstance(node.target, ast.Attribute) and syntax.on_self(node.target)
    if is_field or (run.frame.depth and annotation.variables):
        return value
    name = ast.unparse(node.target)
    is_kept = Demand(run, node, f'The value of "{name}"', None).holds(value, annotation)
    held = unwrap(value)
    if not is_kept or _is_vague(held):
        assumed = promises.assume(run, annotation, name, node, None)
        return Parameter(assumed) if isinstance(assumed, Tensor) and isinstance(value, Parameter) else assumed
    _bind_contents(run, held, annotation, None)
    return value


def _is_vague(value: Value) -> bool:
    is_unplaced = isinstance(value, (Tensor, DeviceValue)) and not lattice.is_exact(value.device)
    return is_unplaced or value is UNKNOWN or isinstance(value, Untyped)


def _bind_contents(run: Run, container: Value, annotation: Annotation, bindings: Bindings) -> None:
    """From now on, writes into a container are held to its annotation."""
    annotation = annotation.parts[0] if annotation.form is Form.OPTIONAL else annotation
    if isinstance(container, (Seq, Dict)) and annotation.form in (Form.SEQUENCE, Form.MAPPING):
        run.heap.write(container.cell, ITEM_CONTRACT, Promise(annotation.parts[0], bindings))
    elif isinstance(container, Dict) and annotation.cls:
        arguments = promises.type_arguments(annotation, annotation.cls, bindings, None)
        run.heap.write(container.cell, FIELD_CONTRACTS, Promise(annotation, arguments))


def check_item(run: Run, container: Seq | Dict, key: Value, value: Value, node: Located) -> Value:
    """What a declared container holds afterwards."""
    for other in aliases.may_be(container)[1:] if run.frame.needs_proof else ():
        if isinstance(other, (Seq, Dict)):
            _check_item(run, other, key, value, node)
    return _check_item(run, container, key, value, node)


def _check_item(run: Run, container: Seq | Dict, key: Value, value: Value, node: Located) -> Value:
    promise, record = container.cell.get(ITEM_CONTRACT), container.cell.get(FIELD_CONTRACTS)
    if isinstance(record, Promise) and record.annotation.cls and constant(key) in record.annotation.cls.fields:
        promise = Promise(run.symbols.field(record.annotation.cls, str(constant(key))), record.bindings)
    if not isinstance(promise, Promise) or (run.frame.depth and promise.bindings is None and not run.frame.needs_proof):
        return value
    bindings = promise.bindings and dict(promise.bindings)
    is_kept = Demand(run, node, "The new item", bindings).holds(value, promise.annotation)
    return (
        value if is_kept and not _is_vague(value) else promises.assume(run, promise.annotation, "item", node, bindings)
    )


def check_method(run: Run, container: Seq | Dict, name: str, args: Args) -> Args:
    """The arguments of a call that may write into a declared container, as it will hold them."""
    is_joined = run.frame.needs_proof and aliases.peers(container)
    if ITEM_CONTRACT not in container.cell and FIELD_CONTRACTS not in container.cell and not is_joined:
        return args
    if name in ("append", "appendleft", "add", "insert", "setdefault") and args.values:
        *keys, value = args.values
        return args.having([*keys, check_item(run, container, keys[0] if keys else OTHER, value, args.node)])
    if name == "extend" and args.values:
        members = run.interpreter.iterate(run, args.values[0], args.node).members
        return args.having([Seq(tuple(check_item(run, container, OTHER, each, args.node) for each in members), False)])
    if name == "update":
        entries = containers.as_dict(run, args).entries
        known = {key: check_item(run, container, Const(key), each, args.node) for key, each in entries.known.items()}
        rest = tuple(check_item(run, container, OTHER, each, args.node) for each in entries.rest)
        return Args(args.node, [Dict(known, rest)])
    return args


def check_field(
    run: Run, instance: Instance, name: str, value: Value, node: Located, is_registered: bool = False
) -> Value:
    """What an attribute holds afterwards. In a module on a declared device, all that is registered is declared too."""
    cls, function = instance.cls, run.frame.function
    if cls is None or not cls.is_annotated:
        return value
    held = not_none(value)
    is_registered = instance.is_module and (
        is_registered
        or module_tree.is_buffer(instance, name)
        or isinstance(held, Parameter)
        or getattr(held, "is_module", False)
    )
    if instance.is_module and function and function.name == "__init__" and run.frame.receiver is instance:
        run.heap.write(instance.attrs, ("stored", name), Stored(run.frame.scope.file, node))
        if is_registered or not isinstance(module_device(instance), DeviceVariable):
            return value  # the module may yet be moved: the end of the constructor tells
    annotation = run.symbols.field(cls, name) if name in cls.fields else ANY
    bindings: Bindings = promises.class_bindings(run, instance, cls.fields[name][0]) if name in cls.fields else None
    home = module_device(instance)
    if not annotation.is_contract and is_registered and isinstance(home, DeviceVariable):
        form = Form.MODULE if getattr(held, "is_module", False) else Form.TENSOR
        annotation, bindings = Annotation(form, device=DeviceVariable("self"), is_contract=True), {"self": Tensor(home)}
    if not annotation.is_contract or (run.frame.depth and _has_contract(run, function)):
        return value  # a method with a signature answers for its own stores
    demand = Demand(run, node, f'The value of "{name}"', bindings)
    if not demand.holds(value, annotation):
        return promises.field(run, instance, name) or FAILED
    _bind_contents(run, held, annotation, bindings)
    return promises.field(run, instance, name) or value if _is_vague(held) else value


def _has_contract(run: Run, function: Function | None) -> bool:
    return function is not None and run.symbols.info(function).has_contract


class Stored(Value):
    """Where a constructor assigned an attribute."""

    __slots__ = ("file", "node")

    def __init__(self, file: ParsedFile, node: Located) -> None:
        self.file = file
        self.node = node


def fill_record(run: Run, instance: Instance, args: Args) -> None:
    cls = instance.cls
    assert cls
    bindings: dict[str, Tensor] = {}
    given = {**dict(zip(cls.fields, args.values, strict=False)), **args.keywords}
    is_open = args.more is not None or args.more_keywords
    for name, (owner, statement) in cls.fields.items():
        annotation = run.symbols.field(cls, name)
        demand = Demand(run, args.node, f'Argument "{name}" of "{cls.name}"', bindings)
        if name in given:
            if not demand.holds(given[name], annotation):
                signatures.remember(run, instance, dict.fromkeys(cls.variables, FAILED))
                return
            run.heap.write(instance.attrs, name, given[name])
            _bind_contents(run, given[name], annotation, bindings)
        elif is_open:
            demand.holds(joins.join_all(args.more or ()), annotation)
        elif run.is_program and statement.value:
            default = run.interpreter.evaluate(run, statement.value, owner.scope)
            if isinstance(default, (Const, DeviceValue)) or (annotation.is_contract and isinstance(default, Tensor)):
                demand.holds(default, annotation)
                run.heap.write(instance.attrs, name, default)
    signatures.remember(run, instance, bindings)


def replaced(run: Run, record: Instance, args: Args) -> Value:
    """A copy of a record with other values in some fields."""
    assert record.cls
    kept = {name: run.interpreter.load(run, record, name, args.node) for name in record.cls.fields}
    copy = Instance(record.cls)
    fill_record(
        run, copy, Args(args.node, [], {} if args.more_keywords else kept | args.keywords, None, args.more_keywords)
    )
    return copy


def typed_dict(run: Run, cls: Class, args: Args) -> Value:
    bindings: dict[str, Tensor] = {}
    record = containers.as_dict(run, args)
    for name, value in record.entries.known.items():
        demand = Demand(run, args.node, f'Argument "{name}" of "{cls.name}"', bindings)
        if name in cls.fields and not demand.holds(value, run.symbols.field(cls, str(name))):
            return Dict({}, (FAILED,))
    record.cell[FIELD_CONTRACTS] = Promise(Annotation(Form.INSTANCE, cls=cls), bindings)
    return record
