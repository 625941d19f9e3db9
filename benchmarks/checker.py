"""The speed and memory of a cold `typeddev check` on one core, beside its peers: `checker.py [--all]`.

Times are CPU time, with Python's start-up, and the best of three rounds that take turns.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import corpus

ROUNDS = 3
CHECK = (sys.executable, "-m", "typeddev", "check", "--no-cache", "--jobs", "1", ".")
PARSE = (sys.executable, "-c", "import ast, pathlib\nfor f in pathlib.Path().rglob('*.py'): ast.parse(f.read_bytes())")
_SCRIPTS = Path(sysconfig.get_path("scripts"))
PEERS = {
    "ast.parse": PARSE,
    "ty": (str(_SCRIPTS / "ty"), "check", "--python", sys.prefix, "."),
    "pyrefly": (str(_SCRIPTS / "pyrefly"), "check", "--threads", "1", "--python-interpreter-path", sys.executable),
}
TARGET = 6


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command: Sequence[str | Path], folder: Path) -> Cost:
    (folder / "pyrefly.toml").touch()  # without one, pyrefly leaves most of its checks out
    one_thread = os.environ | {"TY_MAX_PARALLELISM": "1"}
    process = subprocess.Popen(
        command, cwd=folder, env=one_thread, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command} ended with status {process.returncode} in {folder}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def best(*runs: tuple[Sequence[str | Path], Path], rounds: int = ROUNDS) -> list[Cost]:
    measured = [[cost(*run) for run in runs] for _ in range(rounds)]
    return [min(costs) for costs in zip(*measured, strict=True)]


def lines(folder: Path) -> int:
    return sum(file.read_bytes().count(b"\n") for file in folder.rglob("*.py"))


def gather(folder: Path, packages: Sequence[str]) -> Path:
    for package in packages:
        shutil.copytree(corpus.fetch(package), folder / package)
    return folder


def is_fast(graphs: Path) -> bool:
    check, *peers = best(*((command, graphs) for command in (CHECK, *PEERS.values())))
    print(f"PyTorch Geometric, {lines(graphs):,} lines")
    for name, each in zip(("typeddev", *PEERS), (check, *peers), strict=True):
        print(f"  {name}: {each.seconds:.2f} s, {each.seconds / peers[0].seconds:.1f}x, {each.megabytes:.0f} MiB")
    return check.seconds <= TARGET * peers[0].seconds


def scales(graphs: Path, scratch: Path) -> bool:
    check, twice = best((CHECK, graphs), ((*CHECK, "--backend", "cuda", "--backend", "mps"), graphs))
    second = twice.seconds / check.seconds
    print(f"with two backends: {twice.seconds:.1f} s, {second:.2f}x")

    once = gather(scratch / "once", ["gpytorch"])
    for copy in range(10):
        gather(scratch / "tenfold" / f"copy{copy}", ["gpytorch"])
    small, large = best((CHECK, once), (CHECK, scratch / "tenfold"))
    growth = large.seconds / small.seconds
    print(f"gpytorch: {small.seconds:.1f} s; ten copies of it: {large.seconds:.1f} s, {growth:.1f}x")

    big = gather(scratch / "big", ["transformers"])
    peak = cost(CHECK, big)
    print(f"transformers, {lines(big):,} lines: {peak.seconds:.0f} s, {peak.megabytes:.0f} MiB at most")
    return second <= 1.5 and growth <= 12 and peak.megabytes <= 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also measure how time and memory grow")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        graphs = gather(Path(name, "graphs"), ["torch_geometric"])
        return int(not all([is_fast(graphs), not args.all or scales(graphs, Path(name))]))


if __name__ == "__main__":
    sys.exit(main())
