"""One run of each type checker over every program, so that torch's stubs are read only once."""

import ast
import csv
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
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
    cache = tmp_path_factory.mktemp("cache")

    def run(folder, python=sys.executable):
        errors = defaultdict(lambda: defaultdict(list))
        for file, line, message in runner(folder, python, cache):
            errors[Path(file).name][line].append(message)
        return errors

    return run


@pytest.fixture(scope="session")
def errors(check, mutants, probe_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for path in [*Path(__file__).with_name("programs").glob("*/*.py"), ROOT / "examples/strict_transformer.py"]:
        shutil.copy(path, folder)
    for name, (_, source) in mutants.items():
        (folder / name).write_text(source)
    (folder / "probes.py").write_text(probe_program[0])
    return check(folder)


@pytest.fixture(scope="session")
def mutants():
    """The example once for each move and each `device=`, without it: `{file name: (what was deleted, source)}`."""
    source = (ROOT / "examples/strict_transformer.py").read_text()
    found = {}
    for position, node in enumerate(ast.walk(ast.parse(source))):
        if not isinstance(node, ast.Call):
            continue
        whole = ast.get_source_segment(source, node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "cpu", "cuda"):
            shorter = ast.get_source_segment(source, node.func.value)
            if shorter == "ts":  # a device, not a move
                continue
        elif any(keyword.arg == "device" for keyword in node.keywords):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "device"]
            shorter = ast.unparse(node)
        else:
            continue
        lines = source.splitlines(keepends=True)
        lines[node.lineno - 1] = lines[node.lineno - 1].replace(whole, shorter)
        found[f"mutant_{position}.py"] = f"line {node.lineno}: {whole}", "".join(lines)
    return found


@pytest.fixture(scope="session")
def probe_program():
    """The probes that are one expression over tensors, as a strict program, and `{line: (code, verdict)}`.

    The line after a legal probe assigns it to the type of the device that CUDA PyTorch gave.
    """
    types = {"cpu": "Cpu", "cuda:0": "Cuda", "cuda:1": "Cuda[Literal[1]]"}
    places = {"c": ("cpu", "CPU"), "g": ("cuda:0", "D0"), "h": ("cuda:1", "D1")}
    declared = {}
    for prefix, (device, constant) in places.items():
        declared[constant] = f"Device[{types[device]}]"
        declared |= {prefix + suffix: f"Tensor[{types[device]}]" for suffix in ("", *"v1eiInm")}
        declared |= {prefix + suffix: f"Scalar[{types[device]}]" for suffix in ("0", "i0", "m0")}
    lines = [
        "from typing import Literal",
        "import typeddev.strict as torch",
        "import typeddev.strict.nn.functional as F",
        "from typeddev.strict import Cpu, Cuda, Device, Scalar, Tensor",
    ]
    parameters = ", ".join(f"{name}: {annotation}" for name, annotation in declared.items())
    probes = {}
    with open(ROOT / "conformance/probes.tsv", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    lines.append(f"def probes({parameters}) -> None:")
    for _, code, verdict, *_ in rows:
        (first, *more) = ast.parse(code).body
        names = {node.id for node in ast.walk(first) if isinstance(node, ast.Name)}
        if not more and isinstance(first, ast.Expr) and names <= {*declared, "torch", "F"}:
            lines.append(f"    {code}")
            probes[len(lines)] = code, verdict
            if verdict in types:
                lines.append(f"    result_{len(lines)}: Tensor[{types[verdict]}] = {code}")
    return "\n".join(lines) + "\n", probes
