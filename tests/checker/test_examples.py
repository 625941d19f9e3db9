import subprocess
import sys
from pathlib import Path

import pytest

from typeddev._checker.project import Project

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(("name", "code"), [("unannotated.py", "* self.scale"), ("annotated.py", "td.cpu()))  #")])
def test_an_example_passes_on_the_cpu_and_fails_where_the_checker_says(name, code, oracle):
    file = EXAMPLES / name
    (finding,) = [finding for finding in Project().check(str(file)).findings if not finding.opt_in]
    assert code in file.read_text().splitlines()[finding.span.line - 1]
    assert subprocess.run([sys.executable, file], capture_output=True).returncode == 0
    assert f'{name}", line {finding.span.line}' in oracle(file, values=True).stderr
