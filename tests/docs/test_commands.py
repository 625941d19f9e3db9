"""The manual's commands are run, each in a process of its own.

- A page's `console` and `diff` blocks are one session, in a folder with the page's `<!-- file: NAME -->` blocks. The
  output must be what the page shows, where a line `...` stands for any lines. `UPDATE_DOCS=1 pytest tests/docs`
  rewrites output that differs; shorten it again afterwards.
- An `sh` block runs in a correct project, where each command must succeed. `STAND_INS` has those that cannot run here.
"""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest

from tests.docs.pages import BLOCKS, READERS_PROJECT, ROOT, each_block, files_of, write

COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def fits(shown, printed):
    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in shown.splitlines(keepends=True))
    return re.fullmatch(pattern, printed) is not None


def test_only_an_ellipsis_stands_for_other_output():
    assert fits("...\nb\n...\n", "a\nb\n")
    assert not fits("...\nb\n", "a\nb\nc\n")
    assert not fits("...\n.\n...\n", "a\nb\n")


def apply(diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other) for other in "+-")
    (file,) = (path for path in Path().glob("*.py") if old in path.read_text())
    file.write_text(file.read_text().replace(old, new))


def sessions():
    steps = [block for block in BLOCKS if block.language in ("console", "diff")]
    pages = dict.fromkeys(block.page for block in steps)
    return [pytest.param([block for block in steps if block.page == page], id=page.name) for page in pages]


@pytest.mark.parametrize("session", sessions())
def test_commands_print_what_the_page_shows(session, run):
    def rerun(command):
        done = run(command[1])
        printed = re.sub(r" +\n", "\n", done.stdout)
        assert done.returncode == bool(re.search(r"(?i)error:", printed)), printed
        return command[0] if fits(command[2], printed) else f"$ {command[1]}\n{printed}"

    page = session[0].page
    content = current = page.read_text(encoding="utf-8")
    if "$ mypy" in content:
        write(READERS_PROJECT)
        assert run("typeddev init").returncode == 0
    write(files_of(page))
    for block in session:
        if block.language == "diff":
            apply(block.text)
        else:
            assert block.text.startswith("$ "), block
            current = current.replace(block.text, COMMAND.sub(rerun, block.text))
    if os.environ.get("UPDATE_DOCS") and current != content:
        page.write_text(content := current, encoding="utf-8")
    assert content == current, "If the new output is right: UPDATE_DOCS=1 pytest tests/docs"


def is_an_extra(name):
    return name in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def is_run_by_ci(script):
    return re.search(rf"^{script}\b", (ROOT / ".ci/run").read_text(), re.MULTILINE)


def npm_script(folder, name):
    return json.loads((ROOT / folder / "package.json").read_text())["scripts"].get(name)


# These need the network or an editor, or would run this test again. What they name is checked instead.
STAND_INS = {
    r'pip install "/path/to/typeddev\[(\w+)\]".*': is_an_extra,
    r"(scripts/\w+) +#.*": is_run_by_ci,
    r"npm --prefix (\S+) run (\w+)": npm_script,
    r"code --install-extension (\S+)/(\S+)": lambda folder, file: f"--out {file}" in npm_script(folder, "package"),
}


@each_block("sh")
def test_commands_succeed_in_a_correct_project(block, run):
    write(READERS_PROJECT)
    for line in block.text.splitlines():
        for pattern, holds in STAND_INS.items():
            if match := re.fullmatch(pattern, line):
                assert holds(*match.groups()), line
                break
        else:
            done = run(line)
            assert done.returncode == 0, f"$ {line}\n{done.stdout}"
