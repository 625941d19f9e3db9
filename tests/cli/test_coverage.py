"""`--coverage` and `--fail-under`."""

import json
import re
import sys

import pytest

TWO_OF_THREE = """\
import torch

x = torch.ones(3)
x + x
x * x
x - torch.load("saved.pt")
"""


def test_coverage_puts_the_least_seen_file_first_and_names_what_to_annotate(project):
    project.write("a.py", project.fixed)
    project.write("b.py", "import torch\n\n\ny: torch.Tensor = torch.load('y')\ny + y, y * y\n")
    out = project.check("--coverage").out
    assert out.index("b.py") < out.index("a.py")
    assert re.search(r"would buy the most on:\n  .* at b\.py:4: 2 operations", out)
    _, second = project.json("--coverage")["coverage"]
    assert second["operations"] - second["checked"] == second["unknown"][0]["operations"] == 2


def test_every_unchecked_operation_has_a_place_also_from_the_cache(project):
    project.write("a.py", TWO_OF_THREE + 'y = x / torch.load("other.pt")\n' * 5)
    project.notebook("book.ipynb", "", TWO_OF_THREE)
    for _ in ("cold", "warm"):
        places = re.findall(r"^(.*): note: Not checked: ", project.check("--coverage").out, re.MULTILINE)
        assert places == ["a.py:6:1", *(f"a.py:{line}:5" for line in range(7, 12)), "book.ipynb:cell 2:6:1"]
    _, book = project.json("--coverage")["coverage"]
    assert [(each["path"], each["cell"], each["line"]) for each in book["unchecked"]] == [("book.ipynb", 2, 6)]


@pytest.mark.parametrize(("minimum", "status"), [("0", 0), ("66.66", 0), ("66.67", 1), ("70%", 1), ("100", 1)])
def test_fail_under_compares_the_exact_share(project, minimum, status):
    project.write("a.py", TWO_OF_THREE)
    run = project.check("--fail-under", minimum)
    assert run.status == status
    assert ("Only 66.66% of the tensor operations were checked" in run.out) == bool(status)


def test_code_with_no_unchecked_operation_meets_any_minimum(project):
    project.write("a.py", project.fixed)
    project.write("b.py", "")
    assert project.check("--fail-under=100", "a.py").status == project.check("--fail-under=100", "b.py").status == 0


@pytest.mark.parametrize("minimum", ["101", "-1", "most", "nan", ""])
def test_fail_under_needs_a_percentage(project, minimum):
    project.write("a.py", "")
    status, _, err = project.check(f"--fail-under={minimum}")
    assert status == 2
    assert "--fail-under must be a percentage from 0 to 100" in err


def test_the_setting_holds_for_its_own_project_and_the_option_overrules_it(project):
    project.write("part/mypy.ini", "[typeddev]\nfail_under = 70\n")
    project.write("part/a.py", TWO_OF_THREE)
    project.write("b.py", project.fixed)
    for run in (project.check(), project.check("part")):
        assert run.status == 1
        assert '"fail-under" in part/mypy.ini asks for 70%' in run.out
    assert project.check("--fail-under=75").status == 0


def test_every_format_tells_of_a_shortfall(project):
    project.write("a.py", TWO_OF_THREE)
    (shortfall,) = project.json("--fail-under=90")["shortfalls"]
    assert shortfall.items() >= {"checked": 2, "operations": 3, "minimum": 90}.items()
    assert project.check("--fail-under=90", "--format=github").out.startswith("::error title=typeddev::Only 66.66%25")
    (run,) = json.loads(project.check("--fail-under=90", "--format=sarif").out)["runs"]
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"] == shortfall["message"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_a_file_name_cannot_pass_for_a_workflow_command(project):
    project.write("::error::a.py", TWO_OF_THREE)
    assert project.check("--coverage", "--format=github").out.startswith("./::error::a.py:6:1: note")
