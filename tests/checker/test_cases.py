import json
import re

import pytest

from tests.checker import cases
from typeddev._checker.libraries import numpy_arrays as arrays

BUGS = cases.load()
LEGAL = cases.legal()


def lines(result):
    return [finding.span.line for finding in result.findings if not finding.opt_in]


@pytest.mark.parametrize("case", BUGS, ids=[case.name for case in BUGS])
def test_a_bug_is_reported_once_and_its_cure_not_at_all(case, report):
    assert lines(report(case.broken)) == [case.line]
    assert lines(report(case.cured)) == []


@pytest.mark.parametrize("name", LEGAL)
def test_a_correct_program_is_clean(name, report):
    assert lines(report(LEGAL[name])) == []


def test_the_cuda_build_agrees_with_every_case(oracle):
    done = oracle(cases.__file__, values=True)
    assert done.returncode == 0, done.stderr
    endings = json.loads(done.stdout.splitlines()[-1])
    assert len(endings["broken"]) == len(BUGS)
    assert {name: end for name, end in endings["broken"].items() if not re.search("device|cuda|CPU|cpu", end)} == {}
    assert {name: end for name, end in endings["correct"].items() if end != "ok"} == {}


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
