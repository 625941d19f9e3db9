"""IPython's syntax in a notebook's cells, compared with IPython's own reading of it."""

import ast
import random

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from typeddev._cli.workspace.magics import MagicsReader

START = 'import sys, torch\na = torch.ones(3, device="cuda")\nx = torch.ones(3)\nSTOP = True'
STATEMENTS = [
    "n = 7 % 2",
    "m = (7\n  % 2\n  != 1)",
    "k = dict(a=1, b='=!')  # why?",
    "j = 1 + \\\n  2",
    "text = '''\n%s\n!it's\nx?\n'''",
    "%matplotlib inline",
    "!echo it's (fine",
    "!!ls",
    "!pip install \\\n    torch",
    "files = !ls",
    "first, *rest = !ls \\\n  -l",
    "found['a=b'] = !ls",
    "names: list = !ls",
    "owner.name = %pwd",
    "torch.ones?",
    "items[0]??",
    "?torch.*load*",
    "%timeit?",
    "/print 1",
    ",print a b",
    ";print a b",
    "# a remark?",
    "",
]


def skeleton(text):
    """What is assigned, with the value unless a magic gives it."""
    assignments = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Assign | ast.AnnAssign))
    return [ast.unparse(node).partition("get_ipython")[0] for node in assignments]


def test_random_cells_assign_what_they_do_in_ipython():
    choices = random.Random(0)
    for _ in range(400):
        parts = choices.choices(STATEMENTS, k=choices.randint(1, 5))
        cell = "\n".join(choices.choice(["{}", "{}", "for i in y:\n    pass\n    {}"]).format(each) for each in parts)
        lines, problem = MagicsReader().cell(cell.split("\n"))
        assert problem is None, cell
        ours = "\n".join(line.text for line in lines)
        assert skeleton(ours) == skeleton(TransformerManager().transform_cell(cell)), cell


@pytest.mark.parametrize(
    "cell",
    [
        "time y = 1",
        "reload_ext autoreload",
        "autoreload 2",
        "%%time?",
        "raise",
        "raise ValueError(\n    'é'); x = x.cuda()\nx = x.cuda()",
        "assert False, 'stop here'",
        "sys.exit(0)",
        "with torch.no_grad():\n    exit()",
        "if STOP:\n    raise SystemExit",
        "while True:\n    pass",
    ],
)
def test_the_next_cell_is_checked(project, cell):
    project.notebook("book.ipynb", START, cell, "a + x")
    run = project.check()
    assert (run.status, run.errors) == (1, ["book.ipynb:cell 3:1"])


@pytest.mark.parametrize(
    ("cell", "place"),
    [
        (">>> if x is not None:\n...     a + x", "2:9"),
        ("In [1]: y = x\n   ...: a + y", "2:9"),
        ("time a + x", "1:6"),
        ("%time torch.cat([a,\n  x])", "1:7"),
        ("%%timeit -n 3 -r2 y = a + x\npass", "1:23"),
        ("%%timeit y = x\na + y", "2:1"),
    ],
)
def test_python_behind_a_prompt_or_a_magic_is_checked_in_its_place(project, cell, place):
    project.notebook("book.ipynb", START, cell)
    assert project.check().out.startswith(f"book.ipynb:cell 2:{place}: error")


@pytest.mark.parametrize(
    "cells",
    [
        ["%%timeit\nx = a", "x + torch.ones(3)"],
        ["%%timeit x = a\nx + a"],
        ["%run -i move.py", "x + a"],
        ["run move.py", "x + a"],
        ["%store -r x\nx + a"],
        ["while True:\n    x = a\n    break", "x + a"],
    ],
)
def test_variables_are_bound_as_the_magic_binds_them(project, cells):
    project.notebook("book.ipynb", START, *cells)
    assert project.check().status == 0


def test_a_cell_that_does_not_parse_is_named_and_the_others_are_checked(project):
    project.notebook("book.ipynb", START, "%%timeit\ny = 1", "%ls\ndef (", "a + x")
    for _ in ("cold", "warm"):
        run = project.check()
        assert (run.status, run.errors) == (2, ["book.ipynb:cell 4:1"])
        assert run.out.startswith("book.ipynb:cell 3:2: error: Syntax error")
        assert "Could not check 1 cell" in run.out


def test_a_fix_lands_on_its_line_among_added_ones(project):
    project.notebook("book.ipynb", START, "%%timeit\ny = 1\nz = a + torch.ones(3)", ">>> a * torch.ones(3)")
    before = project.read("book.ipynb")
    assert project.check("--fix").status == 0
    after = before.replace("a + torch.ones(3", "a + torch.ones(3, device=a.device")
    assert project.read("book.ipynb") == after.replace("a * torch.ones(3", "a * torch.ones(3, device=a.device")
