"""The built-in functions that look at objects and their types."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import fields
from typeddev._checker.domain import joins
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Instance,
    Maybe,
    Number,
    Opaque,
    Ref,
    Seq,
    Super,
    Tensor,
    Untyped,
    Value,
    constant,
    is_plain,
    module_device,
    unwrap,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes
from typeddev._checker.objects import computed_names, containers, effects, type_tests, unseen
from typeddev._checker.pytorch import nn_module
from typeddev._checker.source import syntax

MODELS = Models()
_ANY_FUNCTIONAL = Ref("<function of torch.nn.functional>")
_ANY_MEMBER = {"torch.nn": unseen.MODULE_CLASS, "torch.nn.functional": _ANY_FUNCTIONAL}


@MODELS.functions(_ANY_FUNCTIONAL.name)
def _any_functional(run: Run, name: str, args: Args) -> Value:
    """Call one of `torch.nn.functional`. Where all that it is given is on one device, its result is there too."""
    result, first = unseen.call(run, args, "function"), unwrap(args.get(0) or UNKNOWN)
    return Tensor(first.device, origin=first.origin) if isinstance(first, Tensor) else result


@MODELS.functions("super")
def _super(run: Run, name: str, args: Args) -> Value:
    frame = run.frame
    owner = args.get(0) or (frame.function.owner if frame.function else None)
    receiver = args.get(1) or frame.receiver
    return Super(receiver, owner) if receiver and isinstance(owner, Class) else UNKNOWN


@MODELS.functions("type")
def _type(run: Run, name: str, args: Args) -> Value:
    first = args.get(0)
    if run.is_thorough and (isinstance(first, Dict) or (isinstance(first, Seq) and first.kind and not first.fields)):
        return Ref(first.kind if isinstance(first, Seq) else "dict")
    return first.cls if isinstance(first, Instance) and first.cls and len(args.values) == 1 else UNKNOWN


@MODELS.functions("exec", "globals", "locals", "vars")
def _reflection(run: Run, name: str, args: Args) -> Value:
    """Model a builtin that reaches variables by name.

    Any variable may be overridden, as by a script that reads its settings so.
    """
    if name == "vars" and isinstance(args.get(0), Opaque):
        return unseen.call_opaque(run, Opaque(name), args, name)
    if name == "vars":
        return unseen.call(run, args, name)
    names = run.frame.scope.names
    for variable, value in list(names.items()):
        if isinstance(value, Const):
            other = Opaque(variable, run.extent) if isinstance(value.value, str) else Untyped(variable)
            run.heap.write(names, variable, NUMBER if containers.is_numeric(value) else other)
    return UNKNOWN


@MODELS.functions("getattr")
def _getattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, default = unwrap(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2)
    if not isinstance(attribute, str) or not attribute.isidentifier():
        if isinstance(owner, Opaque) and all(map(is_plain, owner.parts.values())):
            return joins.join(Opaque("getattr()"), default or OTHER)
        if isinstance(owner, Ref) and owner.name in _ANY_MEMBER and run.frame.scope.file.imports_typeddev:
            return joins.join_all([_ANY_MEMBER[owner.name], *filter(None, [default])])
        wanted = computed_names.pattern(syntax.argument(args.node, 1))
        if (
            run.is_thorough
            and isinstance(owner, Instance)
            and (found := computed_names.read(run, owner, wanted, args.node))
        ):
            return containers.any_member([*found, *filter(None, [default])])
        if isinstance(owner, Instance) and not isinstance(module_device(owner), InferredDevice):
            effects.escape(run, owner)
        return Untyped("getattr()")
    value = attributes.load(run, owner, attribute, args.node)
    return joins.join(value, default) if default and isinstance(value, Untyped) else value


@MODELS.functions("setattr", "object.__setattr__")
def _setattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, value = unwrap(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2) or UNKNOWN
    if isinstance(attribute, str):
        attributes.store(run, owner, attribute, value, args.node)
    elif isinstance(owner, Instance) and owner.is_module:
        nn_module.store_unnamed(run, owner, value, syntax.argument(args.node, 1), args.node)
    else:
        unseen.call(run, args, name)
    return NONE


@MODELS.functions("hasattr")
def _hasattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute = unwrap(args.get(0) or UNKNOWN), constant(args.get(1))
    if isinstance(owner, Tensor) and attribute in ("to", "cuda", "cpu", "detach", "device", "numpy"):
        return NUMBER if isinstance(args.get(0), Maybe) else Const(True)
    if isinstance(owner, Instance) and owner.is_module and isinstance(attribute, str):
        answer = fields.has_attribute(run, owner, attribute)
        return NUMBER if answer is None else Const(answer)
    is_builtin = isinstance(owner, (Dict, Const)) or (isinstance(owner, Seq) and owner.kind == "list")
    return Const(False) if is_builtin and attribute in ("to", "cuda", "cpu", "detach", "_fields") else NUMBER


@MODELS.functions("isinstance", "torch.is_tensor")
def _isinstance(run: Run, name: str, args: Args) -> Value:
    value = args.get(0) or UNKNOWN
    kinds = Ref("torch.Tensor") if name == "torch.is_tensor" else args.get(1) or UNKNOWN
    choices = type_tests.listed(kinds)
    if run.is_thorough and isinstance(value, Tensor) and value.rank.may_be_number:
        value = joins.either([value.shaped(value.rank._replace(may_be_number=False)), NUMBER])
        if isinstance(variable := syntax.argument(args.node, 0), ast.Name):
            run.interpreter.rebind(run, variable, value)
    if isinstance(value, Untyped) and any(getattr(kind, "name", "") in type_tests.ARRAY_TYPES for kind in choices):
        value.is_type_tested |= not value.used_as_tensor and not run.frame.depth
    # A parameter that is only taken to be like its default may be of any class that the code asks about.
    is_guess = isinstance(value, Number) and not all(getattr(k, "name", "") in type_tests.ARRAY_TYPES for k in choices)
    answer = (
        None if type(value) is Maybe or (is_guess and not run.is_thorough) else type_tests.is_instance(value, kinds)
    )
    return NUMBER if answer is None else Const(answer)
