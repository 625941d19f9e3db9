"""A call, sent on to whatever knows its callee."""

from __future__ import annotations

import ast
import re
from functools import cache
from typing import TYPE_CHECKING

from typeddev._checker import (
    attributes,
    containers,
    contracts,
    expressions,
    functions,
    instances,
    layers,
    library,
    modules,
    opaques,
    operations,
    placement,
    tensors,
)
from typeddev._checker.classes import Class
from typeddev._checker.dispatch import handles
from typeddev._checker.values import (
    ARRAY,
    DEVICE_TEST,
    NUMBER,
    OTHER,
    TEXT,
    UNKNOWN,
    Args,
    Bound,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Maybe,
    Method,
    Opaque,
    Parameter,
    Partial,
    Ref,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    plain,
)
from typeddev._rules import table

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_MAY_RETURN_SELF = re.compile(r"\w+_|to|cpu|cuda|float|type|type_as|contiguous")
_ARRAY_TO_ARRAY = frozenset({"astype", "reshape", "copy", "transpose", "flatten", "ravel", "clip", "repeat", "cumsum"})


@handles(ast.Call)
def _call(run: Run, node: ast.Call) -> Value:
    func = node.func
    if not isinstance(func, ast.Attribute):
        return call(run, run.eval(func), _arguments(run, node))
    owner = run.eval(func.value)
    held = plain(owner)
    if isinstance(held, Tensor):
        result = tensors.call_method(run, held, func.attr, _arguments(run, node))
        is_same = isinstance(result, Tensor) and result.where is held.where and _MAY_RETURN_SELF.fullmatch(func.attr)
        return owner if is_same and isinstance(owner, Parameter) else result
    if isinstance(held, Opaque) and func.attr not in held.parts:
        return opaques.call_method(run, held, func.attr, _arguments(run, node))
    if held is UNKNOWN and func.attr in ("to", "cuda", "cpu", "type_as"):
        moved = tensors.destination(run, None, func.attr, _arguments(run, node))
        return Opaque("moved", moved.where, moved.origin) if moved and moved.where else UNKNOWN
    if held is UNKNOWN:
        placement.unknown_call(run, _arguments(run, node), func.attr)
        return ARRAY if func.attr == "numpy" else NUMBER if func.attr in ("item", "size", "dim") else UNKNOWN
    return call(run, attributes.load(run, owner, func.attr, func), _arguments(run, node))


def _arguments(run: Run, node: ast.Call) -> Args:
    args = Args(node, [])
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            items = containers.iterate(run, run.eval(argument.value), argument)
            if items.exact and args.more is None:
                args.values += items.members
            else:
                args.more = (*(args.more or ()), *items.members)
        elif args.more is None:
            args.values.append(run.eval(argument))
        else:
            args.more = (*args.more, run.eval(argument))
    for keyword in node.keywords:
        value = run.eval(keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
        elif isinstance(mapping := plain(value), Dict):
            args.keywords.update((str(key), member) for key, member in mapping.entries.known.items())
            args.more_keywords = args.more_keywords or bool(mapping.entries.rest)
        else:
            args.more_keywords = True
    return args


def call(run: Run, callee: Value, args: Args) -> Value:
    if isinstance(callee, Maybe):
        callee = callee.value
    if isinstance(callee, Ref):
        return _model_of(callee.name)(run, callee.name, args)
    if isinstance(callee, Instance):
        if callee.is_module:
            return modules.call(run, callee, args)
        if callee.cls and callee.cls.find("__call__"):
            return call(run, attributes.load(run, callee, "__call__", args.node), args)
    elif isinstance(callee, Function):
        return functions.call(run, callee, args)
    elif isinstance(callee, Bound):
        return functions.call(run, callee.function, args, callee.receiver)
    elif isinstance(callee, Opaque):
        return opaques.call(run, callee, args)
    elif isinstance(callee, Class):
        return instances.construct(run, callee, args)
    elif isinstance(callee, Method):
        return _method(run, callee.receiver, callee.name, args)
    elif isinstance(callee, contracts.Promise):
        return contracts.call_promise(run, callee, args)
    elif isinstance(callee, Partial):
        given = callee.args
        keywords, is_open = {**given.keywords, **args.keywords}, given.more_keywords or args.more_keywords
        if given.more is None:
            return call(
                run, callee.function, Args(args.node, [*given.values, *args.values], keywords, args.more, is_open)
            )
    return placement.unknown_call(run, args, "function")


def _method(run: Run, receiver: Value, name: str, args: Args) -> Value:
    if isinstance(receiver, Seq):
        return containers.sequence_method(run, receiver, name, args)
    if isinstance(receiver, Dict):
        return containers.mapping_method(run, receiver, name, args)
    if isinstance(receiver, Tensor):
        return tensors.call_method(run, receiver, name, args)
    if isinstance(receiver, Instance):
        if receiver.is_module:
            return modules.call_method(run, receiver, name, args)
        if receiver.cls is None and receiver.kind in library.METHODS:
            return library.METHODS[receiver.kind](run, receiver, name, args)
        if receiver.cls and receiver.cls.has_unknown_base and name != "__init__":
            placement.escape(run, receiver)
    elif isinstance(receiver, Class):
        forward = receiver.method("forward")
        if forward and receiver.derives_from("autograd.Function"):
            context = [] if receiver.find("setup_context") else [Opaque("ctx")]
            return functions.call(run, forward, args.having([*context, *args.values]))
    elif isinstance(receiver, Const):
        named = expressions.gpu_name(receiver, args.values[0]) if name == "format" and args.values else None
        return named or (Seq((TEXT,), False) if "split" in name else NUMBER if name.endswith("with") else TEXT)
    elif isinstance(receiver, Device):
        return DEVICE_TEST if name.endswith("with") else UNKNOWN
    elif isinstance(receiver, Shape) or (
        receiver is ARRAY and name in ("sum", "mean", "std", "min", "max", "item") and not args.all()
    ):
        return NUMBER
    elif receiver is ARRAY:
        return ARRAY if name in _ARRAY_TO_ARRAY else Seq((OTHER,), False) if name == "tolist" else UNKNOWN
    return placement.unknown_call(run, args, name)


@cache
def _model_of(name: str) -> library.FunctionModel:
    if name in library.FUNCTIONS:
        return library.FUNCTIONS[name]
    if library.layer_name(name):
        return layers.construct
    if name.startswith("torch.Tensor."):
        return _unbound_tensor_method
    if name.startswith("torch.nn.") and library.layer_name(name.rpartition(".")[0]):
        return _unbound_module_method
    if name.startswith("torch.") and table.operation(name):
        return operations.apply
    return next((model for pattern, model in library.FAMILIES if pattern.fullmatch(name)), placement.library_call)


def _unbound_tensor_method(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0) or UNKNOWN) or Tensor(None)
    return tensors.call_method(run, tensor, name.rpartition(".")[2], args.having(args.values[1:]))


def _unbound_module_method(run: Run, name: str, args: Args) -> Value:
    receiver = plain(args.get(0) or UNKNOWN)
    if isinstance(receiver, Instance) and receiver.is_module:
        return modules.call_method(run, receiver, name.rpartition(".")[2], args.having(args.values[1:]))
    return placement.unknown_call(run, args, name)
