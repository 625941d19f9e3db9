"""The command's lines, its status, and what it does with bad input."""

import codecs
import os
import re
import subprocess
import sys

import pytest

from typeddev._checker.project import Project
from typeddev._checker.report import Problem

ATTRIBUTE = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(64)

    def forward(self, x):
        return x * self.scale
"""


def test_a_finding_is_printed_as_mypy_would_with_its_notes_on_its_own_line(project):
    project.write("pkg/model.py", ATTRIBUTE)
    status, out, err = project.check()
    error, *notes, found, checked = out.splitlines()
    assert (status, err) == (1, "")
    assert re.fullmatch(r"pkg/model\.py:10:16: error: .+  \[device-mismatch\]", error)
    assert all(note.startswith("pkg/model.py:10:16: note: ") for note in notes)
    assert any(" pkg/model.py:7" in note for note in notes)
    assert found.startswith("Found 1 error in 1 file")
    assert re.fullmatch(r"Checked \d+ of \d+ tensor operations? in 1 file", checked)


def test_clean_code_says_how_much_was_seen(project):
    project.write("a.py", project.fixed)
    project.write("b.py", "")
    status, out, _ = project.check()
    assert status == 0
    assert re.fullmatch(r"Found no errors\nChecked [1-9]\d* of \d+ tensor operations? in 2 files\n", out)


def test_columns_count_characters(project):
    project.write("a.py", project.bug.replace("return x", 'return "é😀", x'))
    assert project.check().out.startswith("a.py:7:22: error")


def test_loose_scripts_may_share_a_name(project):
    project.write("one/train.py", project.bug)
    project.write("two/train.py", project.fixed)
    project.write("three/train.py", project.bug)
    assert project.check().errors == ["one/train.py:7", "three/train.py:7"]


def test_a_file_named_twice_is_checked_once(project):
    project.write("a.py", project.bug)
    assert project.check("a.py", ".", "./a.py").errors == ["a.py:7"]


def test_reveal_type_is_a_note_and_no_error(project):
    project.write("a.py", "import torch\nreveal_type(torch.ones(2))\n")
    status, out, _ = project.check()
    assert status == 0
    assert re.match(r'a\.py:2:\d+: note: Revealed device type is "Tensor\[Cpu\]"', out)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("import torch\n", "import torch\f\n").encode(),
        lambda text: ("# coding: latin-1 é\n" + text.replace("\n\n", "\n", 1)).encode("latin-1"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "form-feed", "coding-line"],
)
def test_how_a_file_is_saved_changes_nothing(project, save):
    project.write("a.py", save(project.bug))
    assert project.check().errors == ["a.py:7"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2: error: Syntax error"),
        (b"x = 1\ny = '\xe9'\n\n", "bad.py:[12]: error: Cannot decode"),
        ("x = 1\n".encode("utf-16"), "bad.py:1: error: .*UTF-16"),
        (b"x = 1\0\n", "bad.py:1: error: .*null"),
    ],
)
def test_an_unreadable_file_is_named_and_the_rest_are_checked(project, content, cause):
    project.write("bad.py", content)
    project.write("good.py", project.bug)
    for _ in ("cold", "warm"):
        run = project.check()
        assert (run.status, run.errors) == (2, ["good.py:7"])
        assert re.match(cause, run.out)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], 'Cannot find "nowhere"'),
        (["empty"], "no Python files or notebooks in empty"),
        (["--select", "mismatch"], 'Did you mean "device-mismatch"'),
        (["--jobs", "0"], "whole number from 1"),
        (["--python", "empty"], "not a Python environment"),
        (["--config", "nowhere.toml"], "Cannot read the settings"),
        (["--config", "a.py"], "has no [typeddev] section"),
        (["--fix", "--diff"], "not allowed with"),
        (["--diff", "--format", "json"], "prints a patch"),
    ],
)
def test_bad_arguments_get_one_message(project, words, message):
    project.write("a.py", project.bug)
    project.write("empty/notes.txt", "")
    status, out, err = project.check(*words)
    assert (status, out) == (2, "")
    assert message in err


def test_a_fault_of_our_own_fails_the_run_until_a_comment_accepts_it(project, monkeypatch):
    real = Project.check

    def faulty(self, path, **options):
        report = real(self, path, **options)
        report.internal_errors.append(Problem(6, "Skipped"))
        return report

    monkeypatch.setattr(Project, "check", faulty)
    project.write("a.py", project.fixed)
    for _ in ("cold", "warm"):
        status, out, _ = project.check()
        assert status == 2
        assert out.splitlines()[:3] == ["a.py:6: error: Skipped", "Found no errors", "Could not check 1 function"]
    project.write("a.py", project.fixed.replace("Tensor):", "Tensor):  # typeddev: ignore"))
    assert project.check().status == 0


def test_a_crash_does_not_pass_for_findings(project, monkeypatch):
    monkeypatch.setattr(Project, "check", None)
    project.write("a.py", project.fixed)
    status, _, err = project.check()
    assert status == 2
    assert err.endswith("please report it\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not allow it")
def test_a_deleted_working_directory(project, monkeypatch):
    os.mkdir("gone")
    monkeypatch.chdir("gone")
    (project.root / "gone").rmdir()
    assert project.check() == (
        2,
        "",
        "typeddev: error: The working directory no longer exists; change to one that does\n",
    )


def test_no_command_prints_the_help(project):
    status, _, err = project.run()
    assert status == 2
    assert all(name in err for name in ("check", "run", "explain", "lsp"))


def test_a_check_imports_nothing_heavy(project):
    project.write("a.py", project.bug)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "typeddev", "check"], capture_output=True, text=True, check=False
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1
    assert "argparse" in imported
    assert imported.isdisjoint({"torch", "mypy", "rich", "pygls", "multiprocessing"})


def test_a_closed_pipe_or_a_narrow_encoding_gives_no_traceback(project):
    project.write("é😀.py", project.bug)
    command = [sys.executable, "-m", "typeddev", "check"]
    narrow = subprocess.run(command, env={**os.environ, "PYTHONIOENCODING": "ascii"}, capture_output=True, check=False)
    assert (narrow.returncode, narrow.stderr) == (1, b"")
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False).stderr == b""
    os.close(writer)
