"""Pair each of torch's signatures with the rule that governs it, and fill in the types that torch leaves out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tools.stubs.signature import Parameter, Passing, Signature
from tools.stubs.spelling import union
from typeddev._rules.model import Kind, Overload, Param, Role, Takes
from typeddev._rules.notation import TENSOR_ROLES

TENSOR = re.compile(r"(?<![\w.])Tensor\b(?!\[)")

_TAKES = {
    Takes.INT: "int",
    Takes.INTS: "int | Sequence[int]",
    Takes.FLOAT: "complex",
    Takes.FLOATS: "Sequence[float]",
    Takes.BOOL: "bool",
    Takes.STR: "str",
    Takes.DTYPE: "torch.dtype",
}
_KINDS = {Kind.TENSOR: "Tensor", Kind.TENSORS: "tuple[Tensor, ...]"}


@dataclass(frozen=True)
class Match:
    signature: Signature
    rule: Overload
    params: dict[str, Param]  # by the signature's names, for the parameters that take tensors

    def named(self, rule_name: str) -> str:
        return next((name for name, param in self.params.items() if param.name == rule_name), "")


def match(signatures: Sequence[Signature], rules: Sequence[Overload], is_method: bool = False) -> list[Match]:
    """Where torch declares no signature, each rule gives one."""
    bound = {param.name for rule in rules for param in rule.params if param.role is Role.SAME}
    rules = [rule._replace(params=tuple(_cautious(param, rule, bound) for param in rule.params)) for rule in rules]
    if not signatures:
        return [_match(_from_rule(rule, is_method), rule) for rule in rules]
    # Torch's `__eq__` falls back on any object, which would let a tensor from any device in.
    signatures = [s for s in signatures if s.parameters[-1:] != (Parameter("other", "object"),)]
    return [_match(signature, max(rules, key=lambda rule: _fit(signature, rule))) for signature in signatures]


def _match(signature: Signature, rule: Overload) -> Match:
    pairs = _pairs(signature, rule)
    parameters = tuple(_typed(parameter, pairs.get(parameter.name)) for parameter in signature.parameters)
    params = {
        parameter.name: pairs.get(parameter.name) or Param(parameter.name, Role.SAME)
        for parameter in parameters
        if TENSOR.search(parameter.annotation) or (parameter.name == "self" and "self" in pairs)
    }
    # Torch declares `split_copy` and its kin only in the `out=` form, which returns nothing.
    is_declared = signature.returns not in ("", "Any") and (signature.returns != "None" or not signature.get("out"))
    returns = signature.returns if is_declared else _results(rule)
    return Match(Signature(parameters, returns), rule, params)


def _cautious(param: Param, rule: Overload, bound: set[str]) -> Param:
    """Where it cannot tell, the table errs towards silence, and this tier towards refusing.

    So a tensor is not free here if that was not measured, if the measured call may have ignored it, or if another
    overload binds it. Nor is a CPU scalar excused where that depends on the other tensors' shapes.
    """
    if rule.all_scalars and param.role is Role.CPU_SCALAR:
        return param._replace(role=Role.SAME)
    is_doubtful = not rule.measured or rule.results[0].kind is Kind.UNKNOWN or param.optional or param.name in bound
    is_followed = any(result.follows == param.name for result in rule.results)
    return param._replace(role=Role.SAME) if param.role is Role.FREE and is_doubtful and not is_followed else param


def _pairs(signature: Signature, rule: Overload) -> dict[str, Param]:
    """By name, or else by position: torch's stubs and its parser do not always agree on a name."""
    by_name = {param.name: param for param in rule.params}
    by_position = {
        parameter.name: param
        for parameter, param in zip(signature.parameters, rule.params, strict=False)
        if parameter.passing is not Passing.KEYWORD and signature.get(param.name) is None
    }
    return {p.name: param for p in signature.parameters if (param := by_name.get(p.name) or by_position.get(p.name))}


def _fit(signature: Signature, rule: Overload) -> int:
    pairs = _pairs(signature, rule)
    score = -3 * sum(not param.optional and param not in pairs.values() for param in rule.params)
    for parameter in signature.parameters:
        if (param := pairs.get(parameter.name)) is None:
            score -= 0 if parameter.default else 3
        elif parameter.annotation and bool(TENSOR.search(parameter.annotation)) != (param.role in TENSOR_ROLES):
            score -= 4
        else:
            # A rule that needs `out=` does not speak for the call without it.
            score += (
                -1 if parameter.default and not param.optional and param.keyword_only else param.name == parameter.name
            )
    return score


def _typed(parameter: Parameter, param: Param | None) -> Parameter:
    if parameter.name == "self" and not parameter.annotation:
        return parameter
    annotation = parameter.annotation
    # The `data` of `new_tensor` may be of any kind.
    if not annotation or (annotation == "Any" and param and parameter.name != "data"):
        annotation = _from_param(param) if param else "Any"
        if annotation == "Any" and parameter.default in ("True", "False"):
            annotation = "bool"
    # Lists are invariant, so `list[Tensor]` would refuse a list of scalars or of parameters.
    annotation = re.sub(
        r"tuple\[(Tensor(?: \| None)?), \.\.\.\]|list\[(Tensor(?: \| None)?|int)\]", _sequence, annotation
    )
    return replace(parameter, annotation=union(annotation, *["None"] * (parameter.default == "None")))


def _sequence(found: re.Match[str]) -> str:
    return f"Sequence[{found[1] or found[2]}]"


def _from_param(param: Param) -> str:
    if param.role in TENSOR_ROLES:
        if param.variadic:
            return "Tensor"
        return "Sequence[Tensor]" if param.many else "Tensor"
    by_role = {Role.DEVICE: "torch.device", Role.GENERATOR: "torch.Generator"}
    by_name = {"layout": "torch.layout", "memory_format": "torch.memory_format"}
    return by_role.get(param.role) or _TAKES.get(param.takes) or by_name.get(param.name, "Any")


def _from_rule(rule: Overload, is_method: bool) -> Signature:
    parameters = [Parameter("self", "")] if is_method else []
    for param in rule.params[is_method:]:
        passing = Passing.VARIADIC if param.variadic else Passing.KEYWORD if param.keyword_only else Passing.EITHER
        annotation = _from_param(param)
        has_default = param.optional and not param.variadic
        if has_default and param.takes is not Takes.BOOL:
            annotation = union(annotation, "None")
        parameters.append(Parameter(param.name, annotation, "..." * has_default, passing))
    return Signature(tuple(parameters), "")


def _results(rule: Overload) -> str:
    types = [_KINDS.get(result.kind, "Any") for result in rule.results]
    return types[0] if len(types) == 1 else f"tuple[{', '.join(types)}]"
