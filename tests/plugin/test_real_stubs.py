"""One strict run over `cases/` with torch's real types. A line that ends in `# error: CODE` has that one error."""

import re
import shutil
from pathlib import Path

import pytest
from torch._jit_internal import _copy_to_script_wrapper

CASES = sorted((Path(__file__).parent / "cases").glob("*.py"))
MARK = re.compile(r"# error: ([\w-]+)$")
# Older releases of torch hide some methods of their containers behind an untyped decorator, so those give `Any`.
UNTYPED = set() if _copy_to_script_wrapper.__annotations__ else {("modules.py", "assert-type")}


@pytest.fixture(scope="module")
def runs(new_project):
    """The errors of a cold run, and of one in which the libraries and torch come from the cache."""
    project = new_project()
    project.configure(base="strict = True\ncheck_untyped_defs = False\n")
    for case in CASES:
        shutil.copy(case, project.folder)
    cold = project.errors()
    for case in CASES:
        if not case.stem.endswith("_library"):
            project.write(case.name, case.read_text() + "\n")
    return {"cold": cold, "warm": project.errors()}


@pytest.mark.parametrize("run", ["cold", "warm"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_errors_fall_on_the_marked_lines(runs, run, case):
    lines = enumerate(case.read_text().splitlines(), 1)
    expected = [(case.name, number, mark[1]) for number, line in lines if (mark := MARK.search(line))]
    assert [error for error in runs[run] if error[0] == case.name and error[::2] not in UNTYPED] == expected


def test_no_error_falls_outside_the_cases(runs):
    assert {file for file, _, _ in runs["cold"]} <= {case.name for case in CASES}
