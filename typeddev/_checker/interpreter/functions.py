"""Calls of functions in the checked code: hold them to their annotations, and follow the body if that is worth it."""

from __future__ import annotations

from functools import partial

from typeddev import _codes
from typeddev._checker.contracts import injection, overloading, promises, signatures
from typeddev._checker.domain import conditions, joins
from typeddev._checker.domain.annotations import ANY, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.joins import FlowEnd
from typeddev._checker.domain.values import (
    ALL_ON,
    DTYPE,
    NONE,
    UNKNOWN,
    Args,
    Array,
    Bound,
    Choice,
    Const,
    DeviceValue,
    Dict,
    DType,
    Function,
    Instance,
    Number,
    Partial,
    Ref,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    clock,
    module_device,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import CallSite, Remark
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Exit, Frame, Run
from typeddev._checker.interpreter import inlining, module_uses, summaries
from typeddev._checker.objects import aliases, caches, effects, unseen, untyped
from typeddev._checker.report import Note
from typeddev._checker.source.outlines import FunctionOutline
from typeddev._checker.symbols import overloads
from typeddev._checker.symbols.function_info import FunctionInfo, Wrapping, gives_back_its_argument


def call(run: Run, function: Function, args: Args, receiver: Value | None = None, follow: bool = True) -> Value:
    """Call a function. For a proof, that is each definition of it that another branch may have made instead."""
    variants = overloads.variants(function, run.symbols.names) if run.is_thorough else []
    if not variants:
        return _call(run, function, args, receiver, follow)
    calls = (partial(_call, run, function.like(each), args, receiver, follow) for each in (*variants, function.node))
    return joins.join_all([run.perhaps(each) for each in calls])


def _call(run: Run, function: Function, args: Args, receiver: Value | None, follow: bool) -> Value:
    info = run.symbols.info(function)
    if info.overloads:
        function = overloading.called(run, function, args, receiver is not None)
        info = run.symbols.info(function)
    given = bind(function, info, args, receiver)
    run.note_call(function, given)
    if info.wrapping > Wrapping.OBSCURES or (info.wrapping is Wrapping.OBSCURES and info.has_contract):
        require.unfollowed(run, args.node, f'"{function.name}", whose decorator may change its signature,')
        if info.wrapping is Wrapping.HIDES or info.has_contract:
            return _skip(run, function, info, args, receiver)
    wrapped = args.get(0)
    if isinstance(wrapped, Function) and run.symbols.info(wrapped).has_contract and gives_back_its_argument(function):
        return wrapped
    if _is_left_to_subclasses(run, info, receiver):
        return FAILED
    promised = None
    if info.has_contract:
        bindings = signatures.check_call(run, function, info, given, args, receiver)
        if bindings is None:
            return FAILED
        promised = signatures.result(run, function, info, bindings, args.node)
        _check_result_is_kept(run, function, info, args, promised)
    result, start = None, clock.now
    if follow and inlining.may_tell_something(run, function, info, args, receiver):
        has_own_proof = info.has_contract and not (function.scope.parent or run.frame.is_proved_apart)
        with run.sparing(run.is_thorough and has_own_proof):
            if receiver is None or isinstance(receiver, Class):
                result = summaries.call(run, function, info, given, args, enter)
            if result is None and inlining.is_worth_it(run, function, info, args, receiver):
                result = enter(run, function, info, given, args, receiver)
    injection.check_call(run, function, given, receiver, args.node)
    if result is None:
        if not info.has_contract and _may_see_tensors(args, receiver):
            require.unfollowed(run, args.node, f'"{function.name}"')
        result = _skip(run, function, info, args, receiver)
    if isinstance(result, DType) and any(map(_is_device, args.all())):
        return DTYPE  # a helper that picks a dtype for a device presumably knows what the device lacks
    if "return" in info.inherited and _departs(result, promised):
        promised = None
    if isinstance(promised, Tensor) and isinstance(result, Tensor) and result.rank.is_flat and receiver is None:
        promised = promised.shaped(result.rank) if promised.device is CPU else promised
    if promised:
        aliases.link(promised, result, start)
    is_closure = isinstance(promised, promises.Promise) and isinstance(result, (Function, Bound, Partial))
    if promised and is_closure and any(getattr(each, "is_module", False) for each in given.values()):
        promised = Choice(((promised, ()), (result, ())))  # it keeps its signature only until that module moves
    result = promised or (result if info.wrapping is Wrapping.KEEPS else _presumed(run, function, info, args, receiver))
    if info.annotations.get("return", ANY).form is Form.MODULE and run.frame.scope.file.imports_typeddev:
        result = _as_module(run, function, args, result)
    elif run.is_thorough and info.annotations.get("return", ANY).makes_modules and not isinstance(result, (Class, Ref)):
        result = unseen.MODULE_CLASS
    return caches.recalled(run, function.name, result, given.values()) if info.is_memoised else result


def _is_left_to_subclasses(run: Run, info: FunctionInfo, receiver: Value | None) -> bool:
    """Tell whether an annotated method calls an abstract one. It is checked again for each class that supplies that."""
    if not run.is_thorough or info.has_contract or not isinstance(receiver, Instance) or not info.outline.is_abstract:
        return False
    root = run.frame
    while root.parent and root.parent.function:
        root = root.parent
    entry = root.function
    if entry is None or root.receiver is not receiver or entry.name == "__init__":
        return False
    return run.symbols.info(entry).has_contract and (root.parent is None or root.parent.receiver is receiver)


def _departs(result: Value, promised: Value | None) -> bool:
    """Tell whether a body is seen to give something else than the signature that it inherits, on purpose."""
    if isinstance(promised, Tensor) and isinstance(result, (Seq, Dict, Array, Number)):
        return True
    return isinstance(result, Tensor) and result.device is CPU and signatures.is_by_choice(result)


def _as_module(run: Run, function: Function, args: Args, result: Value) -> Value:
    """Take a function at its word that its result, if nothing else is known of it, is a module."""
    if result is UNKNOWN:
        result = untyped.fresh(run, args.node, f"{function.name}()", f'result of "{function.name}"')
    if type(result) is Untyped:
        result.is_module = True
    return result


def _is_device(value: Value) -> bool:
    return isinstance(unwrap(value), DeviceValue) or getattr(value, "names_device", False)


def _may_see_tensors(args: Args, receiver: Value | None) -> bool:
    return receiver is not None or not all(isinstance(value, (Const, Number, Ref, DType)) for value in args.all())


def _check_result_is_kept(run: Run, function: Function, info: FunctionInfo, args: Args, promised: Value | None) -> None:
    """Report a dropped result of a record's own `to()`.

    A record's own `to()` that only returns a copy moves nothing, as a tensor's.
    """
    is_move = function.name in ("to", "cuda", "cpu") and args.node is run.dropped
    if is_move and isinstance(promised, Instance) and not promised.is_module and info.outline.only_returns:
        message = f'The result of ".{function.name}()" is dropped, so the object stays where it is'
        require.remark(run, args.node, message, Remark(_codes.UNUSED_MOVE, (Note("It returns a copy; keep that"),)))


def bind(function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> dict[str, Value]:
    """Return the arguments that were given, by parameter."""
    values = [receiver, *args.values] if receiver else args.values
    given = {parameter.arg: value for parameter, value in zip(info.outline.positional, values, strict=False)}
    arguments = function.node.args
    if arguments.vararg:
        rest = tuple(values[len(info.outline.positional) :])
        given[arguments.vararg.arg] = Seq((*rest, *(args.more or ())), args.more is None, "tuple")
    surplus: dict[object, Value] = {}
    if args.keywords:
        for name, value in args.keywords.items():
            if name in info.outline.names:
                given[name] = value
            else:
                surplus[name] = value
    if arguments.kwarg:
        given[arguments.kwarg.arg] = Dict(surplus, tuple(untyped.spread_keywords(args)))
    return given


def enter(
    run: Run,
    function: Function,
    info: FunctionInfo,
    given: dict[str, Value],
    args: Args,
    receiver: Value | None,
    is_inherited: bool = False,
) -> Value:
    """Follow the body in a new frame. An inherited method's own proof does not count for a subclass."""
    caller, outline = run.frame, info.outline
    scope = Scope(function.scope.file, function.scope)
    scope.date()
    run.frame = frame = Frame(scope, function, run.heap.mark(), caller)
    frame.calls = (*caller.calls, CallSite(caller.scope.file, args.node, function.name))
    frame.is_proved_apart = caller.is_proved_apart or (
        info.has_contract and not (function.scope.parent or is_inherited)
    )
    frame.receiver = receiver or (
        given.get(outline.positional[0].arg) if function.owner and outline.positional else None
    )
    run.fuel -= 1
    try:
        for parameter in outline.named:
            name = parameter.arg
            if name not in given:
                is_open = args.more_keywords or args.more is not None
                default = outline.defaults.get(name)
                if is_open or default is None:
                    written = info.annotations.get(name, ANY)
                    is_told = written is not ANY and not written.is_contract
                    given[name] = injection.module_class(run, function, parameter) or (
                        promises.assume(run, written, name, parameter, {})
                        if is_told
                        else _from_starred(run, function, name, args)
                    )
                elif run.is_thorough and not info.has_contract and outline.keeps_filling(name):
                    given[name] = Untyped(name)
                else:
                    given[name] = function.defaults[name] if function.defaults else run.eval(default)
            elif name in info.annotations:
                given[name] = signatures.refine(given[name], info.annotations[name])
            if isinstance(value := given[name], Untyped):
                untyped.note_keyword(value, name)
        scope.names.update(given)
        body = function.node.body
        result = leave(run, run.block(body)) if isinstance(body, list) else run.eval(body)
    finally:
        run.frame = caller
    if frame.yields or outline.is_generator:
        return Seq(joins.union(frame.yields) or (UNKNOWN,), False, "")
    return result


def _from_starred(run: Run, function: Function, name: str, args: Args) -> Value:
    """Give the value of a parameter that only starred arguments or its default can fill."""
    spread = [*(args.more or ()), *untyped.spread_keywords(args)] if run.is_thorough else []
    if spread and all(ALL_ON in getattr(each, "parts", ()) for each in spread):
        written = run.symbols.info(function).outline.defaults.get(name)
        default = [function.defaults[name] if function.defaults else run.eval(written)] if written else []
        return joins.join_all([*spread, *default])
    value = Untyped(name)
    untyped.follow(value, Args(args.node, list(args.more or ())))
    return value


def leave(run: Run, falls_off: bool) -> Value:
    """Join the ways out of the present function, and give its result."""
    frame, heap = run.frame, run.heap
    exits = frame.exits
    if falls_off:
        if not exits:
            return NONE
        exits.append(Exit(heap.changes(frame.mark, but=frame.scope.names), frame.condition, NONE))
    variables = dict(frame.scope.names)  # a closure may still need them
    heap.undo(frame.mark)
    for name, value in variables.items():
        if frame.scope.names.get(name) is not value:
            heap.write(frame.scope.names, name, value)
    if not exits:
        return UNKNOWN
    base = frame.parent.condition if frame.parent else None
    met = [conditions.since(each.condition, base) if len(exits) > 1 else () for each in exits]
    joins.merge(heap, frame.mark, [FlowEnd(each.changes, path) for each, path in zip(exits, met, strict=True)])
    return joins.join_paths([(each.value, path) for each, path in zip(exits, met, strict=True)])


def _skip(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> Value:
    """Pass over a call whose body is not followed, so that whatever it may have changed is unknown."""
    if not (info.wrapping is Wrapping.KEEPS and info.outline.is_stub):
        lent = bind(function, info, args, receiver) if info.has_contract and info.wrapping is Wrapping.KEEPS else {}
        kept = {value for name, value in lent.items() if _leaves_in_place(run, function, name, value)}
        for value in args.all():
            if value not in kept or args.all().count(value) > 1:
                effects.escape(run, value)
        if isinstance(receiver, Instance):
            effects.after_unseen_method(run, receiver, function, info)
        if info.outline.outer_names or (run.is_program and info.outline.changes_arguments):
            _escape_outer_variables(run, function, info.outline)
    return _presumed(run, function, info, args, receiver)


def _leaves_in_place(run: Run, function: Function, name: str, value: Value) -> bool:
    """Tell whether a function's source shows that it does not move a module that it is given."""
    if not (run.is_thorough and isinstance(value, Instance) and value.is_module):
        return False
    return not module_uses.Uses(run, value).may_move(function, name)


def _escape_outer_variables(run: Run, function: Function, outline: FunctionOutline) -> None:
    scope: Scope | None = function.scope
    while scope:
        for name in sorted(outline.variables & scope.names.keys()):
            effects.escape(run, scope.names[name])
            if name in outline.outer_names:
                run.heap.write(scope.names, name, UNKNOWN)
        scope = scope.parent


def _presumed(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> Value:
    annotation = info.annotations.get("return", ANY) if info.wrapping is Wrapping.KEEPS else ANY
    result = untyped.fresh(run, args.node, f"{function.name}()", f'result of "{function.name}"')
    if isinstance(receiver, Instance) and receiver.is_module and function.name == "forward":
        untyped.follow(result, args, module_device(receiver), by_module=True)
    elif not info.outline.may_leave_device:
        untyped.follow(result, args)
    return signatures.refine(result, annotation)
