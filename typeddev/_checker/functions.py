"""Calls of functions in the checked code: hold them to their annotations, and follow the body if that is worth it."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import branches, budget, contracts, joins, opaques, placement
from typeddev._checker.budget import Choice
from typeddev._checker.facts import Facts
from typeddev._checker.run import Exit, Frame
from typeddev._checker.values import (
    NONE,
    UNKNOWN,
    Args,
    Device,
    Dict,
    Function,
    Instance,
    Located,
    Opaque,
    Scope,
    Seq,
    Tensor,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run


def call(run: Run, function: Function, args: Args, receiver: Value | None = None, follow: bool = True) -> Value:
    facts = run.check.facts(function)
    if not facts.is_transparent:
        return _skip(run, function, facts, args, receiver)
    promised = None
    if facts.has_contract:
        variables = contracts.check_call(
            run, function, facts, bind(function, facts, args, receiver), args.node, receiver
        )
        if variables is None:
            return UNKNOWN
        promised = contracts.result(run, function, facts, variables, args.node)
    choice = budget.choose(run, function, facts, args, receiver) if follow else Choice.SKIP
    if choice is Choice.FOLLOW:
        result = _follow(run, function, facts, args, receiver)
    elif choice is Choice.PRESUME:
        result = _beside_arguments(run, function, facts, args)
    else:
        result = _skip(run, function, facts, args, receiver)
    return promised or result


def bind(function: Function, facts: Facts, args: Args, receiver: Value | None) -> dict[str, Value]:
    """The arguments that were given, by parameter."""
    values = [receiver, *args.values] if receiver else args.values
    given = {parameter.arg: value for parameter, value in zip(facts.outline.positional, values, strict=False)}
    arguments = function.node.args
    if arguments.vararg:
        rest = tuple(values[len(facts.outline.positional) :])
        given[arguments.vararg.arg] = Seq((*rest, *(args.more or ())), args.more is None, "tuple")
    surplus: dict[object, Value] = {}
    if args.keywords:
        for name, value in args.keywords.items():
            if name in facts.outline.names:
                given[name] = value
            else:
                surplus[name] = value
    if arguments.kwarg:
        given[arguments.kwarg.arg] = Dict(surplus, (UNKNOWN,) if args.more_keywords else ())
    return given


def _follow(run: Run, function: Function, facts: Facts, args: Args, receiver: Value | None) -> Value:
    heap, caller, given = run.heap, run.frame, bind(function, facts, args, receiver)
    scope = Scope(function.scope.unit, function.scope)
    run.frame = frame = Frame(scope, function, caller, args.node, heap.mark())
    frame.receiver = receiver or (
        given.get(facts.outline.positional[0].arg) if function.owner and facts.outline.positional else None
    )
    frame.is_result_needed = run.deep or (args.node is not run.dropped and args.node is not caller.unneeded)
    run.fuel -= 1
    try:
        for parameter in facts.outline.named:
            name = parameter.arg
            if name not in given:
                is_open = args.more_keywords or args.more is not None
                default = facts.outline.defaults.get(name)
                given[name] = Opaque(name) if is_open or default is None else run.eval(default)
            elif name in facts.specs:
                given[name] = contracts.refine(run, given[name], facts.specs[name], parameter)
        scope.names.update(given)
        body = function.node.body
        result = leave(run, run.block(body)) if isinstance(body, list) else run.eval(body)
    finally:
        run.frame = caller
    if frame.yields or facts.outline.is_generator:
        return Seq(joins.union(frame.yields) or (UNKNOWN,), False, "")
    return result


def leave(run: Run, falls_off: bool) -> Value:
    """Join the ways out of the present function, and give its result."""
    frame, heap = run.frame, run.heap
    exits = frame.exits
    if falls_off:
        if not exits:
            return NONE
        exits.append(Exit(heap.changes(frame.mark, but=frame.scope.names), frame.guard, NONE))
    variables = dict(frame.scope.names)  # a closure may still need them
    heap.undo(frame.mark)
    for name, value in variables.items():
        if frame.scope.names.get(name) is not value:
            heap.write(frame.scope.names, name, value)
    if not exits:
        return UNKNOWN
    guard = branches.deciding(exits, frame.parent.guard if frame.parent else None) if len(exits) > 1 else None
    joins.merge(heap, frame.mark, [exit_.changes for exit_ in exits], guard)
    result = exits[0].value
    for exit_ in exits[1:]:
        result = joins.join(result, exit_.value, guard)
    return result


def _skip(run: Run, function: Function, facts: Facts, args: Args, receiver: Value | None) -> Value:
    """The body is not followed, so whatever it may have changed is unknown."""
    is_harmless = facts.is_transparent and facts.outline.is_stub
    if not is_harmless:
        for value in args.all():
            placement.escape(run, value)
        if isinstance(receiver, Instance):
            placement.after_unseen_method(run, receiver, function, facts.outline)
        if facts.outline.has_outer_names or (run.deep and facts.outline.changes_arguments):
            _escape_outer_variables(run, function)
    result = presumed(run, function, facts, args.node)
    if not isinstance(result, Opaque):
        return result
    if isinstance(receiver, Instance) and receiver.is_module and args.all():
        opaques.follow(result, args, None)
        return result
    # Used as a device, it would count as a free choice, though it may well follow what the caller has placed.
    return UNKNOWN if run.frame.depth and "device" in function.name.lower() else result


def _beside_arguments(run: Run, function: Function, facts: Facts, args: Args) -> Value:
    for value in args.all():
        if facts.outline.changes_arguments or isinstance(plain(value), Instance):
            placement.escape(run, value)
    spec = facts.specs.get("return")
    placed = [held for held in map(plain, args.all()) if isinstance(held, (Tensor, Device))]
    if spec and spec.kind == "tensor" and placed:
        devices_given = [held for held in placed if isinstance(held, Device)]
        return Tensor((devices_given or placed)[0].where, 0, loose=True)
    return presumed(run, function, facts, args.node)


def _escape_outer_variables(run: Run, function: Function) -> None:
    used = {node.id for node in ast.walk(function.node) if isinstance(node, ast.Name)}
    declared = {n for s in ast.walk(function.node) if isinstance(s, (ast.Global, ast.Nonlocal)) for n in s.names}
    scope: Scope | None = function.scope
    while scope:
        for name in used & scope.names.keys():
            placement.escape(run, scope.names[name])
            if name in declared:
                run.heap.write(scope.names, name, UNKNOWN)
        scope = scope.parent


def presumed(run: Run, function: Function, facts: Facts, node: Located) -> Value:
    spec = facts.specs.get("return") if facts.is_transparent else None
    if spec and spec.example and not spec.is_contract:
        return spec.example
    return opaques.fresh(run, node, f"{function.name}()", f'result of "{function.name}"')
