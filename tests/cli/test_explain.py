from pathlib import Path

import pytest

from typeddev._codes import CODES

PAGE = Path(__file__).resolve().parents[2] / "docs/checker.md"


@pytest.mark.parametrize("code", CODES.values(), ids=lambda c: c.name)
def test_each_example_gives_its_code_and_its_repair_gives_none(project, code):
    project.write("wrong.py", code.example)
    project.write("right.py", code.fixed)
    (line,) = (number for number, text in enumerate(code.example.splitlines(), 1) if "# error" in text)
    found = [(each["path"], each["line"], each["code"]) for each in project.json("--select", code.name)["findings"]]
    assert found == [("wrong.py", line, code.name)]
    assert project.check().status == int(code.default)


def test_the_manual_lists_each_code_as_it_is_declared():
    rows = [line for line in PAGE.read_text().splitlines() if line.startswith("| `device-")]
    assert rows == [f"| `{c.name}` | {'on' if c.default else 'off'} | {c.summary} |" for c in CODES.values()]


def test_the_markdown_of_all_codes_holds_the_page_of_each(project):
    whole = project.run("explain", "--markdown").out
    for code in CODES.values():
        page = project.run("explain", "--markdown", code.name).out
        assert code.example in page
        assert page in whole


def test_a_code_is_explained_however_it_is_pasted(project):
    pages = {project.run("explain", name) for name in ("device-needs-cpu", "needs-cpu", "[device-needs-cpu]")}
    ((status, out, _),) = pages
    assert status == 0
    assert "scores.numpy()" in out
    assert "scores.cpu().numpy()" in out


def test_the_codes_are_listed_when_none_or_an_unknown_one_is_named(project):
    listed, unknown = project.run("explain"), project.run("explain", "E501")
    assert (listed.status, unknown.status) == (0, 2)
    assert all(name in listed.out and name in unknown.err for name in CODES)
