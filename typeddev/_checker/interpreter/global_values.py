"""The values of global variables and class attributes, as any function may find them at any time."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises
from typeddev._checker.domain import devices
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, InferredDevice
from typeddev._checker.domain.values import (
    UNKNOWN,
    Const,
    DeviceValue,
    Dict,
    Function,
    GlobalVariable,
    Instance,
    Number,
    Opaque,
    Partial,
    Ref,
    Scope,
    Seq,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import caches
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.symbols import names

_COLLECTIONS = (ast.Dict, ast.List, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)


def evaluate(run: Run, node: ast.expr, scope: Scope) -> Value:
    """Evaluate an expression outside the flow being followed."""
    with run.symbols.names.globals_set_aside():
        return _aside(run, scope).eval(node)


def _aside(run: Run, scope: Scope) -> Run:
    aside = Run(run.check, scope)
    aside.muted = 1
    if scope.file.sets_default_device:
        aside.forget_default_device()
    return aside


def of(run: Run, value: Value) -> Value:
    """Return what a resolved name stands for in this check."""
    if type(value) is Ref:
        if not (declared := run.symbols.stubs.variable(run.frame.scope.file, value.name)):
            return value
        origin = run.origin(declared.statement, "is declared at {place}")._replace(file=declared.file)
        return promises.assume(_aside(run, run.frame.scope), declared.annotation, value.name, origin.node, {}, origin)
    if type(value) is not GlobalVariable:
        return value
    constants = run.check.constants
    if value not in constants:
        constants[value] = UNKNOWN  # for a definition that leads back to itself
        constants[value] = _of_variable(run, value.file, value.name)
        run.check.shared.add(constants[value])
    return constants[value]


def _of_variable(run: Run, file: ParsedFile, name: str) -> Value:
    scope, bindings = run.symbols.names.scope(file), run.symbols.names.bindings(file, name)
    first = bindings[0]
    if isinstance(first, ast.AnnAssign) and all(isinstance(each, ast.Global) for each in bindings[1:]):
        annotation = run.symbols.annotation(first.annotation, scope)
        if annotation.is_plain and isinstance(first.value, _COLLECTIONS) and run.check.file.imports_typeddev:
            return Opaque(name)
        if annotation.is_contract:
            return promises.assume(_aside(run, scope), annotation, name, first, {})
    node = names.assigned_once(name, bindings)
    if kept := cache(file, name, node):
        return kept
    if node and run.check.file.imports_typeddev and _holds_constants(node):
        return Opaque(name)
    if node is None or (isinstance(node, _COLLECTIONS) and not _is_table(node)):
        return Untyped(name)
    return stable(name, evaluate(run, node, scope))


def cache(file: ParsedFile, name: str, assigned: ast.expr | None) -> Value | None:
    """Give what a shared dict of annotated code holds at any time, if it starts empty and all its stores are seen."""
    is_empty = isinstance(assigned, ast.Dict) and not assigned.keys
    return (
        caches.by_device(Untyped(name)) if is_empty and file.imports_typeddev and _is_only_indexed(file, name) else None
    )


def _is_only_indexed(file: ParsedFile, name: str) -> bool:
    """Tell whether a file fills a dict in no other way than by assigning its items."""
    nodes = syntax.nodes(file.tree.body)
    spared = {id(node.value) for node in nodes if isinstance(node, ast.Subscript)}
    spared |= {id(n.value) for n in nodes if isinstance(n, ast.Attribute) and n.attr in ("get", "pop", "clear")}
    spared |= {id(node.comparators[0]) for node in nodes if isinstance(node, ast.Compare)}
    uses = (node for node in nodes if isinstance(node, (ast.Name, ast.Attribute)) and syntax.last_name(node) == name)
    return all(id(node) in spared or (isinstance(node, ast.Name) and type(node.ctx) is ast.Store) for node in uses)


def _holds_constants(node: ast.expr) -> bool:
    """Tell whether a display is filled with numbers and text alone, which makes that its type."""
    members = node.values if isinstance(node, ast.Dict) else node.elts if isinstance(node, ast.List) else []
    given = (member.operand if isinstance(member, ast.UnaryOp) else member for member in members)
    return bool(members) and all(
        (isinstance(each, ast.Constant) and each.value is not None) or _holds_constants(each) for each in given
    )


def _is_table(node: ast.expr) -> bool:
    members = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", ())
    return bool(members) and all(isinstance(member, (ast.Name, ast.Attribute, ast.Lambda)) for member in members)


def stable(name: str, value: Value) -> Value:
    """Return what can be relied on, at any later time, of something that is assigned once."""
    held = unwrap(value)
    if isinstance(held, (Seq, Dict)) and getattr(held, "kind", "") != "tuple":
        members = held.items.members if isinstance(held, Seq) else list(held.entries.known.values())
        is_table = members and all(isinstance(member, (Function, Class, Ref, Partial)) for member in members)
        return value if is_table else Untyped(name)
    if isinstance(held, Instance):
        return Untyped(name)
    device = held.device if isinstance(held, DeviceValue) else None
    if isinstance(held, Const):
        if isinstance(held.value, bool):
            return Number()  # a switch: both of its branches deserve checking
        if not isinstance(held.value, (str, int, float)):
            return Untyped(name)
        device = devices.parse(str(held.value))
    # A name for the CPU is a setting: the whole program runs where it says.
    return DeviceValue(InferredDevice(f'"{name}"')) if device is CPU else value
