"""`typeddev check` reads strict code: the same suite, with no type checker."""

import pytest

from tests.strict.sources import EXAMPLE, PROGRAMS, marked
from typeddev._checker.project import Project


def flagged(path):
    report = Project().check(str(path))
    assert (report.unreadable, report.internal_errors) == (None, [])
    return {finding.span.line for finding in report.findings if not finding.opt_in}


@pytest.mark.parametrize("path", [*sorted(PROGRAMS.glob("passing/*.py")), EXAMPLE], ids=lambda path: path.stem)
def test_correct_programs_raise_no_alarm(path):
    assert flagged(path) == set()


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("failing/*.py")), ids=lambda path: path.stem)
def test_it_finds_the_device_faults_of_failing_programs(path):
    assert flagged(path) == {number for number, line in marked(path).items() if "not for its devices" not in line}


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("refused/*.py")), ids=lambda path: path.stem)
def test_it_refuses_nothing_that_the_types_allow(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    assert flagged(path) <= marked(path).keys() | {number for number, line in lines if "the types show this" in line}
