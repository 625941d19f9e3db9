"""The marks in the programs are true.

`passing` programs run on CUDA PyTorch. Each marked line of a `failing` one raises there. `refused` ones may run.
"""

from tests.strict.sources import PROGRAMS, marked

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
