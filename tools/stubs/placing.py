"""Write a rule into a signature: every `Tensor` gets the device that the rule demands or gives."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tools.stubs.declared import result_fields
from tools.stubs.matching import TENSOR, Match
from tools.stubs.signature import Signature
from tools.stubs.spelling import split, union
from typeddev._rules.model import Kind, Param, RankRule, Result, ResultPlace, Role

OWN, OTHER = "Dev", "Other"
BOUND = frozenset({Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX})


@dataclass(frozen=True)
class Variables:
    """The device variables of one signature."""

    common: str = OWN
    fixed: bool = False  # `common` is the class's variable, so a call does not solve it
    receiver_is_tensor: bool = False


FUNCTION = Variables()
METHOD = Variables(fixed=True, receiver_is_tensor=True)
LAYER = Variables(fixed=True)


def place(match: Match, variables: Variables, *, takes_tensor_as_device: bool = False) -> list[Signature]:
    """The overloads that stand for one of torch's signatures."""
    receiver = match.params.get("self") if variables.receiver_is_tensor else None
    if receiver and receiver.role not in BOUND and any(param.role in BOUND for param in match.params.values()):
        variables = replace(variables, common=OTHER, fixed=False)
    devices = {name: _device_of(name, match, variables) for name in match.params}
    signature = match.signature
    for name, param in match.params.items():
        signature = _annotate(signature, name, _operand(param, devices[name], variables))
    if receiver and receiver.role is Role.CPU:
        signature = signature.annotating("self", "Tensor[Cpu]")

    placed: list[Signature] = []
    for variant, target in _destinations(match, signature, devices, takes_tensor_as_device):
        for narrowed, is_scalar in _ranks(match, variant):
            finished = narrowed.returning(_returns(match, variables, devices, target, is_scalar))
            placed += [finished, *([] if variables.fixed else _excused(match, finished))]
    return placed


def result_class(fields: tuple[str, ...]) -> str:
    """The name of our class for a named result, such as `ValuesIndices`."""
    return "".join(word[0].upper() + word[1:] for field in fields for word in field.split("_"))


def named_fields(match: Match) -> tuple[str, ...]:
    if match.signature.returns.startswith("torch.return_types."):
        return result_fields(match.signature.returns)
    names = tuple(result.name for result in match.rule.results)
    return names if len(names) > 1 and all(names) else ()


def _device_of(name: str, match: Match, variables: Variables) -> str:
    """The device of one tensor parameter, or nothing if any will do."""
    param = match.params[name]
    if param.role is Role.CPU:
        return "Cpu"
    if name == "self" and variables.receiver_is_tensor:
        return OWN
    if param.role in BOUND:
        return variables.common
    if any(result.follows == param.name for result in match.rule.results):
        taken = variables.fixed or any(other.role in BOUND for other in match.params.values())
        return OTHER if taken else OWN
    return ""


def _operand(param: Param, device: str, variables: Variables) -> str:
    if not device:
        return "Scalar[Any]" if param.role is Role.NUMBER else "torch.Tensor"
    return union(f"Tensor[{device}]", *([_excuse(param)] if variables.fixed and _excuse(param) else []))


def _excuse(param: Param) -> str:
    """What a parameter also takes from another device."""
    if param.role is Role.CPU_SCALAR or (param.role is Role.ANY_SCALAR and param.pulls):
        return "Scalar[Cpu]"
    return {Role.ANY_SCALAR: "Scalar[Any]", Role.INDEX: "Tensor[Cpu]"}.get(param.role, "")


def _annotate(signature: Signature, name: str, tensor: str) -> Signature:
    parameter = signature.get(name)
    return signature.annotating(name, TENSOR.sub(tensor, parameter.annotation)) if parameter else signature


def _excused(match: Match, signature: Signature) -> list[Signature]:
    """An overload for each excused operand.

    Note [Excused operands]
    `Tensor[Dev] | Scalar[Cpu]` serves only where the class has fixed `Dev`. In a function, a checker would match a
    CPU scalar with the union's first member, and solve `Dev` as Cpu.
    """
    bound = [p for p in match.signature.parameters if p.name in match.params and match.params[p.name].role in BOUND]
    # Beside an excused operand, a number would leave the device open.
    for parameter in signature.parameters:
        if any(parameter.name == each.name for each in bound):
            signature = signature.annotating(parameter.name, _tensors_only(parameter.annotation))
    return [
        signature.annotating(parameter.name, TENSOR.sub(excuse, _tensors_only(parameter.annotation)))
        for parameter in bound
        if (excuse := _excuse(match.params[parameter.name]))
        and any(other is not parameter and not other.default for other in bound)
    ]


def _tensors_only(annotation: str) -> str:
    return union(*(member for member in split(annotation) if member == "None" or "Tensor" in member))


def _destinations(
    match: Match, signature: Signature, devices: dict[str, str], takes_tensor: bool
) -> list[tuple[Signature, str]]:
    """The forms of a call without and with `device=`, each with the variable that it names."""
    if not any(param.role is Role.DEVICE and param.name == "device" for param in match.rule.params):
        return [(signature, "")]
    if signature.get("device") is None:
        return [(signature, "")]
    inputs = {device for name, device in devices.items() if name != "out"}
    target = OTHER if OWN in inputs else OWN
    annotation = union(f"Device[{target}]", *([f"Tensor[{target}]"] if takes_tensor else []))
    given = signature.requiring("device", annotation, by_keyword=takes_tensor)
    if out := match.signature.get("out"):
        given = given.annotating("out", TENSOR.sub(f"Tensor[{target}]", out.annotation))
    # The default device is unknown to a type checker, so a call that would use it must name one.
    if takes_tensor or not inputs or match.rule.results[0].place is ResultPlace.DEFAULT:
        return [(given, target)]
    return [(signature.annotating("device", "None"), ""), (given, target)]


def _ranks(match: Match, signature: Signature) -> list[tuple[Signature, bool]]:
    """The forms of a call, each with whether its result is 0-dim."""
    rank = match.rule.results[0].rank
    if rank is RankRule.REDUCED:
        dim = signature.get("dim")
        reduces_all = dim is None or dim.default == "None"
        narrowing = {"dim": "None", "keepdim": "Literal[False]"} if reduces_all else None
    elif rank is RankRule.LOSS and signature.get("reduction"):
        narrowing = {"reduction": 'Literal["mean", "batchmean", "sum"]', "reduce": "None"}
    else:
        narrowing = {} if rank is RankRule.SCALAR else None
    if narrowing is None:
        return [(signature, False)]
    narrowed = signature
    for name, annotation in narrowing.items():
        narrowed = narrowed.annotating(name, annotation)
    return [(narrowed, True)] + [(signature, False)] * (narrowed != signature)


def _returns(match: Match, variables: Variables, devices: dict[str, str], target: str, is_scalar: bool) -> str:
    def device(result: Result) -> str:
        if result.place is ResultPlace.ARGUMENT:
            return target or devices.get(match.named(result.follows), "")
        if result.place is ResultPlace.COMMON:
            is_known = variables.fixed or variables.common in devices.values()
            return target or (variables.common if is_known else "Cpu" if "Cpu" in devices.values() else "")
        return target or ("Cpu" if result.place is ResultPlace.CPU else "")

    def tensor(result: Result) -> str:
        kind = "Scalar" if is_scalar and result.kind is Kind.TENSOR and result.rank is results[0].rank else "Tensor"
        return f"{kind}[{device(result)}]" if device(result) else "torch.Tensor"

    results, returns = match.rule.results, match.signature.returns
    if match.rule.in_place and variables.receiver_is_tensor and returns == "Tensor" and devices.get("self") == OWN:
        return "Self"
    if fields := named_fields(match):
        if len({device(result) for result in results}) == 1 and device(results[0]):
            return f"{result_class(fields)}[{device(results[0])}]"
        returns = f"tuple[{', '.join(['Tensor'] * len(fields))}]"
    members = split(returns.removeprefix("tuple[").removesuffix("]"), ", ")
    if len(results) > 1 and len(members) == len(results) and "..." not in members:
        pairs = zip(members, results, strict=True)
        return f"tuple[{', '.join(TENSOR.sub(tensor(result), member) for member, result in pairs)}]"
    return TENSOR.sub(tensor(results[0]), returns)
