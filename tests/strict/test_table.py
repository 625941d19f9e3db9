"""Each rule of the table, written out as calls and put to a type checker. pyrefly is the quickest."""

import pytest

import typeddev
from typeddev._rules import table
from typeddev._rules.model import Kind, ResultPlace, Role, Takes
from typeddev._rules.notation import TENSOR_ROLES
from typeddev.strict._names import NAMES

pytestmark = pytest.mark.parametrize("checker", ["pyrefly"], indirect=True, scope="session")

HEADER = """\
from typing import Any
import typeddev.strict as torch
from typeddev.strict import Cpu, Cuda, Tensor
def on_gpu(x: Tensor[Cuda]) -> None: ...
def on_host(x: Tensor[Cpu]) -> None: ...
def calls(g: Tensor[Cuda], c: Tensor[Cpu], anything: Any) -> None:"""
TORCH_HEADER = """\
from typing import Any
import torch
def calls(g: torch.Tensor, c: torch.Tensor, anything: Any) -> None:"""
VALUES = {Takes.INT: "1", Takes.INTS: "[1]", Takes.FLOAT: "1", Takes.FLOATS: "[1.0]", Takes.DTYPE: "torch.float32"}
PINNED = (Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR)


def operations():
    for name in table.operation_names():
        owner, _, member = name.rpartition(".")
        offered = NAMES.get(owner.replace("torch", "typeddev.strict"), ())
        is_typeddevs = owner == "torch" and member in dir(typeddev)
        if owner == "Tensor" or (member in offered and not is_typeddevs):
            yield table.operation(name)


def call(operation, overload, stray=None):
    """A call with every tensor on the GPU, but for `stray` and those that must be on the CPU."""
    arguments = []
    for param in overload.params:
        value = VALUES.get(param.takes, "anything")
        if param.role in TENSOR_ROLES:
            value = "c" if param is stray or param.role is Role.CPU else "g"
            value = f"[{value}]" if param.many and not param.variadic else value
        if not param.optional or param is stray:
            arguments.append(f"{param.name}={value}" if param.keyword_only or param.optional else value)
    if not operation.name.startswith("Tensor."):
        return f"{operation.name}({', '.join(arguments)})"
    member = f"{arguments[0]}.{operation.name.partition('.')[2]}"
    return member if operation.is_property else f"{member}({', '.join(arguments[1:])})"


def result_of(text, overload):
    """An expression for a tensor that the call gives on the common device, if it is sure to give one."""
    result = overload.results[0]
    if result.kind not in (Kind.TENSOR, Kind.TENSORS) or result.place is not ResultPlace.COMMON:
        return None
    if "anything" in text or text in ("g.grad", "g.__iter__()"):
        return None
    return f"{text}[0]" if len(overload.results) > 1 or result.kind is Kind.TENSORS else text


@pytest.fixture(scope="module")
def calls():
    """`{call on one device: its result}`, and the calls that have one stray tensor."""
    agreeing, mixed = {}, []
    for operation in operations():
        for overload in operation.overloads:
            pinned = [param for param in overload.params if param.role in PINNED]
            required = [param for param in pinned if not param.optional]
            if required and not any(param.role is Role.DEVICE and not param.optional for param in overload.params):
                text = call(operation, overload)
                agreeing[text] = result_of(text, overload)
                mixed += [call(operation, overload, stray) for stray in pinned if required != [stray]]
    return agreeing, mixed


@pytest.fixture(scope="module")
def refused(calls, check, tmp_path_factory):
    """The lines that the strict tier refuses, and the calls that torch's own stubs do."""
    agreeing, mixed = calls
    results = [f"{place}({result})" for result in filter(None, agreeing.values()) for place in ("on_gpu", "on_host")]
    programs = {"ours.py": (HEADER, [*agreeing, *mixed, *results]), "torchs.py": (TORCH_HEADER, [*agreeing])}
    folder = tmp_path_factory.mktemp("table")
    for name, (header, lines) in programs.items():
        (folder / name).write_text("\n    ".join([header, *lines]) + "\n")
    reported = check(folder)
    return [
        {line for number, line in enumerate(lines, header.count("\n") + 2) if number in reported[name]}
        for name, (header, lines) in programs.items()
    ]


def test_calls_on_one_device_are_accepted_wherever_torchs_stubs_accept_them(calls, refused):
    ours, torchs = refused
    assert len(calls[0].keys() - torchs) > 1500
    assert sorted(calls[0].keys() & ours - torchs) == []


def test_a_stray_tensor_in_any_place_is_refused(calls, refused):
    assert len(calls[1]) > 1500
    assert [text for text in calls[1] if text not in refused[0]] == []


def test_results_are_on_the_common_device(calls, refused):
    ours = refused[0]
    results = [result for text, result in calls[0].items() if result and text not in ours]
    assert len(results) > 1500
    assert [result for result in results if f"on_gpu({result})" in ours or f"on_host({result})" not in ours] == []
