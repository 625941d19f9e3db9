"""Rules derived from the signatures of functions written in Python. Only the first tensor is presumed bound."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch

from typeddev._rules.model import Kind, Overload, Param, Result, Role, Takes

UNANNOTATED_TENSORS = {"self", "input", "tensor", "hx"}
MANY = re.compile(r"\b(list|tuple|Sequence|Iterable)\[[^]]*Tensor", re.IGNORECASE)
BY_NAME = {"generator": Role.GENERATOR, "device": Role.DEVICE}


def annotated_rule(function: Callable[..., Any]) -> tuple[Overload, ...]:
    closure = inspect.getclosurevars(function).nonlocals
    if "if_true" not in closure:
        return (annotated_overload(function),)
    # torch's `boolean_dispatch`: one flag changes what is returned, and a rule cannot depend on a value.
    plain = annotated_overload(closure["if_false"])
    without_flag = tuple(param for param in plain.params if param.name != closure["arg_name"])
    return plain._replace(params=without_flag), plain._replace(results=(Result(Kind.UNKNOWN),))


def annotated_overload(function: Callable[..., Any]) -> Overload:
    signature = inspect.signature(function)
    params: list[Param] = []
    for parameter in signature.parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            param = _param(parameter)
            if param.role is Role.FREE and not param.many and not any(p.role is Role.SAME for p in params):
                param = param._replace(role=Role.SAME)
            params.append(param)
    results = _results(annotation_text(signature.return_annotation))
    in_place = function.__name__.endswith("_") and results[0].kind is Kind.TENSOR and params[0].role is Role.SAME
    return Overload(tuple(params), results, in_place)


def annotation_text(annotation: Any) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    text = annotation.__name__ if type(annotation) in (type, type(torch.Tensor)) else str(annotation)
    return text.replace("_tensor_or_tensors", "Iterable[Tensor]").replace("torch.", "")


def _param(parameter: inspect.Parameter) -> Param:
    text = annotation_text(parameter.annotation)
    variadic = parameter.kind is parameter.VAR_POSITIONAL
    optional = variadic or parameter.default is not parameter.empty
    param = Param(parameter.name, Role.OTHER, False, optional, parameter.kind is parameter.KEYWORD_ONLY, variadic)
    if parameter.name in BY_NAME:
        return param._replace(role=BY_NAME[parameter.name])
    if ("Tensor" in text and "Callable" not in text) or (not text and parameter.name in UNANNOTATED_TENSORS):
        return param._replace(role=Role.FREE, many=variadic or bool(MANY.search(text)), takes=Takes.TENSOR)
    is_number = re.search(r"\b(int|float)\b", text) or type(parameter.default) in (int, float)
    return param._replace(role=Role.NUMBER) if is_number else param


def _results(text: str) -> tuple[Result, ...]:
    if re.fullmatch(r"tuple\[Tensor(, Tensor)+\]", text):
        return (Result(Kind.TENSOR),) * text.count("Tensor")
    kinds = {"Tensor": Kind.TENSOR, "list[Tensor]": Kind.TENSORS, "tuple[Tensor, ...]": Kind.TENSORS}
    kinds |= {"int": Kind.NUMBER, "float": Kind.NUMBER, "bool": Kind.NUMBER, "None": Kind.OTHER, "str": Kind.OTHER}
    return (Result(kinds.get(text, Kind.UNKNOWN)),)
