"""Device bugs from public reports, each rewritten as a small program, and correct programs that look like bugs.

A `case.json` has the report, the line that fails on CUDA, the lines that a finding may name, and how far an analysis
must look (model-labelled).
"""

import json
import runpy
import traceback
from pathlib import Path

import pytest

import typeddev as td
from typeddev._checker.project import Project

HERE = Path(__file__).parent
each_bug = pytest.mark.parametrize("folder", sorted(HERE.glob("bugs/*")), ids=lambda folder: folder.name)
each_correct = pytest.mark.parametrize(
    "file", sorted([*HERE.glob("bugs/*/fixed.py"), *HERE.glob("legal/*.py")]), ids=lambda f: f"{f.parent.name}/{f.name}"
)


def findings(file):
    return [finding for finding in Project().check(str(file)).findings if not finding.opt_in]


def simulate(file):
    with td.simulate(gpus=2):
        runpy.run_path(str(file), run_name="__main__")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_bug
def test_the_checker_finds_it(folder):
    case = json.loads((folder / "case.json").read_text())
    places = [span for found in findings(folder / "bug.py") for span in (found.span, *(n.place for n in found.notes))]
    assert {place.line for place in places if place} & set(case["lines"])


@each_bug
def test_the_simulator_fails_as_cuda_does(folder):
    case = json.loads((folder / "case.json").read_text())
    with pytest.raises(Exception) as raised:
        simulate(folder / "bug.py")
    lines = [frame.lineno for frame in traceback.extract_tb(raised.tb) if frame.filename == str(folder / "bug.py")]
    assert (raised.type.__name__, lines[-1]) == (case["raises"], case["fails_at"])


@each_correct
def test_a_correct_program_passes_both(file):
    assert findings(file) == []
    simulate(file)
