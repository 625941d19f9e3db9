"""The stub of `Tensor`, `Scalar`, `Device` and the named results."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tools.stubs import template
from tools.stubs.matching import TENSOR, Match
from tools.stubs.operations import matches, operations
from tools.stubs.placing import METHOD, OTHER, OWN, named_fields, place, result_class
from tools.stubs.signature import Signature, define, unshadow
from typeddev._rules.model import Kind, RankRule, Result, ResultPlace, Role

# Methods of these names hide the builtins, and the module, within the class.
_SHADOWED = ("bool", "float", "int")
_FOLLOWS_OPERANDS = (RankRule.FIRST, RankRule.BROADCAST)


def tensors_stub(owners: Iterable[str]) -> list[str]:
    """`owners` are the namespaces whose named results need classes."""
    moves = {cls: template.fill("moves", cls=[cls]) for cls in ("Tensor", "Scalar")}
    by_hand = template.defined(moves["Tensor"]) | template.defined(template.read("tensors").splitlines(), "    ")
    methods = {name: matched for name, matched in matches("Tensor").items() if name not in by_hand}
    tensor = [*moves["Tensor"], *_properties(by_hand)]
    scalar = moves["Scalar"]
    for name, matched in methods.items():
        general = [signature for each in matched for signature in place(each, METHOD)]
        tensor += define(name, general)
        if any(map(_keeps_rank, matched)):
            scalar += define(name, _on_scalar(matched))
    lines = template.fill(
        "tensors",
        tensor_members=template.indented(tensor),
        scalar_members=template.indented(scalar),
        results=[line for fields in result_shapes(owners) for line in _result(fields)],
    )
    return [unshadow([line], _SHADOWED)[0] if line.startswith(" ") else line for line in lines]


def result_shapes(owners: Iterable[str]) -> list[tuple[str, ...]]:
    everything = (each for owner in owners for matched in matches(owner).values() for each in matched)
    return sorted({fields for each in everything if (fields := named_fields(each))})


def _properties(by_hand: set[str]) -> Iterator[str]:
    for name, operation in operations("Tensor"):
        if operation.is_property and operation.overloads[0].results[0].kind is Kind.TENSOR and name not in by_hand:
            yield from ("@property", f"def {name}(self) -> Tensor[{OWN}]: ...")


def _keeps_rank(match: Match) -> bool:
    """Whether 0-dim operands give a 0-dim result."""
    result: Result = match.rule.results[0]
    is_one_tensor = match.signature.returns == "Tensor" and not match.rule.in_place
    return (
        is_one_tensor
        and result.rank in _FOLLOWS_OPERANDS
        and not result.never_scalar
        and result.place is not ResultPlace.CPU
    )


def _on_scalar(matched: list[Match]) -> Iterator[Signature]:
    """A method's overloads for a 0-dim receiver: those with a 0-dim result, then the rest."""
    rest = []
    for each in matched:
        for signature in place(each, METHOD):
            if not _keeps_rank(each):
                rest.append(signature)
                continue
            operands = [name for name, param in each.params.items() if name != "self" and param.role is not Role.NUMBER]
            operands = operands if each.rule.results[0].rank is RankRule.BROADCAST else []
            forms = [signature]
            if len(operands) == 1 and "self" in each.params and each.params["self"].role is Role.CPU_SCALAR:
                forms.append(_from_the_cpu(signature, operands[0], each))
            for form in forms:
                yield _as_scalar(form, operands)
                rest += [form] if operands else []
    yield from rest


def _from_the_cpu(signature: Signature, operand: str, match: Match) -> Signature:
    """The form in which the receiver is the excused CPU scalar, and the result follows the operand."""
    moved = signature.annotating("self", "Scalar[Cpu]").annotating(operand, f"Tensor[{OTHER}]")
    return moved.returning(TENSOR.sub(f"Tensor[{OTHER}]", match.signature.returns))


def _as_scalar(signature: Signature, operands: list[str]) -> Signature:
    for parameter in signature.parameters:
        if parameter.name in operands:
            annotation = parameter.annotation.replace("torch.Tensor", "Tensor[Any]")
            signature = signature.annotating(parameter.name, re.sub(r"\bTensor\[", "Scalar[", annotation))
    return signature.returning(re.sub(r"^Tensor\[", "Scalar[", signature.returns))


def _result(fields: tuple[str, ...]) -> Iterator[str]:
    yield f"class {result_class(fields)}(tuple[{', '.join([f'Tensor[{OWN}]'] * len(fields))}]):"
    for field in fields:
        yield from template.indented(["@property", f"def {field}(self) -> Tensor[{OWN}]: ..."])
