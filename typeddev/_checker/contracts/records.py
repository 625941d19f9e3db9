"""Dataclasses, named tuples and typed dicts, and the fields that any class declares."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises, signatures, stores
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.promises import FIELD_CONTRACTS, Promise
from typeddev._checker.domain import joins
from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import Args, Const, DeviceValue, Dict, Instance, Tensor, Value
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers
from typeddev._checker.source import syntax


def check_class_body(run: Run, cls: Class) -> None:
    """Hold each field's default to its annotation, and that to the one that it overrides."""
    for statement in cls.node.body if cls.is_annotated else ():
        if not (isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)):
            continue
        name = statement.target.id
        annotation = run.symbols.annotation(statement.annotation, cls.scope)
        if not annotation.is_contract:
            continue
        if statement.value:
            default = _default(run, statement.value, cls)
            Demand(run, statement, f'The default of "{name}"', {}).holds(default, annotation)
        if base := next((each for each in cls.mro[1:] if name in each.fields), None):
            inherited = promises.class_bindings(run, promises.generic_instance(run, cls), base.fields[name][0])
            held = promises.assume(run, annotation, name, statement, None)
            Demand(run, statement, f'"{name}" in "{cls.name}"', inherited).holds(held, run.symbols.field(base, name))


def _default(run: Run, node: ast.expr, owner: Class) -> Value:
    is_field = isinstance(node, ast.Call) and syntax.last_name(node) == "field"
    options = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ()) if is_field}
    if factory := options.get("default_factory") or options.get("factory"):
        node = ast.copy_location(ast.Call(factory, [], []), factory)
    return run.interpreter.evaluate(run, options.get("default", node), owner.scope)


def fill(run: Run, instance: Instance, args: Args) -> None:
    cls = instance.cls
    assert cls
    bindings: dict[str, Tensor] = {}
    given = {**dict(zip(cls.fields, args.values, strict=False)), **args.keywords}
    is_open = args.more is not None or args.more_keywords
    for name, (owner, statement) in cls.fields.items():
        annotation = promises.own_field(run, cls, name)
        demand = Demand(run, args.node, f'Argument "{name}" of "{cls.name}"', bindings)
        if name in given:
            if not demand.holds(given[name], annotation):
                signatures.remember(run, instance, dict.fromkeys(cls.variables, FAILED))
                return
            run.heap.write(instance.attrs, name, given[name])
            stores.bind_contents(run, given[name], annotation, bindings)
        elif is_open:
            demand.holds(joins.join_all(args.more or ()), annotation)
        elif run.is_program and statement.value:
            default = (
                _default(run, statement.value, owner)
                if annotation.is_contract
                else run.interpreter.evaluate(run, statement.value, owner.scope)
            )
            if isinstance(default, (Const, DeviceValue)) or (annotation.is_contract and isinstance(default, Tensor)):
                demand.holds(default, annotation)
                run.heap.write(instance.attrs, name, default)
    signatures.remember(run, instance, bindings)


def replaced(run: Run, record: Instance, args: Args) -> Value:
    """Return a copy of a record with other values in some fields."""
    assert record.cls
    kept = {name: run.interpreter.load(run, record, name, args.node) for name in record.cls.fields}
    copy = Instance(record.cls)
    fill(run, copy, Args(args.node, [], {} if args.more_keywords else kept | args.keywords, None, args.more_keywords))
    return copy


def typed_dict(run: Run, cls: Class, args: Args) -> Value:
    bindings: dict[str, Tensor] = {}
    record = containers.as_dict(run, args)
    for name, value in record.entries.known.items():
        demand = Demand(run, args.node, f'Argument "{name}" of "{cls.name}"', bindings)
        if name in cls.fields and not demand.holds(value, promises.own_field(run, cls, str(name))):
            return Dict({}, (FAILED,))
    record.cell[FIELD_CONTRACTS] = Promise(Annotation(Form.INSTANCE, cls=cls), bindings)
    return record
