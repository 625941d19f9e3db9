"""What the plugin adds to mypy's time on a real package, cold and warm: python benchmarks/mypy_plugin.py [PACKAGE]"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import corpus
import timing

CONFIGURATIONS = {"mypy alone": "[mypy]\n", "with the plugin": "[mypy]\nplugins = typeddev.mypy\n"}


def cpu_seconds(package: str, folder: Path) -> float:
    seconds, output = timing.run_module("mypy", package, folder=folder)
    if "typeddev warning" in output:
        raise SystemExit(f"The package was not checked in full:\n{output[-2000:]}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", nargs="?", default="gpytorch", choices=corpus.PINS)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    seconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copytree(corpus.fetch(args.package), folder / args.package)
        for number in range(args.rounds):
            # In alternating order, so that a drift in the machine's load falls on both alike.
            for name in sorted(CONFIGURATIONS, reverse=bool(number % 2)):
                (folder / "mypy.ini").write_text(CONFIGURATIONS[name])
                shutil.rmtree(folder / ".mypy_cache", ignore_errors=True)
                for cache in ("cold", "warm"):
                    seconds[cache, name].append(cpu_seconds(args.package, folder))
    print(f"{args.package}, CPU seconds, median (least to most) of {args.rounds} rounds")
    for cache in ("cold", "warm"):
        alone, plugged = (seconds[cache, name] for name in CONFIGURATIONS)
        ratios = [second / first for first, second in zip(alone, plugged, strict=True)]
        for label, values in (*zip(CONFIGURATIONS, (alone, plugged), strict=True), ("ratio", ratios)):
            print(f"{cache} {label:16} {statistics.median(values):6.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
