"""The speed and memory of a cold `typeddev check` on one core, beside `ast.parse` and TorchFix: `checker.py`.

Times are CPU time, with Python's start-up, and the best of three rounds that take turns.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import corpus

ROUNDS = 3
CHECK = (sys.executable, "-m", "typeddev", "check", "--no-cache", "--jobs", "1", ".")
PARSE = (sys.executable, "-c", "import ast, pathlib\nfor f in pathlib.Path().rglob('*.py'): ast.parse(f.read_bytes())")
TORCHFIX = "torchfix==0.7.0"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command: Sequence[str | Path], folder: Path) -> Cost:
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command} ended with status {process.returncode} in {folder}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def best(*runs: tuple[Sequence[str | Path], Path]) -> list[Cost]:
    rounds = [[cost(*run) for run in runs] for _ in range(ROUNDS)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def lines(folder: Path) -> int:
    return sum(file.read_bytes().count(b"\n") for file in folder.rglob("*.py"))


def gather(folder: Path, packages: Sequence[str]) -> Path:
    for package in packages:
        shutil.copytree(corpus.fetch(package), folder / package)
    return folder


def torchfix(folder: Path) -> Path:
    """In an environment of its own, since it pins libcst."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", TORCHFIX], check=True)
    return folder / "bin/torchfix"


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        five = gather(scratch / "five", corpus.LIBRARIES)
        check, parse = best((CHECK, five), (PARSE, five))
        slowdown = check.seconds / parse.seconds
        print(f"{lines(five):,} lines: check {check.seconds:.1f} s, ast.parse {parse.seconds:.2f} s, {slowdown:.1f}x")

        graphs = gather(scratch / "graphs", ["torch_geometric"])
        both = (*CHECK, "--backend", "cuda", "--backend", "mps")
        check, parse, twice = best((CHECK, graphs), (PARSE, graphs), (both, graphs))
        on_graphs, second = check.seconds / parse.seconds, twice.seconds / check.seconds
        print(f"PyTorch Geometric: check {check.seconds:.1f} s, ast.parse {parse.seconds:.2f} s, {on_graphs:.1f}x")
        print(f"with two backends: {twice.seconds:.1f} s, {second:.2f}x")

        once = gather(scratch / "once", ["gpytorch"])
        for copy in range(10):
            gather(scratch / "tenfold" / f"copy{copy}", ["gpytorch"])
        peer = (torchfix(scratch / "peer"), "--jobs", "1", ".")
        small, large, other = best((CHECK, once), (CHECK, scratch / "tenfold"), (peer, once))
        growth = large.seconds / small.seconds
        print(f"gpytorch: check {small.seconds:.1f} s, TorchFix {other.seconds:.1f} s")
        print(f"ten copies of it: {large.seconds:.1f} s, {growth:.1f}x")

        big = gather(scratch / "big", ["transformers"])
        peak = cost(CHECK, big)
        print(f"transformers, {lines(big):,} lines: {peak.seconds:.0f} s, {peak.megabytes:.0f} MiB at most")
    is_slow = slowdown > 8 or on_graphs > 7 or second > 1.5
    return int(is_slow or small.seconds > other.seconds or growth > 12 or peak.megabytes > 1000)


if __name__ == "__main__":
    sys.exit(main())
