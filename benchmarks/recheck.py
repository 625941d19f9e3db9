"""`typeddev check` after one edit, beside a cold check of timm.

Each edit adds a statement to a function or method drawn at random. A last one goes to a layer that much of the
package is built on. Times are CPU time, with Python's start-up.
"""

from __future__ import annotations

import ast
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import corpus
import timing

EDITS = 40
TARGET = 10
SHARED_LAYER = "timm/layers/mlp.py"
EVERYTHING = ("--format", "json", "--coverage", "--select", "device")


def check(folder: Path, *options: str) -> tuple[float, str]:
    return timing.run_module("typeddev", "check", "--jobs", "1", *options, folder=folder)


def functions(file: Path) -> list[ast.FunctionDef]:
    found = (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.FunctionDef))
    return [node for node in found if node.body[-1].col_offset == node.col_offset + 4]


def edit(file: Path, index: int) -> str:
    function = functions(file)[index]
    last, lines = function.body[-1], file.read_bytes().splitlines(keepends=True)
    first_line = min(node.lineno for node in (last, *getattr(last, "decorator_list", ())))
    lines.insert(first_line - 1, b" " * last.col_offset + b"edited = 1\n")
    file.write_bytes(b"".join(lines))
    return f"{function.name} in {file.name}"


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = sorted(shutil.copytree(corpus.fetch("timm"), folder / "timm").rglob("*.py"))
        places = [(file, index) for file in files for index in range(len(functions(file)))]
        cold, _ = check(folder)
        times = {}
        for place in random.Random(0).sample(places, EDITS):
            times[edit(*place), place], _ = check(folder)
        shared = edit(folder / SHARED_LAYER, 0), check(folder)[0]
        unchanged = statistics.median(check(folder)[0] for _ in range(5))
        if check(folder, *EVERYTHING)[1] != check(folder, *EVERYTHING, "--no-cache")[1]:
            raise SystemExit("After the edits, the cache's output differs from that of a cold check")
    median, slowest = statistics.median(times.values()), max(times, key=times.__getitem__)
    print(f"cold check of timm: {cold:.2f} s")
    for label, seconds in (
        ("no edit", unchanged),
        ("median edit", median),
        ("mean edit", statistics.mean(times.values())),
        (f"slowest edit ({slowest[0]})", times[slowest]),
        (f"edit to a shared layer ({shared[0]})", shared[1]),
    ):
        print(f"{label}: {seconds:.2f} s, {seconds / cold:.1%} of the cold check")
    print(f"{sum(each <= cold / TARGET for each in times.values())} of {len(times)} edits took at most 1/{TARGET}")
    return int(median > cold / TARGET)


if __name__ == "__main__":
    sys.exit(main())
