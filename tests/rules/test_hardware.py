"""The command that compares the project with a real GPU, tried on the oracle."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conformance.hardware import pool
from conformance.hardware.pool import AGREES, Check
from conformance.hardware.report import PARTS, Result

ROOT = Path(__file__).resolve().parents[2]


def test_the_probes_and_the_simulators_stand_ins_agree_with_the_oracle(oracle, tmp_path):
    done = oracle("-m", "conformance.hardware", "probes", "features", "--output", tmp_path / "report.md", cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.md").read_text()
    assert "The oracle, which is no hardware" in report and report.count("| yes |") == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "finds no CUDA GPU"), (["probe"], "there is no part 'probe'"), (["--output=absent/r.md"], "cannot write")],
)
def test_what_stops_it_is_said_in_a_sentence(arguments, words):
    command, environment = [sys.executable, "-m", "conformance.hardware", *arguments], {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_crash_or_an_error_costs_one_item_and_fails_the_comparison(monkeypatch):
    monkeypatch.setattr(pool, "has_faulted", lambda: False)
    items = {"first": lambda: [AGREES], "crash": lambda: os._exit(1), "error": lambda: 1 / 0, "last": lambda: [AGREES]}
    checks = list(pool.compare_all(lambda item: item(), items, jobs=1, deadline=time.monotonic() + 60))
    details = ["", "crash: crashed torch", "error: ZeroDivisionError: division by zero", ""]
    assert [check.detail for check in checks] == details
    assert not Result(PARTS["probes"], checks).holds and Result(PARTS["probes"], [AGREES]).holds
    assert list(pool.compare_all(id, items, jobs=1, deadline=0)) == [Check("unfinished", "out of time")] * 4
