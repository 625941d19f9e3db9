"""What release 0.1.0 wrote is still read, and still written. The files are that release's own output."""

import json
from pathlib import Path

import pytest

FILES = Path(__file__).with_name("release_0_1_0")


@pytest.fixture
def project(project):
    project.write("nets/model.py", (FILES / "model.py.txt").read_bytes())
    return project


def fields(value, path=""):
    """The name and type of every field, at any depth."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    return {(path, type(value))}


def test_its_baseline_accepts_the_same_findings(project):
    run = project.check("--baseline", FILES / "baseline.json")
    assert run.status == 0
    assert "apart from 5 in the baseline" in run.out


def test_its_baseline_is_written_again_unchanged(project):
    project.check("--write-baseline", "baseline.json")
    assert project.read("baseline.json") == (FILES / "baseline.json").read_text(encoding="utf-8")


def test_the_json_report_keeps_its_fields_and_its_findings(project):
    def findings(report):
        kept = ("path", "cell", "line", "column", "end_line", "end_column", "code", "scope")
        return [[finding[key] for key in kept] for finding in report["findings"]]

    project.write("bad.py", "\ndef (")
    project.write("unknown.py", "import torch\ntorch.load('x').relu()\n")
    then, now = json.loads((FILES / "report.json").read_bytes()), project.json("--coverage")
    assert now["version"] == then["version"]
    assert now.keys() >= then.keys()
    assert fields(then) - fields(now) == set()
    assert findings(now) == findings(then)
