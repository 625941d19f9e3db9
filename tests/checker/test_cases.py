import json
import re

import pytest

import typeddev as td
from tests.checker import casebook
from typeddev._checker.libraries import numpy_arrays as arrays

CASES = list(casebook.load())
RUNNING = [case for case in CASES if case.settings.get("runs")]


def ends_as_marked(case, ending):
    if not ending:
        return not case.errors
    if case.raises:
        return tuple(ending[:2]) == case.raises
    return case.errors and re.search("device|cuda|CPU|cpu", ending[2])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_findings_are_on_the_marked_lines(case, report):
    findings = report(case.text, backends=case.settings.get("backends", ["cuda"])).findings
    shown = [found for found in findings if not found.opt_in or found.code in case.settings.get("opt-in", ())]
    assert [found.span.line for found in shown] == case.errors, shown


def test_the_cuda_build_agrees_with_every_case(oracle):
    done = oracle(casebook.__file__, values=True)
    assert done.returncode == 0, done.stderr
    endings = json.loads(done.stdout.splitlines()[-1])
    assert {case.name: endings[case.name] for case in RUNNING if not ends_as_marked(case, endings[case.name])} == {}


@pytest.mark.parametrize("case", RUNNING, ids=lambda case: case.name)
def test_the_simulator_agrees(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with td.simulate(gpus=2):
        ending = casebook.ending(case, tmp_path)
    assert ends_as_marked(case, ending), ending


NUMPY_SWEEP = """
import operator, sys, numpy, torch

def refuses(function, wrap):
    for count in (1, 2):
        for make in (lambda: torch.ones(3), lambda: torch.eye(3) + 1, lambda: torch.ones(3).long()):
            try:
                function(*[wrap(make()) for _ in range(count)])
            except Exception:
                continue
            try:
                function(*[wrap(make().cuda()) for _ in range(count)])
            except TypeError as error:
                return "can't convert cuda" in str(error)
            return False

for names, wrap in zip(sys.argv[1:], (lambda t: t, lambda t: [t, t])):
    print(*(name for name in names.split() if not refuses(operator.attrgetter(name)(numpy), wrap)), end="")
"""


def test_each_listed_numpy_function_refuses_a_gpu_tensor(oracle, tmp_path):
    (tmp_path / "sweep.py").write_text(NUMPY_SWEEP)
    done = oracle(tmp_path / "sweep.py", arrays.CONVERTING, arrays.REDUCING, values=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
