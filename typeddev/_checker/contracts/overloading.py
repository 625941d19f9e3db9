"""Find the `@overload` that a call means, and the values that an overload fixes for its implementation."""

from __future__ import annotations

import ast

from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.values import FALSE, NONE, TRUE, Args, Const, Dict, Function, Number, Seq, Tensor, Value
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.symbols import overloads
from typeddev._checker.symbols.overloads import DeclaredOverload

_Arguments = dict[int | str, tuple[ast.arg, Value]]  # by position or keyword
_KINDS = {Form.TENSOR: Tensor, Form.SEQUENCE: Seq, Form.TUPLE: Seq, Form.MAPPING: Dict}


def declared(run: Run, function: Function) -> list[DeclaredOverload]:
    """Return a function's overloads, if any of them has a device annotation."""
    found = run.symbols.info(function).overloads
    return found if any(run.symbols.info(function.like(each.signature)).has_contract for each in found) else []


def called(run: Run, function: Function, args: Args, has_receiver: bool) -> Function:
    """Return the function as the overload that surely matches declares it, or else as it is."""
    candidates = declared(run, function)
    if not candidates:
        return function
    is_open = args.more is not None or args.more_keywords
    bound = ((each, _bind(each, args, has_receiver)) for each in (() if is_open else candidates))
    fitting = [(each, given) for each, given in bound if given is not None and _may_fit(run, function, given)]
    if fitting and _is_sure([given for _, given in fitting]) and (joined := fitting[0][0].joined):
        return function.like(joined)
    # In an annotated function, an implementation is followed or counts by its own signature.
    if not run.is_annotated or overloads.is_signature(function.node):
        message = f'it is not known which overload of "{function.name}" this call means'
        require.presume(run, args.node, message, "Annotate the arguments, or pass them one by one", is_declared=True)
    return function


def fixed_values(run: Run, function: Function, overload: DeclaredOverload) -> dict[str, Value]:
    """Return the parameters that have only one value under an overload. `function` is the joined one."""
    defaults = run.symbols.info(function).outline.defaults
    omitted = (name for name in overload.omitted if name in defaults)
    found = {name: run.interpreter.evaluate(run, defaults[name], function.scope) for name in omitted}
    for parameter in run.symbols.info(function).outline.named:
        match overloads.literals(parameter.annotation):
            case [only]:
                constant = NONE if only is None else TRUE if only is True else FALSE if only is False else Const(only)
                found[parameter.arg] = constant
    return found


def _bind(overload: DeclaredOverload, args: Args, has_receiver: bool) -> _Arguments | None:
    """Return None if the arguments do not fit in number or by name."""
    own = overload.signature.args
    positional = [*own.posonlyargs, *own.args][has_receiver:]
    by_name = {each.arg: each for each in (*own.args, *own.kwonlyargs)}
    given: _Arguments = {}
    passed: list[tuple[int | str, Value]] = [*enumerate(args.values), *args.keywords.items()]
    for key, value in passed:
        if isinstance(key, int):
            parameter = positional[key] if key < len(positional) else own.vararg
        else:
            parameter = by_name.get(key, own.kwarg)
        if parameter is None:
            return None
        given[key] = parameter, value
    required = positional[: max(len(positional) - len(own.defaults), 0)]
    required += [each for each, default in zip(own.kwonlyargs, own.kw_defaults, strict=True) if default is None]
    return given if {parameter for parameter, _ in given.values()}.issuperset(required) else None


def _may_fit(run: Run, function: Function, given: _Arguments) -> bool:
    def may_take(annotation: ast.expr | None, value: Value) -> bool:
        if annotation is None or not isinstance(value, (Const, Number, Tensor, Seq, Dict)):
            return True
        if (allowed := overloads.literals(annotation)) is None:
            return _may_be(value, run.symbols.annotation(annotation, function.scope))
        return value.value in allowed if isinstance(value, Const) else isinstance(value, Number) and allowed != [None]

    return all(may_take(parameter.annotation, value) for parameter, value in given.values())


def _may_be(value: Value, annotation: Annotation) -> bool:
    if annotation.form is Form.OPTIONAL:
        return value is NONE or _may_be(value, annotation.parts[0])
    if annotation.form is Form.UNION:
        return any(_may_be(value, part) for part in annotation.parts)
    if isinstance(value, Tensor):  # it is iterable too, but the overloads for sequences are not meant for it
        return annotation is ANY or annotation.form in (Form.TENSOR, Form.PLACE, Form.INSTANCE)
    kind = _KINDS.get(annotation.form)
    return (
        kind is None or isinstance(value, kind) or (kind is Seq and not isinstance(value, Number) and value is not NONE)
    )


def _is_sure(fitting: list[_Arguments]) -> bool:
    """Tell whether no argument could rule out the first of the overloads that may fit, and leave another."""
    first, *others = fitting
    for key, (parameter, value) in first.items():
        is_literal = isinstance(value, Const) and overloads.literals(parameter.annotation) is not None
        spellings = {ast.unparse(each[key][0].annotation or ast.Constant("")) for each in (first, *others)}
        if len(spellings) > 1 and not is_literal:
            return False
    return True
