"""A `python` block is run, unless it has lines that end in `# error`: the checker must flag just those."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import READERS_PROJECT, each_block, files_of, write
from typeddev._cli.main import main

FLAGGED = r"\S.*# error\b"


@pytest.fixture(scope="module")
def runner():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    command = [sys.executable, Path(__file__).with_name("forking_runner.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@each_block("python", holding=r"\A(?![\s\S]*# error\b)")
def test_a_program_runs(block, runner, tmp_path):
    write(READERS_PROJECT | files_of(block.page) | {"example.py": block.text})
    print(tmp_path / "example.py", file=runner.stdin, flush=True)
    assert runner.stdout.readline() == "0\n", (tmp_path / "output.log").read_text()


@pytest.fixture
def flagged(capsys):
    def lines(*options):
        assert main(["check", "example.py", "--format", "json", *options]) != 2
        return {finding["line"] for finding in json.loads(capsys.readouterr().out)["findings"]}

    return lines


@each_block("python", holding=FLAGGED)
def test_the_checker_flags_the_marked_lines(block, flagged):
    write(files_of(block.page) | {"example.py": block.text})
    marked = {number for number, line in enumerate(block.text.splitlines(), 1) if re.search(FLAGGED, line)}
    # Only the page of the proof may rely on it.
    assert flagged(*["--select=device-unproved"] * (block.page.name == "proof.md")) == marked


@each_block("pyi")
def test_the_error_on_a_stubs_page_needs_that_stub(block, flagged):
    (program,) = re.findall(r"```python\n(.*?)```", block.page.read_text(encoding="utf-8"), re.DOTALL)
    write(files_of(block.page) | {"example.py": program})
    assert flagged()
    Path(block.file).unlink()
    assert not flagged()
