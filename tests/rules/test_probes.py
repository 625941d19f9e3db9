"""The table against the probes that are one call on tensors. The sweep never sees the probes."""

import ast
import re

import pytest

from conformance.probes import read_probes
from typeddev._rules import table
from typeddev._rules.judge import TensorFacts, judge

SUFFIXES = {"": 2, "v": 1, "1": 1, "0": 0, "e": 1, "i": 1, "i0": 0, "I": 2, "n": 1, "m": 2, "m0": 0}
NAMES = {"D0": "cuda:0", "D1": "cuda:1", "CPU": "cpu"} | {
    prefix + suffix: TensorFacts(device, rank, integral=suffix[:1] in ("i", "I", "n"))
    for prefix, device in {"c": "cpu", "g": "cuda:0", "h": "cuda:1"}.items()
    for suffix, rank in SUFFIXES.items()
}
OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.LShift: "lshift",
    ast.Eq: "eq",
    ast.Lt: "lt",
    ast.Gt: "gt",
}
MODULES = {"F": "torch.nn.functional", "rnn": "torch.nn.utils.rnn"}
# Refused on CUDA, but legal with other shapes, which a rule cannot tell apart.
LENIENT = {"check-037": "linear adds a bias with `+` when the input is not contiguous"}
# The notation cannot hold these, and the checker and the simulator have code for them.
BEYOND_THE_TABLE = re.compile(r"\.(new|type)\(")


def value(node):
    if isinstance(node, ast.List | ast.Tuple):
        return [value(member) for member in node.elts]
    return NAMES[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)


def as_call(code):
    match ast.parse(code).body:
        case [ast.Expr(ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]))]:
            return f"Tensor.__{OPERATORS[type(op)]}__", [value(left), value(right)], {}
        case [ast.Expr(ast.Call(ast.Attribute(owner, member), args, keywords))]:
            owner = ast.unparse(owner)
            receiver, namespace = ([NAMES[owner]], "Tensor") if owner in NAMES else ([], MODULES.get(owner, owner))
            return f"{namespace}.{member}", [*receiver, *map(value, args)], {k.arg: value(k.value) for k in keywords}
    raise ValueError(code)


def single_calls():
    for probe in read_probes():
        try:
            name, args, kwargs = as_call(probe.code)
        except (KeyError, ValueError):
            continue
        if table.operation(name) and not BEYOND_THE_TABLE.search(probe.code):
            marks = [pytest.mark.xfail(reason=LENIENT[probe.id], strict=True)] if probe.id in LENIENT else []
            yield pytest.param(name, args, kwargs, probe.verdict, id=probe.id, marks=marks)


def test_many_probes_are_single_calls():
    assert len(list(single_calls())) > 170


@pytest.mark.parametrize(("name", "args", "kwargs", "expected"), list(single_calls()))
def test_the_table_gives_the_probes_verdict(call, name, args, kwargs, expected):
    bound = call(name, *args, **kwargs)
    verdict = judge(bound, bound.device)
    assert (verdict.clash.error if verdict.clash else verdict.results[0] or "ok") == expected
