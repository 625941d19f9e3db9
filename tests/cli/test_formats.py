import json
import re
import sys
from urllib.parse import unquote

import pytest

from typeddev._cli.workspace import progress

TWO_ORIGINS = """\
import torch

def add():
\ta = torch.ones(3, device="cuda")
\tb = torch.ones(3)  # [bold]\x1b[2J
\treturn "界", a + b
"""
ODD_NAME = "[red]a,b: 100%\n::error::{0}\x1b[2J.py"


def sarif(project):
    (run,) = json.loads(project.check("--format", "sarif").out)["runs"]
    return run


def test_concise_has_no_notes(project):
    project.write("a.py", TWO_ORIGINS)
    text = project.check().out.splitlines()
    concise = project.check("--format", "concise").out.splitlines()
    assert concise == [line for line in text if ": note: " not in line] != text


def test_a_terminal_gets_snippets_with_both_origins_labelled(project, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    project.write("a.py", TWO_ORIGINS)
    assert "\x1b[1;31merror[device-mismatch]" in project.check().out
    monkeypatch.setenv("NO_COLOR", "1")
    out = project.check().out
    assert "\x1b" not in out
    assert re.search(r'4 \|     a = torch.ones\(3, device="cuda"\)\n  \|         -{28} \S', out)
    assert re.search(r"5 \|     b = torch.ones\(3\)  # \[bold\]\\x1b\[2J\n  \|         -{13} .* made here", out)
    assert '6 |     return "界", a + b\n  |                  ^^^^^\n' in out


def test_a_snippet_of_a_long_line_fits_the_terminal(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    project.write("a.py", project.bug.replace("return x", f"return {'1, ' * 200}x"))
    out = re.sub(r"\x1b\[[\d;]*m", "", project.check("--color", "always").out)
    source, marks = re.search(r"(7 \| .*)\n(.*)", out).groups()
    assert source[marks.index("^") :] == "x + torch.ones(3)"
    assert max(len(line) for line in out.splitlines() if " | " in line) <= 60


def test_json(project):
    project.write("a.py", TWO_ORIGINS)
    project.write("bad.py", "\ndef (")
    document = project.json()
    (finding,) = document["findings"]
    place = {"path": "a.py", "cell": None, "line": 6, "column": 14, "end_line": 6, "end_column": 19}
    assert document["version"] == 1
    assert finding.items() >= {**place, "code": "device-mismatch", "scope": "add"}.items()
    assert {note["place"]["line"] for note in finding["notes"] if note["place"]} == {4, 5}
    assert [(each["path"], each["line"]) for each in document["unreadable"]] == [("bad.py", 2)]
    assert document["summary"]["files"] == 1


def test_github_names_files_from_the_top_of_the_checkout(project, monkeypatch):
    project.write("pkg/a.py", project.bug)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root))
    monkeypatch.chdir("pkg")
    status, out, _ = project.check("--format", "github")
    assert status == 1
    assert out.startswith(
        "::error title=typeddev (device-mismatch),file=pkg/a.py,line=7,endLine=7,col=16,endColumn=33::"
    )
    assert "%0A" in out


def test_sarif(project):
    project.write("a.py", TWO_ORIGINS)
    run = sarif(project)
    (result,) = run["results"]
    region = result["locations"][0]["physicalLocation"]["region"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "device-mismatch"
    assert region == {"startLine": 6, "startColumn": 14, "endLine": 6, "endColumn": 19}
    assert {each["physicalLocation"]["region"]["startLine"] for each in result["relatedLocations"]} == {4, 5}
    assert run["invocations"][0]["executionSuccessful"]
    project.write("bad.py", "def (")
    assert not sarif(project)["invocations"][0]["executionSuccessful"]


def test_sarif_names_a_finding_alike_from_any_folder_and_on_any_line(project, monkeypatch):
    def identities():
        results = sarif(project)["results"]
        files = [each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in results]
        return files, [each["partialFingerprints"] for each in results]

    twice = 'import torch\na = torch.ones(3, device="cuda")\n' + "print(a + torch.ones(3))\n" * 2
    project.write("service/a.py", twice)
    files, (first, second) = before = identities()
    assert files == ["service/a.py"] * 2
    assert first != second
    project.write("service/a.py", f"import os\n{twice}")
    monkeypatch.chdir("service")
    assert identities() == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_a_file_name_stays_text_in_every_format(project):
    project.write(ODD_NAME, TWO_ORIGINS)
    escaped = ODD_NAME.replace("\n", "\\n").replace("\x1b", "\\x1b")
    assert project.check().errors == [f"{escaped}:6"]
    assert escaped in project.check("--color", "always").out
    assert project.json()["findings"][0]["path"] == ODD_NAME
    (command,) = (line for line in project.check("--format", "github").out.splitlines() if line.startswith("::"))
    assert "file=[red]a%2Cb%3A 100%25%0A%3A%3Aerror%3A%3A{0}\\x1b[2J.py,line=6" in command
    (result,) = sarif(project)["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%.]+", uri)
    assert unquote(uri) == ODD_NAME
    assert "{{0}}" in result["message"]["text"]


def test_a_long_run_shows_a_progress_bar_only_in_a_terminal(project, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    for name in "abc":
        project.write(f"{name}.py", project.bug)
    piped = project.check()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = project.check()
    assert (piped.err, shown.out) == ("", piped.out)
    assert "Checking" in shown.err
