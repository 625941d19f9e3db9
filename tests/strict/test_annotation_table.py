"""The strict tier's reading of the table of annotations. pyrefly is the quickest."""

import re

import pytest

from tests.annotation_table import program


@pytest.mark.parametrize("checker", ["pyrefly"], indirect=True, scope="session")
def test_it_refuses_just_the_values_that_do_not_fit(check, tmp_path):
    source, calls = program(strict=True)
    (tmp_path / "table.py").write_text(source)
    refused = check(tmp_path)["table.py"]
    assert {line: messages for line, messages in refused.items() if line not in calls or calls[line].fits} == {}
    passed = [call for line, call in calls.items() if not call.fits and line not in refused]
    assert [call for call in passed if not re.search(r"\b(On|Loose)\[", call.annotation)] == []
