"""Run each of four type checkers on a folder."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

CHECKERS = ("mypy", "basedpyright", "pyrefly", "ty")


def _run(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


def _mypy(folder, python, cache):
    options = ["--config-file=", "--strict", f"--python-executable={python}"]
    for line in _run(folder, "mypy", *options, f"--cache-dir={cache}", "--output=json", ".").splitlines():
        if line and (entry := json.loads(line))["severity"] == "error":
            yield entry["file"], entry["line"], f"{entry['code']}: {entry['message']}"


def _basedpyright(folder, python, cache):
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    for entry in json.loads(_run(folder, "basedpyright", "--outputjson", "--pythonpath", python))["generalDiagnostics"]:
        if entry["severity"] == "error":
            yield entry["file"], entry["range"]["start"]["line"] + 1, f"{entry.get('rule')}: {entry['message']}"


def _pyrefly(folder, python, cache):
    # Without a file of its own, pyrefly reports almost nothing.
    (folder / "pyrefly.toml").write_text(f"python-interpreter-path = {json.dumps(python)}\n")
    for entry in json.loads(_run(folder, "pyrefly", "check", "--output-format=json"))["errors"]:
        if entry["severity"] == "error":
            yield entry["path"], entry["line"], f"{entry['name']}: {entry['description']}"


def _ty(folder, python, cache):
    for line in _run(folder, "ty", "check", "--output-format=concise", "--python", python).splitlines():
        if found := re.match(r"(.+?):(\d+):\d+: error\[(.+?)\] (.*)", line):
            yield found[1], int(found[2]), f"{found[3]}: {found[4]}"


@pytest.fixture(scope="session", params=CHECKERS)
def checker(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture(scope="session")
def check(checker, tmp_path_factory):
    """`check(folder)` gives `{file name: {line: [message, ...]}}`."""
    runner = {"mypy": _mypy, "basedpyright": _basedpyright, "pyrefly": _pyrefly, "ty": _ty}[checker]
    cache = tmp_path_factory.getbasetemp() / "mypy_cache"

    def run(folder, python=sys.executable):
        errors = defaultdict(lambda: defaultdict(list))
        for file, line, message in runner(folder, python, cache):
            errors[Path(file).name][line].append(message)
        return errors

    return run
