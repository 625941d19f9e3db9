"""What the plugin adds to mypy's time on a real package: python benchmarks/mypy_plugin.py [PACKAGE]

It times a cold run, a run with no change, and runs after a statement is added to a function drawn at random. A cold run
checks devices in a second process, so its wall time counts only on a machine with a core to spare.
"""

from __future__ import annotations

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import corpus
import recheck
import timing

CONFIGURATIONS = {"alone": "[mypy]\n", "plugin": "[mypy]\nplugins = typeddev.mypy\n"}


def measure(package: str, folder: Path, name: str) -> dict[str, float]:
    """Return the seconds of one run. The CPU time is that of all its processes."""
    start = time.perf_counter()
    options = f"--config-file={name}.ini", f"--cache-dir=.{name}"
    seconds, output = timing.run_module("mypy", *options, package, folder=folder)
    if "typeddev warning" in output:
        raise SystemExit(f"The package was not checked in full:\n{output[-2000:]}")
    return {"CPU": seconds, "wall": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", nargs="?", default="gpytorch", choices=corpus.PINS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--edits", type=int, default=3, help="in each round")
    args = parser.parse_args()
    seconds: defaultdict[tuple[str, str], defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = sorted(shutil.copytree(corpus.fetch(args.package), folder / args.package).rglob("*.py"))
        places = [(file, index) for file in files for index in range(len(recheck.functions(file)))]
        for number in range(args.rounds):
            for name, text in CONFIGURATIONS.items():
                (folder / f"{name}.ini").write_text(text)
                shutil.rmtree(folder / f".{name}", ignore_errors=True)
            for run in ("cold", "no change", *["after an edit"] * args.edits):
                if run == "after an edit":
                    recheck.edit(*draw.choice(places))
                # In alternating order, so that a drift in the machine's load falls on both alike.
                for name in sorted(CONFIGURATIONS, reverse=bool(number % 2)):
                    for clock, value in measure(args.package, folder, name).items():
                        seconds[run, clock][name].append(value)
    print(f"{args.package}, median seconds of {args.rounds} rounds, and the median ratio (least to most)")
    for (run, clock), times in seconds.items():
        alone, plugged = times["alone"], times["plugin"]
        ratios = [second / first for first, second in zip(alone, plugged, strict=True)]
        print(
            f"{run:14}{clock:5} alone {statistics.median(alone):6.2f}  plugin {statistics.median(plugged):6.2f}"
            f"  {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
