import json

import pytest

START = 'import torch\na = torch.ones(3, device="cuda")'
PROSE = {"cell_type": "markdown", "source": "# Not Python: a + b"}


def test_findings_and_notes_name_cells(project):
    project.notebook("book.ipynb", START, PROSE, "b = torch.ones(3)\nc = a + b")
    run = project.check()
    assert run.out.startswith("book.ipynb:cell 3:2:5: error")
    assert " book.ipynb:cell 1:2" in run.out
    assert " book.ipynb:cell 3:1" in run.out
    assert project.check() == run
    assert project.json()["findings"][0]["cell"] == 3
    assert "2 | c = a + b" in project.check("--color", "always").out.replace("\x1b[0m", "")


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\n!echo it's (fine",
        "!pip install \\\n    torch",
        "pip install torch",
        "files = !ls\nt = %timeit -o 1",
        "for i in range(3):\n    !echo {i}",
        "torch.ones?\n??torch.ones",
        "%%bash\nif [ -d a ]; then a=1; fi",
        "# a comment first\n%%writefile x.py\na = 1",
        "%env A=1\nn = (7\n  % 2\n  != 1)\ntext = '''\n%s\n!'''",
        "    x = 1\n    y = 2",
        "await anything()",
        "",
    ],
)
def test_what_ipython_accepts_does_not_stop_the_check(project, cell):
    project.notebook("book.ipynb", START, cell, "a + torch.ones(3)")
    run = project.check()
    assert (run.status, run.errors) == (1, ["book.ipynb:cell 3:1"])


@pytest.mark.parametrize(
    ("cell", "place"),
    [
        ("%%time\nc = a + torch.ones(3)", "2:5"),
        ("%time c = a + torch.ones(3)", "1:11"),
        ("  c = a + torch.ones(3)", "1:7"),
    ],
)
def test_python_inside_a_magic_is_checked_in_its_place(project, cell, place):
    project.notebook("book.ipynb", START, cell)
    assert project.check().out.startswith(f"book.ipynb:cell 2:{place}: error")


def test_a_notebook_imports_its_neighbours_and_hides_none(project):
    project.write("masks.py", "import torch\nmask = torch.ones(3)\n")
    project.notebook("masks.ipynb", START, "from masks import mask\na + mask")
    assert project.check().errors == ["masks.ipynb:cell 2:2"]


def test_ignore_comments_and_baselines_hold(project):
    project.notebook("book.ipynb", START, "a + torch.ones(3)  # typeddev: ignore", "a * torch.ones(3)")
    assert project.check().errors == ["book.ipynb:cell 3:1"]
    project.check("--write-baseline", "base.json")
    project.notebook("book.ipynb", PROSE, START, "\n\na * torch.ones(3)")
    assert project.check("--baseline", "base.json").status == 0


def test_the_ending_may_be_in_capitals(project):
    project.notebook("BOOK.IPYNB", START, "a + torch.ones(3)")
    assert project.check().errors == project.check("BOOK.IPYNB").errors == ["BOOK.IPYNB:cell 2:1"]


def test_other_languages_and_empty_files_are_passed_over(project):
    project.notebook("r.ipynb", "x <- c(1, 2) %>% f", metadata={"kernelspec": {"language": "R"}})
    project.write("new.ipynb", "")
    assert project.check().status == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_saved_another_way_reads_the_same(project, encoding):
    cell = {"cell_type": "code", "source": f"{START}\na + torch.ones(3)".replace("\n", "\r\n")}
    project.write("book.ipynb", json.dumps({"cells": [cell]}).encode(encoding))
    assert project.check().errors == ["book.ipynb:cell 1:3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cells": [', "not valid JSON"),
        ('{\n<<<<<<< HEAD\n"cells": []}', "merge conflict"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ('{"nbformat": 3, "worksheets": []}', "old format"),
        ('{"nbformat": 5, "cells": []}', "upgrade typeddev"),
        ('{"cells": [],\n"author": "Zoë"}'.encode("cp1252"), "book.ipynb:2: error: The notebook is not valid UTF-8"),
        ("[1]", "not a notebook"),
        ('{"cells": [3]}', "Cell 1"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "Cell 1"),
        (
            '{"cells": [{"cell_type": "raw"}, {"cell_type": "code", "source": "%ls\\ndef ("}]}',
            "cell 2:2: error: Syntax",
        ),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_notebook_is_named_with_the_cause(project, content, cause):
    project.write("book.ipynb", content)
    project.write("good.py", project.bug)
    run = project.check()
    assert (run.status, run.errors) == (2, ["good.py:7"])
    assert run.out.startswith("book.ipynb:")
    assert cause in run.out
