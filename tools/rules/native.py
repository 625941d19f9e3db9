"""Rules derived from `native_functions.yaml`, with the signatures and the overload order of torch's argument parser."""

import importlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from typeddev._rules.model import Kind, Overload, Param, RankRule, Result, ResultPlace, Role, Takes

# torchgen ships with torch, but without types.
bindings = importlib.import_module("torchgen.packaged.autograd.gen_python_functions")
PACKAGED = Path(str(bindings.__file__)).parents[1]

NAMESPACES = {
    "Tensor": bindings.is_py_variable_method,
    "torch": bindings.is_py_torch_function,
    "torch.nn.functional": bindings.is_py_nn_function,
    "torch.fft": bindings.is_py_fft_function,
    "torch.linalg": bindings.is_py_linalg_function,
    "torch.special": bindings.is_py_special_function,
}
TYPES = {
    "Tensor": (Role.SAME, Takes.TENSOR),
    "int": (Role.NUMBER, Takes.INT),
    "int[]": (Role.NUMBER, Takes.INTS),
    "float": (Role.NUMBER, Takes.FLOAT),
    "float[]": (Role.NUMBER, Takes.FLOATS),
    "bool": (Role.OTHER, Takes.BOOL),
    "str": (Role.OTHER, Takes.STR),
    "ScalarType": (Role.OTHER, Takes.DTYPE),
    "Device": (Role.DEVICE, Takes.ANY),
    "Generator": (Role.GENERATOR, Takes.ANY),
}
SYNONYMS = {"SymInt": "int", "DeviceIndex": "int", "Scalar": "float"}
# `should_allow_numbers_as_tensors`, in torch's argument parser.
NUMBERS_AS_TENSORS = {"add", "sub", "subtract", "mul", "multiply", "div", "divide", "true_divide", "floor_divide"}
WAITING_TAGS = {"data_dependent_output", "dynamic_output_shape"}


@cache
def native_yaml() -> Any:
    folder = PACKAGED / "ATen/native"
    return bindings.parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))


def native_rules() -> dict[str, tuple[Overload, ...]]:
    functions = list(filter(bindings.should_generate_py_binding, native_yaml().native_functions))
    deprecated = str(PACKAGED / "autograd/deprecated.yaml")
    signatures = {method: bindings.load_signatures(functions, deprecated, method=method) for method in (True, False)}
    rules = {}
    for namespace, belongs in NAMESPACES.items():
        for base, pairs in bindings.group_filter_overloads(signatures[namespace == "Tensor"], belongs).items():
            member = str(base).removeprefix(namespace.removeprefix("torch.") + "_")
            groups = sorted(bindings.group_overloads(pairs), key=_lateness)
            overloads = [form for group in groups for form in _forms(_overload(group))]
            if member.removesuffix("_") in NUMBERS_AS_TENSORS:
                overloads += [variant for overload in overloads for variant in _with_numbers(overload)]
            rules[f"{namespace}.{member}"] = tuple(dict.fromkeys(overloads))
    return rules


def _lateness(group: Any) -> tuple[bool, bool]:
    """Departures from torch's order that change no call's overload.

    No call fits both a deprecated signature and a current one. `Takes.INTS` accepts a bare integer, which torch refuses
    for an `int[]` of no fixed length, so the overload that really takes the integer must come first.
    """
    arguments = group.signature.input_args
    needs_list = len(arguments) > 1 and any(str(argument.type).lower().endswith("int[]") for argument in arguments)
    return group.signature.deprecated, needs_list


def _overload(group: Any) -> Overload:
    signature, function = group.signature, group.base
    positional = [_param(argument) for argument in signature.input_args]
    if len(positional) == 1 and positional[0].takes is Takes.INTS:
        positional[0] = positional[0]._replace(variadic=True)
    if signature.method:
        positional.insert(0, Param("self", Role.SAME, takes=Takes.TENSOR))
    else:
        positional = [param._replace(name="input") if param.name == "self" else param for param in positional]
    keywords = [_param(argument) for argument in signature.arguments()[len(signature.input_args) :]]
    params = _with_roles([*positional, *(param._replace(keyword_only=True) for param in keywords)], function)
    is_factory = not any(param.takes is Takes.TENSOR and param.name != "out" for param in params)
    place = ResultPlace.DEFAULT if is_factory else ResultPlace.COMMON
    rank = RankRule.BROADCAST if "pointwise" in function.tags else RankRule.UNKNOWN
    returns = function.func.returns
    results = tuple(_result(value, place, rank, named=len(returns) > 1) for value in returns) or (Result(Kind.OTHER),)
    in_place = function.func.name.name.inplace and results[0].kind is Kind.TENSOR
    return Overload(params, results, in_place, waits=bool(WAITING_TAGS & set(function.tags)))


def _param(argument: Any) -> Param:
    base, bracket, _ = str(argument.type).replace("?", "").partition("[")
    base = SYNONYMS.get(base, base)
    many = base == "Tensor" and bool(bracket)
    role, takes = TYPES.get(base + "[]" * (bool(bracket) and not many), (Role.OTHER, Takes.ANY))
    return Param(argument.name, role, many, optional=argument.default is not None, takes=takes)


def _with_roles(params: list[Param], function: Any) -> tuple[Param, ...]:
    """The generated device check covers positional tensors and `out`. Nothing is known of the others."""
    has_kernel = function.structured_delegate is not None or not function.has_composite_kernel
    is_checked = has_kernel and function.device_check.name == "ExactSame"
    tensors = [param for param in params if param.takes is Takes.TENSOR]
    roles = {}
    for param in tensors:
        is_alone = param is tensors[0] and not param.many
        if not is_alone and not (is_checked and (not param.keyword_only or param.name == "out")):
            roles[param.name] = Role.FREE
    if "pointwise" in function.tags and not is_checked and sum(param.name != "out" for param in tensors) > 1:
        roles = {param.name: Role.CPU_SCALAR for param in tensors if param.name != "out"}
    return tuple(param._replace(role=roles.get(param.name, param.role)) for param in params)


def _result(value: Any, place: ResultPlace, rank: RankRule, named: bool) -> Result:
    name = value.name or "" if named else ""
    if value.type.is_tensor_like():
        return Result(Kind.TENSORS if value.type.is_list_like() else Kind.TENSOR, place, rank=rank, name=name)
    is_number = str(value.type) in ("int", "SymInt", "float", "bool", "SymBool", "Scalar")
    return Result(Kind.NUMBER if is_number else Kind.OTHER, name=name)


def _forms(overload: Overload) -> Iterator[Overload]:
    """A factory with `out=` makes nothing, and so needs a rule of its own. torch only compares `device=` with it."""
    roles = {param.name: param.role for param in overload.params}
    if "out" not in roles or roles.get("device") is not Role.DEVICE:
        yield overload
        return
    (result,) = overload.results
    params = tuple(param for param in overload.params if param.name != "out")
    yield overload._replace(params=params, results=(result._replace(place=ResultPlace.DEFAULT),))
    changes: dict[str, dict[str, Any]] = {"out": {"optional": False, "role": Role.SAME}, "device": {"role": Role.OTHER}}
    params = tuple(param._replace(**changes.get(param.name, {})) for param in overload.params)
    yield overload._replace(params=params, results=(result._replace(place=ResultPlace.COMMON),))


def _with_numbers(overload: Overload) -> Iterator[Overload]:
    if not any(param.name == "other" and param.takes is Takes.TENSOR for param in overload.params):
        return
    for position, param in enumerate(overload.params):
        if param.name in ("input", "other"):
            number = param._replace(role=Role.NUMBER, takes=Takes.FLOAT)
            yield overload._replace(params=(*overload.params[:position], number, *overload.params[position + 1 :]))
