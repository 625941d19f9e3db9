"""`device-sync`. Run as a script on PyTorch's CUDA build, this prints the lines that wait in each of its cases."""

import ctypes
import json
import sys

import pytest

import typeddev as td
from tests.checker import casebook
from typeddev._checker.driver import wait_check
from typeddev._checker.project import Project

CASES = [case for case in casebook.load() if case.name.startswith("syncs: ")]
HEAD = "import pytest\nimport torch\nimport typeddev as td\n"


def prepared(case):
    import torch

    names = {}
    exec(compile(case.text, "case.py", "exec"), names)
    x, c = torch.eye(3).flip(0).cuda(), torch.eye(3)
    return lambda: names["step"](x, c)


def waiting_lines(call, count):
    lines, stack, last = set(), [], count()

    def follow(frame, event, _):
        nonlocal last
        if frame.f_code.co_filename != "case.py":
            return None
        if count() > last:
            lines.add(stack[-1])
        last = count()
        stack[len(stack) - (event != "call") :] = [] if event == "return" else [frame.f_lineno]
        return follow

    sys.settrace(follow)
    try:
        call()
    finally:
        sys.settrace(None)
    return sorted(lines)


def test_the_cuda_build_waits_on_the_marked_lines(oracle):
    done = oracle(__file__, values=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {case.name: case.errors for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_simulator_waits_on_the_marked_lines(case):
    with td.simulate():
        call = prepared(case)
        with td.record() as trace:
            call()
    assert sorted({op.line for op in trace if op.waits}) == case.errors


@pytest.mark.parametrize(
    ("guard", "is_reported"),
    [
        ("td.guard()", True),
        ('td.guard(syncs="warn")', True),
        ('td.guard(transfers="allow")', True),
        ('td.guard(transfers="error")', False),
        ('td.guard(syncs="allow")', False),
        ("td.guard(syncs=policy)", False),
        ("torch.no_grad()", False),
    ],
)
def test_a_guard_that_minds_waits_switches_it_on(expect, guard, is_reported):
    mark = "  # error" * is_reported
    expect(f"{HEAD}def f(x, policy):\n    with {guard}:\n        x.sum().item(){mark}\n    x.sum().item()\n")
    expect(f"{HEAD}@{guard}\ndef f(x):\n    x.sum().item(){mark}\ndef g(x):\n    x.sum().item()\n")


def test_a_guard_covers_what_it_calls_and_spares_the_cpu(expect):
    [finding] = expect(
        f"{HEAD}def peak(t):\n    return t.max().item()  # error\n"
        "x = torch.ones(2).cuda()\n"
        "with td.guard():\n"
        "    torch.ones(2).sum().item()\n"
        "    peak(x)\n"
        "    with pytest.raises(td.GuardError):\n"
        "        x.cpu()\n"
    )
    assert (finding.code, finding.notes[0].place.line) == ("device-sync", 7)


@pytest.mark.parametrize("index", ["x.argmax(0)", "(x > 0).long()", "(x > 0) * 1", "(x > 0).sum(0)"])
def test_positions_on_the_gpu_are_no_mask(expect, index):
    expect(f"{HEAD}@td.guard()\ndef f(x: td.Tensor[td.Dev]):\n    x[{index}]\n    x[{index} > 0]  # error\n")


def test_a_method_that_arrays_have_too_waits_on_what_comes_from_outside(expect):
    expect(f"{HEAD}@td.guard()\ndef f(x, n):\n    if n > 1 and x.any():  # error\n        return int(n)\n")


def test_a_mask_on_the_cpu_is_counted_there(expect):
    expect(f"{HEAD}@td.guard()\ndef f(x: td.Tensor[td.Dev], c: td.Tensor[td.Cpu]):\n    x[c > 0]\n")


def test_a_wait_in_another_file_is_shown_at_the_call(report):
    source = (
        "from torch import nn\nfrom util import peak\nclass M(nn.Module):\n    def forward(self, x):\n        peak(x)\n"
    )
    [finding] = report(source, finds_waits=True, util="def peak(t):\n    return t.max().item()\n").findings
    place = finding.notes[0].place
    assert (finding.span.line, place.line, place.path.endswith("util.py"), finding.opt_in) == (5, 2, True, True)


@pytest.mark.parametrize(("release", "lines"), [("2.14.1", [5]), ("2.15.0", [])])
def test_a_number_is_copied_into_an_element_before_torch_2_15(report, tmp_path, release, lines):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/version.py").write_text(f"__version__ = '{release}'\n")
    source = f"{HEAD}def f(x: td.Tensor[td.Dev]):\n    x[0, 0] = 1.0\n"
    assert [each.span.line for each in report(source, [tmp_path / "site"], finds_waits=True).findings] == lines


def test_no_second_pass_is_made_unless_it_is_wanted(tmp_path, monkeypatch):
    monkeypatch.delattr(wait_check, "_WaitCheck")
    (tmp_path / "main.py").write_text(f"{HEAD}def f(x: td.Tensor[td.Dev]):\n    x.item()  # no guard\n")
    assert not Project().check(str(tmp_path / "main.py")).findings


if __name__ == "__main__":
    waits = ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), "oracle_syncs")
    print(json.dumps({case.name: waiting_lines(prepared(case), lambda: waits.value) for case in CASES}))
