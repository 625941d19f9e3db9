"""One suite under four type checkers. Errors belong on the lines marked `# error`, and on no others.

`passing` programs run on CUDA PyTorch. Each marked line of a `failing` one raises there. `refused` ones may run.
"""

import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
# A line must fail for its devices or its arguments, not because a name is missing from the stubs.
UNRESOLVED = re.compile(
    r"(name-defined|attr-defined|import-\w+|reportUndefinedVariable|reportMissingImports|unknown-name"
    r"|missing-import|missing-module-attribute|unresolved-reference|unresolved-import):"
)

RUN_EACH_STATEMENT = """
import ast, sys

for path in sys.argv[1:]:
    source, names = open(path).read(), {"__name__": "program"}
    for statement in ast.parse(source).body:
        try:
            exec(compile(ast.Module([statement], []), path, "exec"), names)
        except (RuntimeError, TypeError, IndexError):
            print(f"{path}:{statement.lineno}")
"""


def marked(path):
    lines = enumerate(path.read_text().splitlines(), start=1)
    return {number: line for number, line in lines if "# error" in line}


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*/*.py")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_errors_are_on_the_marked_lines(errors, checker, path):
    reported, expected = errors[path.name], marked(path)
    assert {line: messages for line, messages in reported.items() if line not in expected} == {}
    missed = [text for line, text in expected.items() if line not in reported]
    assert [text for text in missed if f"which {checker} misses" not in text] == []
    assert [
        line
        for line, messages in reported.items()
        if "==" not in expected[line] and any(map(UNRESOLVED.match, messages))
    ] == []


def test_passing_programs_run_on_cuda(oracle, tmp_path):
    driver = tmp_path / "driver.py"
    driver.write_text("import runpy, sys\nfor path in sys.argv[1:]: runpy.run_path(path)")
    done = oracle(driver, *sorted(PROGRAMS.glob("passing/*.py")), values=True)
    assert done.returncode == 0, done.stderr


def test_marked_lines_of_failing_programs_raise_on_cuda(oracle, tmp_path):
    paths = sorted(PROGRAMS.glob("failing/*.py"))
    driver = tmp_path / "driver.py"
    driver.write_text(RUN_EACH_STATEMENT)
    done = oracle(driver, *paths)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"{path}:{line}" for path in paths for line in marked(path)]
