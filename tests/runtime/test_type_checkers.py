"""The annotations and factories under four type checkers, with no plugin."""

import runpy
import shutil
from pathlib import Path

import pytest

from tests.strict.conftest import check, checker  # noqa: F401  (fixtures)

PROGRAMS = Path(__file__).parent / "programs/typed"


def test_errors_are_on_the_marked_lines(check, tmp_path):  # noqa: F811
    errors = check(shutil.copytree(PROGRAMS, tmp_path / "typed"))
    assert errors["correct.py"] == {}
    lines = (PROGRAMS / "no_device.py").read_text().splitlines()
    assert sorted(errors["no_device.py"]) == [number for number, line in enumerate(lines, 1) if "# error" in line]


@pytest.mark.filterwarnings("error")
def test_the_correct_program_runs():
    assert runpy.run_path(str(PROGRAMS / "correct.py"))["batch"].lengths.tolist() == [4, 4]
