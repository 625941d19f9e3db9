"""The starting points of a check: a file's top level, and each function with nothing known of its callers."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev._checker import contracts, functions, meeting, templates, units
from typeddev._checker.classes import Class
from typeddev._checker.devices import CPU, Symbol
from typeddev._checker.run import Frame, Run
from typeddev._checker.specs import ANY
from typeddev._checker.values import (
    NUMBER,
    UNKNOWN,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Opaque,
    Scope,
    Seq,
    Tensor,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.check import Check

# Signs that code picks a device itself, rather than following its inputs.
_PICKS_DEVICE = re.compile(
    r"""["']cuda|\.cuda\(|\btd\.|typeddev|accelerator|is_available\(|\.to\((args|cfg|config|opt)\b"""
)
_MOVES_TO_DEVICE = re.compile(r"\.to\((device=)?(device|DEVICE|dev)\b")
_TAKES_BATCHES = re.compile(r"forward|backward|(training|validation|test|predict)_step")


def check_file(check: Check) -> None:
    unit = check.unit
    scope = Scope(unit)
    is_program = _PICKS_DEVICE.search(unit.text) or _MOVES_TO_DEVICE.search(unit.text)
    with check.running(scope, None, deep=bool(is_program)) as run:
        run.block(unit.tree.body)
    for statement in units.statements(unit.tree.body):
        _check_definition(check, statement, check.names.scope(unit))


def _check_definition(check: Check, node: ast.stmt, scope: Scope) -> None:
    nested: list[tuple[ast.stmt, Scope]] = []
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        function = Function(node, scope)
        text = scope.unit.source(node)
        with check.running(scope, function, deep=bool(_PICKS_DEVICE.search(text))) as run:
            enter(run, function, None)
            nested = run.definitions
    elif isinstance(node, ast.ClassDef):
        known = check.names.lookup(scope.unit, node.name) if scope.parent is None else None
        cls = known if isinstance(known, Class) and known.node is node else Class(node, scope, check)
        with check.running(scope, None, deep=False, place=node) as run:
            templates.check_class(run, cls)
            nested = [
                *run.definitions,
                *((s, scope) for s in units.statements(node.body) if isinstance(s, ast.ClassDef)),
            ]
    for definition, enclosing in dict(nested).items():
        if enclosing is not scope:
            _unsettle(enclosing)
        _check_definition(check, definition, enclosing)


def _unsettle(scope: Scope) -> None:
    """An inner function runs at some later time, when the variables around it may have changed."""
    for name, value in scope.names.items():
        held = plain(value)
        if isinstance(held, (Tensor, Device)) and held.where is CPU:
            scope.names[name] = UNKNOWN
        elif isinstance(held, (Const, Seq, Dict, Instance)):
            scope.names[name] = Opaque(name)


def enter(run: Run, function: Function, receiver: Value | None) -> None:
    """Follow a function as a root."""
    unit = function.scope.unit
    facts = run.check.facts(function)
    scope = Scope(unit, function.scope)
    run.frame = frame = Frame(scope, function, None, None, run.heap.mark())
    frame.receiver, frame.is_result_needed = receiver, facts.has_contract
    owner = function.owner
    is_elsewhere = function.name in unit.called_under_device or (
        owner and owner.name in unit.called_under_device and function.name == "__init__"
    )
    if unit.sets_default_device or is_elsewhere:
        run.heap.write(run.state, "default", Device(None))
    takes_batches = owner is not None and (owner.is_module or owner.derives_from("autograd.Function"))
    takes_batches = takes_batches and bool(_TAKES_BATCHES.fullmatch(function.name))
    skipped = int(
        receiver is not None
        or (takes_batches and bool(facts.outline.positional) and facts.outline.positional[0].arg == "ctx")
    )
    for position, parameter in enumerate(facts.outline.named):
        name, default = parameter.arg, facts.outline.defaults.get(parameter.arg)
        if receiver and not position and facts.outline.positional:
            scope.names[name] = receiver
        elif name not in facts.specs and isinstance(default, ast.Constant) and isinstance(default.value, (int, float)):
            scope.names[name] = NUMBER
        else:
            value = scope.names[name] = contracts.assume(run, facts.specs.get(name, ANY), name, parameter, None)
            if isinstance(held := plain(value), Tensor) and isinstance(held.where, Symbol):
                held.where.is_offered = True
            if takes_batches and position >= skipped:
                _mark_input(value, is_first=position == skipped and function.name == "forward")
    arguments = function.node.args
    if arguments.vararg:
        name = arguments.vararg.arg
        member = contracts.assume(run, facts.specs.get(name, ANY), f"{name}[...]", arguments.vararg, None)
        scope.names[name] = Seq((member,), False, "tuple")
    if arguments.kwarg:
        name = arguments.kwarg.arg
        scope.names[name] = Dict({}, (contracts.assume(run, facts.specs.get(name, ANY), name, arguments.kwarg, None),))
    body = function.node.body
    assert isinstance(body, list)
    falls_off = run.block(body)
    if function.name == "__init__":
        functions.leave(run, falls_off)


def _mark_input(value: Value, is_first: bool) -> None:
    held = plain(value)
    if isinstance(held, (Seq, Dict)):
        for member in held.items.members if isinstance(held, Seq) else held.entries.rest:
            _mark_input(member, is_first=False)
    elif isinstance(held, (Tensor, Opaque)) and isinstance(held.where, Symbol):
        held.where.hot, held.where.is_side_input = True, not is_first
        if is_first:
            meeting.heat(held.where)
