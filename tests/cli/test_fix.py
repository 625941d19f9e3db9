import codecs
import os
import runpy
import shutil
import subprocess

import pytest

from typeddev._checker.project import Project

ALL_FOUR = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = torch.zeros(3)  # per channel
        self.std = torch.ones(3)

    def forward(self, x: torch.Tensor):
        y = x + torch.arange(3)
        return y, (x - self.mean) / self.std

device = torch.device("cuda")
net = Net().to(device)
x = torch.ones(3)
x.to(device)
net(x)
print(torch.ones(3, device=device).numpy())
"""
REPAIRED = (
    ALL_FOUR.replace("self.mean) / self.std", "self.mean.to(x.device)) / self.std.to(x.device)")
    .replace("arange(3)", "arange(3, device=x.device)")
    .replace("x.to(device)", "x = x.to(device)")
    .replace(".numpy()", ".cpu().numpy()")
)
MAKER = "import torch\n\ndef make(device):\n    total = torch.zeros(3)\n    total.to(device)\n    return total\n"
UNSAFE = ("--fix", "--unsafe-fixes")


def test_the_four_fixes_and_one_that_another_uncovers(project):
    project.write("a.py", ALL_FOUR)
    status, out, _ = project.check(*UNSAFE)
    assert project.read("a.py") == REPAIRED
    assert status == 0
    assert out.startswith("Fixed ")
    assert project.check(*UNSAFE).out.startswith("Fixed 0 errors")


def test_the_repaired_program_runs_on_a_simulated_gpu(project):
    import typeddev

    with typeddev.simulate():
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            runpy.run_path(str(project.write("before.py", ALL_FOUR)))
        assert runpy.run_path(str(project.write("after.py", REPAIRED)))["net"].state_dict() == {}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 2).replace("    ", "\t").rstrip().encode(),
        lambda text: ("# coding: latin-1, é\n" + text.replace("return", "return 'é',")).encode("latin-1"),
    ],
    ids=["bom-crlf", "cr", "mixed-tabs-unended", "latin-1"],
)
def test_a_fix_keeps_the_encoding_the_line_ends_the_mode_and_links(project, save):
    target = project.write(".real/a.py", save(project.bug))
    target.chmod(0o750)
    (project.root / "a.py").symlink_to(target)
    assert project.check("--fix").status == 0
    assert target.read_bytes() == save(project.fixed)
    assert target.stat().st_mode & 0o777 == 0o750
    assert os.listdir(".real") == ["a.py"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("name", ["a.py", "with space.py", 'é"\n.py'])
def test_diff_writes_nothing_and_git_applies_it(project, name):
    def saved(text):
        return text.rstrip().replace("\n", "\r\n")

    project.write(name, saved(ALL_FOUR).encode())
    status, patch, _ = project.check("--diff", "--unsafe-fixes")
    assert (status, project.read(name)) == (1, saved(ALL_FOUR))
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch.encode(), check=True)
    assert project.read(name) == saved(REPAIRED)
    assert project.check("--diff", "--unsafe-fixes")[:2] == (0, "")


def test_only_files_that_were_asked_for_are_edited(project):
    project.write("maker.py", MAKER)
    project.write("use.py", 'from maker import make\n\nmake("cuda")\n')
    project.check(*UNSAFE, "use.py")
    assert project.read("maker.py") == MAKER
    assert project.check(*UNSAFE).status == 0
    assert "total = total.to(device)" in project.read("maker.py")


def test_silenced_and_accepted_findings_are_left_alone(project):
    silenced = project.bug.replace("ones(3)", "ones(3)  # typeddev: ignore")
    project.write("a.py", silenced)
    project.write("b.py", project.bug)
    project.check("--write-baseline", "base.json")
    assert project.check("--fix", "--baseline", "base.json").status == 0
    assert (project.read("a.py"), project.read("b.py")) == (silenced, project.bug)


def test_a_fix_that_causes_a_finding_is_dropped_and_the_others_are_kept(project):
    harmful = 'a = torch.ones(3)\nb = torch.nn.Linear(3, 3)\na.to("cuda")\nc = b(a)\n'
    project.write("a.py", project.bug + harmful)
    assert project.check(*UNSAFE).errors == ["a.py:10"]
    assert project.read("a.py") == project.fixed + harmful


def test_a_fix_that_causes_a_finding_in_an_importer_is_dropped(project):
    helper = 'import torch\n\ndef make():\n    a = torch.ones(3)\n    a.to("cuda")\n    return a\n'
    project.write("make.py", helper)
    project.write("use.py", 'import torch\nfrom make import make\n\nmake() + torch.ones(3, device="cpu")\n')
    assert project.check(*UNSAFE).errors == ["make.py:5"]
    assert project.read("make.py") == helper


@pytest.mark.parametrize("device", ["None", "x."])
def test_a_fix_that_does_not_work_is_dropped(project, monkeypatch, device):
    real = Project.check

    def misled(self, path, **options):
        report = real(self, path, **options)
        report.findings = [
            each._replace(fix=each.fix and each.fix._replace(argument=device)) for each in report.findings
        ]
        return report

    monkeypatch.setattr(Project, "check", misled)
    project.write("a.py", project.bug)
    assert project.check("--fix").status == 1
    assert project.read("a.py") == project.bug


def test_a_fix_that_the_checker_can_follow_is_kept_though_fewer_operations_count_as_checked(project, monkeypatch):
    real = Project.check

    def counting_less(self, path, **options):
        report = real(self, path, **options)
        report.checked -= 0 if report.findings else 1
        return report

    monkeypatch.setattr(Project, "check", counting_less)
    project.write("a.py", project.bug)
    project.check("--fix")
    assert project.read("a.py") == project.fixed


def test_a_read_only_file_is_left_as_it_was(project):
    project.write("a.py", project.bug).chmod(0o444)
    status, _, err = project.check("--fix")
    assert (status, project.read("a.py")) == (2, project.bug)
    assert "read-only" in err


def test_a_fix_that_stops_half_way_names_the_files_that_it_changed(project):
    for name in "abcd":
        project.write(f"{name}.py", project.bug).chmod(0o444 if name == "c" else 0o644)
    status, _, err = project.check("--fix")
    assert [project.read(f"{name}.py") != project.bug for name in "abcd"] == [True, True, False, False]
    assert status == 2
    assert "Cannot fix c.py" in err
    assert "Fixed before that: a.py, b.py. No other file was changed" in err


def test_a_notebook_changes_only_in_the_mended_lines(project):
    def save(line):
        prose = {"cell_type": "markdown", "metadata": {"source": "é"}, "source": ['"source": é']}
        cell = f'%matplotlib inline\nimport torch\nx = torch.ones(3, device="cuda")  # é\n%time {line}'
        return project.notebook("book.ipynb", prose, cell).read_bytes()

    expected = save("y = x.cpu().numpy()")
    save("y = x.numpy()")
    assert project.check("--fix").status == 0
    assert (project.root / "book.ipynb").read_bytes() == expected
