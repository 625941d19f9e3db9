"""The examples in README.md and docs/ are true.

- A `python` block is run, unless it has lines that end in `# error: ...`: the checker must flag just those.
- `<!-- not run: reason -->` on the line above a block leaves it out.
- `<!-- file: NAME -->` above a block saves it for the page's `console` blocks, whose `typeddev annotate`, `check` and
  `explain` commands are then run and compared. `UPDATE_DOCS=1 pytest tests/docs` rewrites their output.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from typeddev._cli.main import main
from typeddev._config import settings as _settings

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?: *<!-- ([^\n]*) -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
FLAGGED = re.compile(r"\S.*# error\b")
COMMAND = re.compile(r"^\$ typeddev ((?:annotate|check|explain)\b.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Block(NamedTuple):
    page: Path
    line: int
    remark: str
    language: str
    text: str


def blocks(page):
    content = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(content):
        line = content.count("\n", 0, match.start(4))
        if not (match[1] or "").startswith("not run:"):
            yield Block(page, line, match[1] or "", match[3], textwrap.dedent(match[4]))


def each_block(wanted):
    found = [block for page in PAGES for block in blocks(page) if wanted(block)]
    return pytest.mark.parametrize("block", found, ids=[f"{block.page.name}:{block.line}" for block in found])


def save_files(page, folder):
    for block in blocks(page):
        if block.remark.startswith("file: "):
            (folder / block.remark.removeprefix("file: ")).write_text(block.text, encoding="utf-8")


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def runner():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    command = [sys.executable, Path(__file__).with_name("forking_runner.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@each_block(lambda block: block.language == "python" and not FLAGGED.search(block.text))
def test_a_program_runs(block, runner, tmp_path):
    save_files(block.page, tmp_path)
    (tmp_path / "example.py").write_text(block.text, encoding="utf-8")
    print(tmp_path / "example.py", file=runner.stdin, flush=True)
    assert runner.stdout.readline() == "0\n", (tmp_path / "output.log").read_text()


@each_block(lambda block: block.language == "python" and FLAGGED.search(block.text))
def test_the_checker_flags_the_marked_lines(block, tmp_path, capsys):
    def flagged(*options):
        assert main(["check", "example.py", "--format", "json", *options]) != 2
        return {finding["line"] for finding in json.loads(capsys.readouterr().out)["findings"]}

    save_files(block.page, tmp_path)
    (tmp_path / "example.py").write_text(block.text, encoding="utf-8")
    marked = {number for number, line in enumerate(block.text.splitlines(), 1) if FLAGGED.search(line)}
    # Only a page that names an opt-in code may rely on it.
    opted = set(re.findall(r"--select (device-[a-z-]+)", block.page.read_text(encoding="utf-8")))
    assert flagged() <= marked <= flagged("--select", ",".join(opted))


@each_block(lambda block: block.language in ("toml", "ini") and re.search(r"\[(tool\.)?typeddev\]", block.text))
def test_settings_are_valid(block, tmp_path):
    file = tmp_path / f"settings.{block.language}"
    file.write_text(block.text, encoding="utf-8")
    assert _settings.from_file(file) is not None


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "<!-- file: " in page.read_text(encoding="utf-8")], ids=lambda page: page.name
)
def test_commands_print_what_the_page_shows(page, tmp_path, capfd):
    def rerun(command):
        main(shlex.split(command[1], comments=True))
        out, err = capfd.readouterr()
        return re.sub(r" +\n", "\n", f"$ typeddev {command[1]}\n{out}{err}")

    save_files(page, tmp_path)
    content = current = page.read_text(encoding="utf-8")
    for block in blocks(page):
        if block.language == "console":
            current = current.replace(block.text, COMMAND.sub(rerun, block.text))
    if os.environ.get("UPDATE_DOCS") and current != content:
        page.write_text(content := current, encoding="utf-8")
    assert content == current, "If the new output is right: UPDATE_DOCS=1 pytest tests/docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def prose(file):
        return FENCE.sub("", file.read_text(encoding="utf-8"))

    def exists(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not (anchor and target.suffix == ".md" and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
        return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not exists(link)] == []


def test_the_manual_names_every_option_and_setting(capsys):
    with pytest.raises(SystemExit):
        main(["check", "--help"])
    options = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
    assert {option for option in options if f"`{option}" not in (ROOT / "docs/command.md").read_text()} == set()
    assert {key for key in _settings.KEYS if f"| `{key}` |" not in (ROOT / "docs/settings.md").read_text()} == set()
