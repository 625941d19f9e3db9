import json

import pytest

import typeddev as td
from tests.checker import casebook

CASES = list(casebook.load())
RUNNING = [case for case in CASES if case.settings.get("runs")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_findings_are_on_the_marked_lines(case, report):
    finds_waits = "device-sync" in case.settings.get("opt-in", ())
    findings = report(case.text, backends=case.settings.get("backends", ["cuda"]), finds_waits=finds_waits).findings
    shown = [found for found in findings if not found.opt_in or found.code in case.settings.get("opt-in", ())]
    assert [found.span.line for found in shown] == case.errors, shown
    assumed = [found for found in findings if found.code == "device-assumes-cpu"]
    assert not case.assumptions or [found.span.line for found in assumed] == case.assumptions, assumed


def test_the_cuda_build_agrees_with_every_case(oracle):
    done = oracle(casebook.__file__, values=True)
    assert done.returncode == 0, done.stderr
    endings = json.loads(done.stdout.splitlines()[-1])
    assert {
        case.name: endings[case.name] for case in RUNNING if not casebook.ends_as_marked(case, endings[case.name])
    } == {}


@pytest.mark.parametrize("case", RUNNING, ids=lambda case: case.name)
def test_the_simulator_agrees(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with td.simulate(gpus=2):
        ending = casebook.ending(case, tmp_path)
    assert casebook.ends_as_marked(case, ending), ending
