"""Which files are checked, and where their imports are found."""

import pytest

HELPER = "import torch\n\ndef mask():\n    return torch.ones(3)\n"
USER = """\
from torch import nn
from masks import mask

class Net(nn.Module):
    def forward(self, x):
        return x + mask()
"""


def files(run):
    return [error.partition(":")[0] for error in run.errors]


def test_environments_and_hidden_folders_are_skipped(project):
    for name in ("a.py", "build/b.py", ".tox/c.py", "env/lib/d.py", "node_modules/e.py", "._a.py", "a.txt"):
        project.write(name, project.bug)
    project.write("env/pyvenv.cfg", "")
    assert files(project.check()) == ["a.py", "build/b.py"]
    assert files(project.check(".tox", "a.txt")) == [".tox/c.py", "a.txt"]


def test_links_cannot_loop_or_dangle(project):
    project.write("pkg/a.py", project.bug)
    (project.root / "pkg/loop").symlink_to(project.root)
    (project.root / "pkg/gone.py").symlink_to(project.root / "nowhere.py")
    run = project.check()
    assert (run.status, files(run)) == (1, ["pkg/a.py"])


def test_gitignore_is_applied_as_git_does(project):
    names = ["gen_a.py", "out/b.py", "pkg/gen_keep.py", "pkg/gen_x.py", "pkg/local.py", "pkg/out/c.py"]
    for name in names:
        project.write(name, project.bug)
    project.write(".gitignore", b"\xef\xbb\xbf/out/\r\ngen_*.py\r\n[z-a]\r\n!\r\n")
    project.write("pkg/.gitignore", "!gen_keep.py\n")
    project.write(".git/info/exclude", "local.py\n")
    assert files(project.check()) == files(project.check("pkg")) == ["pkg/gen_keep.py", "pkg/out/c.py"]
    assert files(project.check("out", "gen_a.py")) == ["gen_a.py", "out/b.py"]
    assert files(project.check("--no-respect-gitignore")) == names
    project.write("pyproject.toml", "[tool.typeddev]\nrespect-gitignore = false\n")
    assert files(project.check()) == names


def test_an_excluded_file_stays_excluded_when_named(project):
    project.write("pyproject.toml", '[tool.typeddev]\nexclude = ["vendor"]\n')
    project.write("lib/vendor/a.py", "not Python")
    status, _, err = project.check("lib/vendor/a.py")
    assert status == 2
    assert "Every file is left out" in err


def test_exclude_on_the_command_line_counts_from_the_working_directory(project, monkeypatch):
    for name in ("pkg/a.py", "pkg/old/b.py", "pkg/c_draft.py"):
        project.write(name, project.bug)
    monkeypatch.chdir("pkg")
    assert files(project.check("--exclude", "old/b.py", "--exclude", "*_draft.py")) == ["a.py"]
    assert files(project.check("--exclude", project.root / "pkg/old")) == ["a.py", "c_draft.py"]


def test_each_project_of_a_monorepo_has_its_own_settings(project):
    project.write("lax/pyproject.toml", '[tool.typeddev]\nignore = ["device"]\n')
    project.write("lax/a.py", project.bug)
    project.write("strict/a.py", project.bug)
    assert files(project.check()) == files(project.check("lax/a.py", "strict/a.py")) == ["strict/a.py"]
    assert files(project.check("--config", "lax/pyproject.toml", "strict")) == []


@pytest.mark.parametrize(("folder", "settings"), [(".", ""), ("src", ""), ("lib/py", 'source-roots = ["lib/py"]')])
def test_imports_are_found_in_the_roots(project, folder, settings):
    project.write("pyproject.toml", f"[tool.typeddev]\n{settings}\n")
    project.write(f"{folder}/masks.py", HELPER)
    project.write("scripts/net.py", USER)
    assert project.check("scripts").errors == ["scripts/net.py:6"]


@pytest.mark.parametrize("top", [{}, {"pyproject.toml": "[tool.typeddev]\n"}], ids=["no-settings", "shared-settings"])
@pytest.mark.parametrize("helper", ["part/src/masks.py", "part/masks.py", "src/masks.py"])
def test_findings_in_a_monorepo_do_not_depend_on_what_is_named(project, monkeypatch, top, helper):
    for name, text in {**top, "part/pyproject.toml": "", helper: HELPER, "part/scripts/net.py": USER}.items():
        project.write(name, text)
    for named in (".", "part", "part/scripts", "part/scripts/net.py"):
        assert project.check(named).errors == ["part/scripts/net.py:6"]
    monkeypatch.chdir("part/scripts")
    assert project.check().errors == ["net.py:6"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mypy.ini", "[mypy]\nmypy_path = missing:lib"),
        (".mypy.ini", "[mypy]\nmypy_path =\n  missing,\n  $MYPY_CONFIG_FILE_DIR/lib"),
        ("setup.cfg", "[mypy]\nmypy_path = ${LIBRARY}"),
        ("pyproject.toml", '[tool.mypy]\nmypy_path = "missing, lib"'),
        ("pyproject.toml", '[tool.mypy]\nmypy_path = ["${MYPY_CONFIG_FILE_DIR}/lib"]'),
        ("MYPYPATH", "../lib"),
    ],
)
def test_imports_are_found_in_mypy_path(project, monkeypatch, name, text):
    project.write("lib/masks.py", HELPER)
    project.write("scripts/net.py", USER)
    monkeypatch.setenv("LIBRARY", "lib")
    monkeypatch.chdir("scripts")
    assert project.check().errors == []
    if name == "MYPYPATH":
        monkeypatch.setenv(name, text)
    else:
        project.write(name, text)
    assert project.check().errors == ["net.py:6"]


@pytest.mark.parametrize("how", ["dot-venv", "active", "folder", "interpreter", "editable"])
def test_installed_packages_contribute_their_annotations(project, monkeypatch, how):
    prefix = ".venv" if how in ("dot-venv", "editable") else "../env"
    site = f"{prefix}/lib/python3.12/site-packages"
    typed = "from typeddev import Cpu, Tensor\n\ndef mask() -> Tensor[Cpu]: ...\n"
    project.write("net.py", USER)
    assert project.check().errors == []
    project.write("../clone/masks.py" if how == "editable" else f"{site}/masks.py", typed)
    project.write(f"{site}/clone.pth", f"import os\n{project.root.parent / 'clone'}\n")
    interpreter = project.write(f"{prefix}/bin/python", "")
    if how == "active":
        monkeypatch.setenv("VIRTUAL_ENV", str(project.root.parent / "env"))
    words = {"folder": ["--python", prefix], "interpreter": ["--python", interpreter]}.get(how, [])
    assert project.check(*words).errors == ["net.py:6"]
