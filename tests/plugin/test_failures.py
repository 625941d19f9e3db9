"""Bad input gets one clear message, a fault of ours spares the other files, and a mypy that ignores us never passes."""

import pytest

MIXED = 'import torch\ntorch.ones(3, device="cuda") + torch.ones(3)\n'


def altered(project, change):
    """Use the plugin after `change`, which stands for a fault of ours or for another mypy."""
    project.write("altered.py", f"from typeddev.mypy import plugin\n{change}")
    project.configure("exclude = altered\n", plugins="altered.py")


def only_line(done):
    [line] = [line for line in (done.stdout + done.stderr).splitlines() if not line.startswith(("Found", "Daemon"))]
    return line


@pytest.mark.parametrize("daemon", [False, True])
def test_a_bad_setting_stops_the_run_until_it_is_mended(project, daemon):
    project.write("mixed.py", MIXED)
    project.write("pyproject.toml", '[tool.typeddev]\nselcet = ["device-required"]\n')
    done = project.mypy(".", daemon=daemon)
    assert done.returncode == 2
    assert 'pyproject.toml: Unknown key "selcet"' in only_line(done)
    project.write("pyproject.toml", "[tool.typeddev]\n")
    assert project.errors(daemon=daemon) == [("mixed.py", 2, "device-mismatch")]


def test_an_old_mypy_is_refused(project):
    project.write("mixed.py", MIXED)
    altered(project, "real = plugin\ndef plugin(version): return real('1.18.2')\n")
    done = project.mypy(".")
    assert done.returncode == 2
    assert "needs mypy 1.19 or later, and this is mypy 1.18.2; upgrade mypy" in only_line(done)


def test_faults_fail_the_run_and_other_files_are_still_checked(project):
    for name in ("crashes", "faulty", "unreadable", "mixed"):
        project.write(f"{name}.py", MIXED)
    change = """
from typeddev._checker.project import Project
from typeddev._checker.report import FileReport, Problem
real = Project.check
def check(self, path, **options):
    if path.endswith("crashes.py"):
        raise KeyError("lost")
    if path.endswith("faulty.py"):
        return FileReport(path, internal_errors=[Problem(2, "Skipped f")])
    if path.endswith("unreadable.py"):
        return FileReport(path, unreadable=Problem(2, "Too new"))
    return real(self, path)
Project.check = check
"""
    altered(project, change)
    done = project.mypy(".")
    assert ("mixed.py", 2, "device-mismatch") in done.errors
    assert "crashes.py:1: error: typeddev failed on this file" in done.stdout
    assert "faulty.py:2: error: Skipped f" in done.stdout
    assert "unreadable.py:2: error: Devices are not checked in this file. Too new" in done.stdout
    assert project.mypy("crashes.py", "faulty.py", "unreadable.py").returncode == 1


def test_stubs_and_modules_whose_errors_are_dropped_never_reach_the_checker(project):
    project.write("top.py", "import followed, ignored, stub\n")
    for name in ("followed.py", "ignored.py", "stub.pyi"):
        project.write(name, "# mypy: ignore-errors\n" * (name == "ignored.py") + "import torch\n")
    change = """
from typeddev._checker.project import Project
real = Project.check
def check(self, path, **options):
    with open("checked.txt", "a") as log:
        print(path, file=log)
    return real(self, path)
Project.check = check
"""
    altered(project, change)
    assert project.mypy("top.py", "ignored.py", "stub.pyi", "--follow-imports=silent").returncode == 0
    assert (project.folder / "checked.txt").read_text().split() == [str(project.folder / "top.py")]


@pytest.mark.parametrize(
    ("change", "symptom"),
    [
        ("gc.get_referrers = lambda *objects: []", "cannot reach mypy's list of errors"),
        ("Batch.module_checked = Batch._types_exported = lambda *args: None", "is not called after each module"),
        ("reporting.report = None", "reporting a finding failed"),
    ],
    ids=["build", "hook", "report"],
)
def test_the_canary_fails_the_run(project, change, symptom):
    project.write("mixed.py", MIXED)
    imports = "import gc\nfrom typeddev._mypy import reporting\nfrom typeddev._mypy.drivers import Batch\n"
    altered(project, imports + change)
    done = project.mypy(".")
    assert done.returncode != 0
    assert symptom in only_line(done)


def test_the_canary_fails_a_daemon_that_passes_the_markers_by(project, mypy_release):
    if mypy_release < (2, 4):
        pytest.skip("The canary uses a hook from mypy 2.4")
    project.write("mixed.py", MIXED)
    altered(project, "from typeddev._mypy import markers\nmarkers.insert = lambda file: None\n")
    project.mypy(".", daemon=True)
    project.write("mixed.py", MIXED + "\n")
    assert "the daemon does not call it at each update" in project.mypy(".", daemon=True).stdout


def test_the_plugin_does_not_import_torch(project):
    program = "import sys, typeddev.mypy as m; m.plugin('9.0'); m.__version__; print('torch' in sys.modules)"
    assert project.python("-c", program).stdout == "False\n"


def test_without_mypy_the_extra_is_named(project):
    program = """
import sys
class NoMypy:
    def find_spec(name, path, target=None):
        if name == "mypy":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoMypy)
import typeddev.mypy
"""
    assert 'its extra "mypy"' in project.python("-c", program).stderr
