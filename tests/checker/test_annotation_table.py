"""The checker's reading of the table of annotations."""

import pytest

from tests.annotation_table import ROWS, program
from typeddev._checker.project import Project

SOURCE, CALLS = program()


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "main.py"
    path.write_text(SOURCE)
    report = Project().check(str(path))
    assert (report.unreadable, report.internal_errors) == (None, [])
    return {finding.span.line for finding in report.findings if not finding.opt_in}


def test_the_definitions_raise_no_alarm(reported):
    assert reported <= CALLS.keys()


@pytest.mark.parametrize("annotation", [row["annotation"] for row in ROWS])
def test_just_the_values_that_do_not_fit_are_reported(reported, annotation):
    calls = {line: call for line, call in CALLS.items() if call.annotation == annotation}
    assert [call for line, call in calls.items() if call.fits == (line in reported)] == []
