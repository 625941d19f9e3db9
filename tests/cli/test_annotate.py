"""`typeddev annotate`."""

import errno
import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

EDIT = re.compile(r"«(?:([^«»→]*)→)?([^«»]*)»")
_, *PARTS = re.split(r"^== (.*)\n", Path(__file__).with_name("annotated.txt").read_text("utf-8"), flags=re.MULTILINE)
CASES = {
    name: (EDIT.sub(r"\1", text.rstrip() + "\n"), EDIT.sub(r"\2", text.rstrip() + "\n"))
    for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}
PLAIN, ANNOTATED = CASES["plain tensor annotations"]


@pytest.fixture
def annotate(project):
    return lambda *words: project.run("annotate", "--no-mypy", *words or ["."])


@pytest.mark.parametrize("name", CASES)
def test_what_is_written_and_what_is_left(project, annotate, name):
    before, after = CASES[name]
    path = project.write("a.py", before)
    run = annotate()
    assert (run.status, run.err, project.read("a.py")) == (0, "", after)
    marked = {number: line.partition("# left: ")[2] for number, line in enumerate(after.split("\n"), 1)}
    notes = re.findall(r"^a\.py:(\d+): note: Left .*?: (.*)", run.out, re.MULTILINE)
    assert {int(line) for line, _ in notes} == {line for line, words in marked.items() if words}, run.out
    assert all(marked[int(line)] in reason for line, reason in notes), run.out
    assert "Wrote 0 annotations in 0 files" in annotate().out
    assert project.check().status == 0
    runpy.run_path(str(path))


def test_an_error_is_not_annotated_away(project, annotate):
    project.write("a.py", "import torch\n\n\ndef to_array(x: torch.Tensor):\n    return x.detach().numpy()\n")
    assert 'Left "x" of "to_array": the body needs it on the CPU' in annotate().out
    assert project.check("--select", "device-assumes-cpu").errors == ["a.py:5"]


SCRIPTED = """\
import torch
from torch import Tensor, nn


@torch.jit.script
def gate(x: Tensor, by: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return x.sigmoid(), x if by is None else x * by


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(
        self, x, mask: torch.Tensor | None = None
    ) -> tuple[
        torch.Tensor,
        torch.Tensor,
    ]:
        return gate(self.linear(x), mask)


torch.manual_seed(0)
net, x = Net(), torch.rand(3, 2)
results = [each(x, x)[1].tolist() for each in (net, torch.jit.script(net))]
"""


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_torchscript_still_compiles_the_code(project, annotate):
    if not hasattr(pytest.importorskip("torch").jit, "script"):
        pytest.skip("This torch has no TorchScript")
    before = runpy.run_path(str(project.write(".before.py", SCRIPTED)))["results"]
    path = project.write("a.py", SCRIPTED)
    assert "device signature: 2 of 2" in annotate().out
    assert project.read("a.py").count("Tensor[Dev]") == 8
    assert runpy.run_path(str(path))["results"] == before


def test_an_error_that_an_annotation_uncovers_is_shown(project, annotate):
    project.write("a.py", "import torch\n\n\ndef shift(x):\n    return x.relu() + torch.ones(3)\n")
    assert project.check().status == 0
    run = annotate()
    assert run.status == 0
    assert re.search(r"^a\.py:6:12: error: .*\[device-mismatch\]", run.out, re.MULTILINE), run.out
    assert project.check().errors == ["a.py:6"]


def test_an_input_that_meets_a_fixed_gpu_is_left(project, annotate):
    text = "import torch\n\n\ndef run(model, x):\n    model.eval()\n    return model(x.cuda())\n"
    project.write("a.py", text)
    assert 'Left "model" of "run": it meets a tensor on a fixed device' in annotate().out
    assert project.check().status == 0


def test_no_file_is_changed_if_the_disk_fills_up(project, annotate, monkeypatch):
    project.write("a.py", PLAIN)
    project.write("b.py", PLAIN)
    synced = []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    status, _, err = annotate()
    assert (status, project.read("a.py"), project.read("b.py")) == (2, PLAIN, PLAIN)
    assert "Cannot annotate b.py (no space left on device)" in err


def test_it_warns_a_project_that_supports_an_older_python(project, annotate):
    project.write("pyproject.toml", '[project]\nname = "shop"\nrequires-python = ">=3.10"\n')
    project.write("a.py", PLAIN)
    assert "needs Python 3.11, and this project also supports 3.10" in annotate().err


def test_signatures_spread_between_files(project, annotate):
    project.write("a.py", "import torch\nfrom b import smooth\n\n\ndef step(x):\n    return smooth(x.detach())\n")
    project.write(
        "b.py", "import torch\ndef smooth(y):\n    return y + 1\n\n\ndef main(z):\n    return smooth(z.relu())\n"
    )
    annotate()
    assert "def step(x: Tensor[Dev])" in project.read("a.py")
    assert "def smooth(y: Tensor[Dev])" in project.read("b.py")


def test_only_the_named_files_change(project, annotate):
    for name in ("a.py", "b.py", "vendor/c.py"):
        project.write(name, PLAIN)
    annotate("a.py", "vendor", "--exclude", "c.py")
    assert [project.read(name) for name in ("a.py", "b.py", "vendor/c.py")] == [ANNOTATED, PLAIN, PLAIN]


def test_a_diff_changes_nothing_and_git_applies_it(project, annotate):
    project.write("a.py", PLAIN)
    status, out, err = annotate("--diff", ".")
    assert (status, project.read("a.py")) == (1, PLAIN)
    assert "Would write 3 annotations in 1 file" in err
    subprocess.run(["git", "apply"], input=out.encode(), check=True)
    assert project.read("a.py") == ANNOTATED
    assert annotate("--diff", ".")[:2] == (0, "")


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Latin-1": lambda text: f"# coding: latin-1\n{text}".replace("weight", "größe").encode("latin-1"),
    "wide characters": lambda text: text.replace("blend", "混合").encode(),
    "tabs, and no last line end": lambda text: text.replace("    ", "\t").rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_keeps_its_encoding_its_line_ends_its_mode_and_its_links(project, annotate, save):
    target = project.write("real/a.py", save(PLAIN))
    target.chmod(0o750)
    (project.root / "link.py").symlink_to(target)
    assert annotate().status == 0
    assert target.read_bytes() == save(ANNOTATED)
    assert target.stat().st_mode & 0o777 == 0o750
    assert (project.root / "link.py").is_symlink()
    assert os.listdir("real") == ["a.py"]


def test_a_read_only_file_stops_the_run_before_any_is_written(project, annotate):
    project.write("a.py", PLAIN)
    project.write("b.py", PLAIN).chmod(0o444)
    status, _, err = annotate()
    assert (status, project.read("a.py"), project.read("b.py")) == (2, PLAIN, PLAIN)
    assert "Cannot annotate b.py (the file is read-only); nothing was changed" in err


@pytest.mark.parametrize("content", [b"def f(x:\n", b"x = '\xff'\n", b"\0"], ids=["syntax", "encoding", "binary"])
def test_an_unreadable_file_is_named_and_the_rest_is_annotated(project, annotate, content):
    project.write("a.py", PLAIN)
    broken = project.write("b.py", content)
    status, _, err = annotate()
    assert (status, project.read("a.py"), broken.read_bytes()) == (2, ANNOTATED, content)
    assert re.match(r"b\.py:\d+: error: ", err)


def test_a_notebook_is_annotated_in_its_cells(project, annotate):
    project.notebook("a.ipynb", "%time pass\nimport torch", PLAIN.removeprefix("import torch\n\n\n"))
    assert annotate().status == 0
    cells = ["".join(cell["source"]) for cell in json.loads(project.read("a.ipynb"))["cells"]]
    assert "\n\n\n".join(cells) == f"%time pass\n{ANNOTATED}"


def test_a_notebook_that_opens_with_a_shell_command_gets_its_imports_later(project, annotate):
    function = "def total(x: torch.Tensor, batch):\n    return x + batch['y'].relu()"
    project.notebook("a.ipynb", "! pip install torch", "import torch", function)
    assert annotate().status == 0
    cells = ["".join(cell["source"]) for cell in json.loads(project.read("a.ipynb"))["cells"]]
    assert cells[0] == "! pip install torch"
    assert cells[1].startswith("import torch\nfrom typing import Any\n")


@pytest.fixture(scope="module")
def mypy_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("annotate")


@pytest.fixture
def under_mypy(project, mypy_cache, monkeypatch):
    """With small stand-ins for the libraries, since mypy takes long to read torch."""
    pytest.importorskip("mypy")
    monkeypatch.setenv("TYPEDDEV_CACHE_DIR", str(mypy_cache))
    project.write("mypy.ini", "[mypy]\nplugins = typeddev.mypy\nno_site_packages = True\nmypy_path = .libraries\n")
    types = "from typing import Generic, TypeVar\nDev = TypeVar('Dev')\nclass Tensor(Generic[Dev]):\n"
    project.write(".libraries/typeddev.pyi", f"{types}    def relu(self) -> Tensor[Dev]: ...\n")

    def run(text, *others):
        project.write("a.py", text)
        return project.run("annotate", "a.py", *others)

    return run


def test_errors_that_mypy_had_not_looked_for_are_listed_and_not_silenced(project, under_mypy):
    run = under_mypy('def f(x):\n    count = 1\n    count = "one"\n    return x.relu()\n\n\nOLD: int = ""\n')
    assert "type: ignore" not in project.read("a.py")
    (line,) = re.findall(r"^a\.py:(\d+): note: New under mypy", run.out, re.MULTILINE)
    assert project.read("a.py").splitlines()[int(line) - 1] == '    count = "one"'


def test_errors_that_the_plugin_removes_are_not_listed(project, under_mypy):
    module = "class Module:\n    def __getattr__(self, name: str) -> Tensor | Module: ...\n"
    module += "    def register_buffer(self, name: str, tensor: Tensor) -> None: ...\n"
    project.write(".libraries/torch/__init__.pyi", "from torch._tensor import Tensor as Tensor\n")
    project.write(".libraries/torch/_tensor.pyi", "class Tensor:\n    def relu(self) -> Tensor: ...\n")
    project.write(".libraries/torch/nn/__init__.pyi", "from torch.nn.modules.module import Module as Module\n")
    project.write(".libraries/torch/nn/modules/module.pyi", f"from torch import Tensor\n{module}")
    text = (
        "from torch.nn import Module\nclass Net(Module):\n    def __init__(self, scale):\n"
        "        self.register_buffer('scale', scale)\n    def forward(self, x):\n"
        "        self.scale.relu()\n        return x.relu()\n"
    )
    assert "New under mypy" not in under_mypy(text).out
    project.write("mypy.ini", project.read("mypy.ini") + "[typeddev]\nmodule-types = false\n")
    assert "New under mypy" in under_mypy(text).out


def test_it_warns_if_mypy_lacks_the_plugin_or_stops(project, under_mypy):
    text = "def f(x):\n    return x.relu()\n"
    project.write("mypy.ini", project.read("mypy.ini").replace("plugins = typeddev.mypy\n", ""))
    assert 'Add "typeddev.mypy" to "plugins"' in under_mypy(text).err
    project.write("mypy.ini", "[mypy]\nplugins = not_there\n")
    run = under_mypy(text)
    assert (run.status, "Tensor[Dev]" in project.read("a.py")) == (0, True)
    assert re.search(r"mypy stopped.*not_there", run.err)
