"""The built-in functions that look at objects and their types."""

from __future__ import annotations

from typeddev._checker.domain import joins, qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import InferredDevice, UnknownDevice
from typeddev._checker.domain.values import (
    ESCAPED,
    MAY_ALIAS,
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Array,
    Const,
    DeviceValue,
    Dict,
    Instance,
    Maybe,
    Number,
    Parameter,
    Ref,
    Seq,
    Super,
    Tensor,
    Untyped,
    Value,
    constant,
    module_device,
    unwrap,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes
from typeddev._checker.objects import containers, effects, unseen
from typeddev._checker.pytorch import nn_module

MODELS = Models()
_ARRAY_TYPES = ("torch.Tensor", "numpy.ndarray")
_SIMPLE_TYPES = {"int", "float", "bool", "str", "bytes", "list", "tuple", "dict", "set", *_ARRAY_TYPES}


@MODELS.functions("super")
def _super(run: Run, name: str, args: Args) -> Value:
    frame = run.frame
    owner = args.get(0) or (frame.function.owner if frame.function else None)
    receiver = args.get(1) or frame.receiver
    return Super(receiver, owner) if receiver and isinstance(owner, Class) else UNKNOWN


@MODELS.functions("type")
def _type(run: Run, name: str, args: Args) -> Value:
    first = args.get(0)
    return first.cls if isinstance(first, Instance) and first.cls and len(args.values) == 1 else UNKNOWN


@MODELS.functions("exec", "globals", "locals", "vars")
def _reflection(run: Run, name: str, args: Args) -> Value:
    """Any variable may be overridden, as by a script that reads its settings so."""
    if name == "vars":
        return unseen.call(run, args, name)
    names = run.frame.scope.names
    for variable, value in list(names.items()):
        if isinstance(value, Const):
            run.heap.write(names, variable, NUMBER if containers.is_numeric(value) else Untyped(variable))
    return UNKNOWN


@MODELS.functions("getattr")
def _getattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, default = unwrap(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2)
    if not isinstance(attribute, str) or not attribute.isidentifier():
        if isinstance(owner, Instance) and not isinstance(module_device(owner), InferredDevice):
            effects.escape(run, owner)
        return Untyped("attribute()")
    value = attributes.load(run, owner, attribute, args.node)
    return joins.join(value, default) if default and isinstance(value, Untyped) else value


@MODELS.functions("setattr", "object.__setattr__")
def _setattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, value = unwrap(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2) or UNKNOWN
    if isinstance(attribute, str):
        attributes.store(run, owner, attribute, value, args.node)
    elif isinstance(owner, Instance) and owner.is_module:
        nn_module.store_unnamed(run, owner, value)
    else:
        unseen.call(run, args, name)
    return NONE


@MODELS.functions("hasattr")
def _hasattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute = unwrap(args.get(0) or UNKNOWN), constant(args.get(1))
    if isinstance(owner, Tensor) and attribute in ("to", "cuda", "cpu", "detach", "device", "numpy"):
        return Const(True)
    return NUMBER


@MODELS.functions("isinstance", "torch.is_tensor")
def _isinstance(run: Run, name: str, args: Args) -> Value:
    value = args.get(0) or UNKNOWN
    kinds = Ref("torch.Tensor") if name == "torch.is_tensor" else args.get(1) or UNKNOWN
    if isinstance(value, Maybe) or (isinstance(value, Tensor) and isinstance(value.device, UnknownDevice)):
        return NUMBER
    choices = kinds.items.members if isinstance(kinds, Seq) else (kinds,)
    if isinstance(value, Untyped) and any(getattr(kind, "name", "") in _ARRAY_TYPES for kind in choices):
        value.is_type_tested |= not value.used_as_tensor and not run.frame.depth
    answers = [_is_a(value, kind) for kind in choices]
    return Const(True) if True in answers else NUMBER if None in answers or not answers else Const(False)


def _is_a(value: Value, kind: Value) -> bool | None:
    name = kind.name if isinstance(kind, Ref) else ""
    name = "torch.Tensor" if name == "typeddev.Tensor" else name
    layer = qualnames.layer_name(name)
    is_closed = name in _SIMPLE_TYPES or bool(layer)
    if isinstance(value, (Tensor, Parameter)):
        return name == "torch.Tensor" if is_closed or name.startswith("typing.") else None
    if isinstance(value, Instance) and ESCAPED not in value.attrs and MAY_ALIAS not in value.attrs:
        if isinstance(kind, Class):
            return any(cls.node is kind.node for cls in value.cls.mro) if value.cls else False
        if value.cls and value.cls.has_unknown_base:
            return None
        if layer and value.is_module and value.kind != "Pretrained":
            return (
                True if layer in ("Module", value.kind) else None if layer[0] == "_" or layer in value.kind else False
            )
        return False if name in ("torch.Tensor", "numpy.ndarray", "str", "int", "float") else None
    if isinstance(value, Seq) and value.kind and is_closed:
        return name == value.kind
    if isinstance(value, Dict) and is_closed:
        return name == "dict"
    if isinstance(value, Array) and is_closed:
        return name == "numpy.ndarray"
    if isinstance(value, Const) and is_closed:
        return name == type(value.value).__name__ or (name == "int" and isinstance(value.value, bool))
    return False if isinstance(value, (Number, Seq, DeviceValue)) and name in _ARRAY_TYPES else None
