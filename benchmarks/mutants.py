"""Delete `device=` from factory calls in a package, and count the deletions that the checker reports."""

from __future__ import annotations

import ast
import random
from pathlib import Path

from typeddev._checker.project import Project
from typeddev._checker.report import Finding

FACTORIES = {
    f"torch.{name}" for name in ("zeros", "ones", "empty", "full", "eye", "arange", "linspace", "rand", "randn")
}
PER_FILE = 3


def sites(source: bytes) -> list[tuple[ast.Call, ast.keyword]]:
    """A few of the file's calls, drawn at random. A scalar or a CPU tensor needs no device, so those are left out."""
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call) and node.args)
    made = (
        call for call in calls if ast.unparse(call.func) in FACTORIES and ast.unparse(call.args[0]) not in ("()", "[]")
    )
    found = [
        (call, k) for call in made for k in call.keywords if k.arg == "device" and "cpu" not in ast.unparse(k.value)
    ]
    random.Random(len(source)).shuffle(found)
    return found[:PER_FILE]


def without(source: bytes, keyword: ast.keyword) -> str:
    """Every line keeps its number."""
    lines = source.splitlines(keepends=True)
    start = sum(map(len, lines[: keyword.lineno - 1])) + keyword.col_offset
    end = sum(map(len, lines[: (keyword.end_lineno or 0) - 1])) + (keyword.end_col_offset or 0)
    rest = source[end:].replace(b",", b"", 1) if source[end:].lstrip().startswith(b",") else source[end:]
    return (source[:start] + b"\n" * source.count(b"\n", start, end) + rest).decode()


def points_at(finding: Finding, path: str, call: ast.Call) -> bool:
    places = [finding.span, *(note.place for note in finding.notes if note.place)]
    return any(place.path == path and call.lineno <= place.line <= (call.end_lineno or 0) for place in places)


def score(package: Path) -> tuple[int, int]:
    """How many were reported in the changed file itself, with the default codes, and how many there were."""
    project, reported = Project(), []
    for file in sorted(package.rglob("*.py")):
        source, path = file.read_bytes(), str(file)
        for call, keyword in sites(source) if b"device" in source else ():
            project.overlay(path, without(source, keyword))
            findings = project.check(path).findings
            reported.append(any(not finding.opt_in and points_at(finding, path, call) for finding in findings))
            project.overlay(path, None)
    return sum(reported), len(reported)
