"""Under the plugin, mypy's types and our checker both read strict code, and a fault is still reported once."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.strict.sources import PROGRAMS, marked

PATHS = sorted(PROGRAMS.glob("*/*.py"))


@pytest.fixture(scope="module")
def codes(tmp_path_factory):
    """`{file name: {line: {code, ...}}}`"""
    pytest.importorskip("mypy")
    folder = tmp_path_factory.mktemp("plugin")
    for path in PATHS:
        shutil.copy(path, folder)
    (folder / "mypy.ini").write_text("[mypy]\nstrict = True\nplugins = typeddev.mypy\n")
    (folder / "beyond_the_types.py").write_text(
        "import torch\nfrom typeddev.strict import cpu, cuda, ones\n"
        "torch.dot(ones(2, device=cuda()), ones(2, device=cpu()))\n"
    )
    command = [sys.executable, "-m", "mypy", "--output=json", "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    found = defaultdict(lambda: defaultdict(set))
    for entry in map(json.loads, done.stdout.splitlines()):
        if entry["severity"] == "error":
            found[entry["file"]][entry["line"]].add(entry["code"])
    return found


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_marked_line_is_reported_by_mypy_alone(codes, path):
    plugin_only = {number for number, text in enumerate(path.read_text().splitlines(), 1) if "# plugin only" in text}
    assert codes[path.name].keys() == marked(path).keys() | plugin_only
    by_plugin = {line for line, found in codes[path.name].items() if any(code.startswith("device-") for code in found)}
    assert by_plugin == plugin_only


def test_the_checker_reports_what_the_types_miss(codes):
    assert codes["beyond_the_types.py"] == {3: {"device-mismatch"}}
