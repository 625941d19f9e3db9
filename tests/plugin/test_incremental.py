"""However mypy is run, and whatever was edited since, the findings are those of a cold run."""

import os
import shutil

import pytest

USER = """
    import torch
    from middle import positions

    def shifted():
        return torch.ones(3, device="cuda") + positions()

    object = complex = 0
    raise SystemExit
"""
MIDDLE = "import leaf\n\ndef positions():\n    return leaf.make()\n"
FOUND = [("user.py", 5, "device-mismatch")]
OWN = [("own.py", 3, "device-mismatch")]


def leaf(device):
    return f"import torch\n\ndef make():\n    return torch.arange(3, device={device!r})\n"


@pytest.fixture
def project(project):
    project.write("user.py", USER)
    project.write("middle.py", MIDDLE)
    project.write("leaf.py", leaf("cpu"))
    return project


@pytest.fixture(params=["serial", "parallel", "daemon"])
def errors(request, project, mypy_release):
    if request.param == "parallel" and mypy_release < (2, 0):
        pytest.skip("mypy has workers from 2.0 on")
    flags = ["-n", "2"] if request.param == "parallel" else []
    return lambda: project.errors(*flags, daemon=request.param == "daemon")


def test_findings_follow_edits_to_the_body_of_an_imported_function(project, errors):
    project.write("own.py", 'import torch\ndef f():\n    torch.ones(3, device="cuda") + torch.ones(3)\n')
    assert errors() == OWN + FOUND
    assert errors() == OWN + FOUND
    project.write("leaf.py", leaf("cuda"))
    assert errors() == OWN
    project.write("leaf.py", leaf("cpu"))
    assert errors() == OWN + FOUND
    # A new interface makes mypy check `user` again although its text and its findings are the same.
    project.write("middle.py", MIDDLE + "WIDTH = 3\n")
    assert errors() == OWN + FOUND
    project.write("unrelated.py", "")
    assert errors() == OWN + FOUND


def test_findings_follow_a_file_that_goes_and_comes_back(project, errors):
    assert errors() == FOUND
    (project.folder / "leaf.py").unlink()
    assert errors() == []
    project.write("leaf.py", leaf("cpu"))
    assert errors() == FOUND


def test_the_daemon_recovers_from_a_syntax_error(project):
    project.write("leaf.py", leaf("cuda"))
    assert project.errors(daemon=True) == []
    project.write("leaf.py", "def make(:\n")
    assert {(file, code) for file, _, code in project.mypy(".", daemon=True).errors} == {("leaf.py", "syntax")}
    project.write("leaf.py", leaf("cpu"))
    assert project.errors(daemon=True) == FOUND


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=["serial", "parallel"])
def test_an_edit_that_changes_no_finding_leaves_importers_in_the_cache(project, flags, mypy_release):
    if flags and mypy_release < (2, 0):
        pytest.skip("mypy has workers from 2.0 on")
    assert project.errors(*flags) == FOUND
    project.write("leaf.py", leaf("cpu") + "# a remark\n")
    done = project.mypy(".", "--verbose", *flags)
    assert done.errors == FOUND
    assert "Metadata abandoned for leaf" in done.stderr
    assert "Metadata fresh for user" in done.stderr


def test_a_run_from_the_cache_does_not_load_the_checker(project):
    assert project.errors() == FOUND
    program = "import sys, mypy.api; print(mypy.api.run(['.'])[2], 'typeddev._checker.project' in sys.modules)"
    assert project.python("-c", program).stdout == "1 False\n"


def test_findings_that_only_move_leave_importers_in_the_cache(project):
    project.write("top.py", "import user\n")
    assert project.errors() == FOUND
    project.write("user.py", "    # a remark" + USER)
    done = project.mypy(".", "--verbose")
    assert done.errors == [("user.py", 6, "device-mismatch")]
    assert "Parsing ./user.py" in done.stderr
    assert "Parsing ./top.py" not in done.stderr


def test_a_comment_checks_only_its_own_file_again(project):
    project.write("leaf.py", leaf("cuda"))
    assert project.errors() == []
    project.write("leaf.py", "# a remark\n" + leaf("cuda"))
    assert checked_by_mypy_itself(project) == ["leaf.py"]


def checked_by_mypy_itself(project, preparation=""):
    program = f"""if True:
        import os, sys, mypy.api
        from typeddev._checker.project import Project
        from typeddev._mypy import lookahead

        def spy(project, path, real=Project.check, **options):
            os.write(1, os.path.basename(path).encode() + b" ")
            return real(project, path, **options)

        Project.check = spy
        {preparation}
        mypy.api.run(["."])
    """
    done = project.python("-c", program)
    assert done.stderr == ""
    return sorted(done.stdout.split())


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs a second core")
@pytest.mark.parametrize("works", [True, False])
def test_a_second_process_checks_a_large_project_and_is_not_needed(project, works):
    project.write("large.py", "#" * 200_000)
    project.write("json.py", "open('ran', 'w')\n")
    # Waiting for it takes the race out.
    wait = "lookahead.Lookahead.__init__ = lambda self, process, paths: vars(self).update(_ahead=(), _=process.wait())"
    preparation = wait if works else f"{wait}; lookahead._PROGRAM = 'input(); raise SystemExit(1)'"
    project.environment["PYTHONSAFEPATH"] = "1"
    everything = ["json.py", "large.py", "leaf.py", "middle.py", "user.py"]
    assert checked_by_mypy_itself(project, preparation) == ([] if works else everything)
    assert not (project.folder / "ran").exists()
    (project.folder / "json.py").unlink()
    assert project.errors() == FOUND


def test_a_module_that_was_followed_in_silence_is_checked_once_it_is_named(project):
    project.write("top.py", "import user\n")
    assert project.mypy("top.py", "--follow-imports=silent").errors == []
    assert project.mypy("top.py", "user.py", "--follow-imports=silent").errors == FOUND


def test_a_damaged_or_lost_cache_loses_no_finding(project):
    project.write("leaf.py", leaf("cuda"))
    assert project.errors() == []
    [folder] = project.folder.glob(".mypy_cache/*/@typeddev")
    [file] = folder.iterdir()
    file.write_bytes(file.read_bytes().replace(b"positions", b"\xff"))
    project.write("leaf.py", leaf("cpu"))
    assert project.errors() == FOUND
    shutil.rmtree(folder)
    project.write("leaf.py", leaf("cuda"))
    assert project.errors() == []


def test_without_a_cache(project):
    assert project.errors("--cache-dir=/dev/null") == FOUND
    assert not (project.folder / ".mypy_cache").exists()


def test_backends_and_stub_paths_reach_the_checker_and_key_the_cache(project):
    program = """if True:
        import os, mypy.api, typeddev._checker.project as module

        def spy(*arguments, real=module.Project, **keywords):
            print(*keywords["backends"], *map(os.path.basename, keywords["stub_paths"]))
            return real(*arguments, **keywords)

        module.Project = spy
        mypy.api.run(["leaf.py"])
    """
    project.write("ours/library.pyi", "")
    project.write("mypys/library.pyi", "")
    project.configure("mypy_path = mypys\n[typeddev]\nstub_paths = ours\n")
    assert project.python("-c", program).stdout == "cuda ours mypys\n"
    project.configure("mypy_path = mypys\n[typeddev]\nstub_paths = ours\nbackends = mps\n")
    assert project.python("-c", program).stdout == "mps ours mypys\n"
