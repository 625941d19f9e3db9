"""Time each interface beside a peer, on a small and a large project: python benchmarks/interfaces.py [--rounds N]

Times are CPU time on one thread, with start-up, and the best of rounds that take turns. Linux only.
"""

from __future__ import annotations

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import corpus
import language_client
import timing
from checker import CHECK, PEERS, best, lines

PROJECTS = {"pyannote-audio==4.2.0": "pyannote", "spikingjelly==2.0.0": "spikingjelly"}
SAMPLED_FILES = 10
# A mismatch for typeddev, which has a safe fix, and on the same line an unknown name for a type checker.
BUG = """

import torch

class Planted{n}(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        return x + torch.ones({n}), undefined
"""
Times = dict[str, float]  # typeddev's first, and then its peers'


class Project:
    """A copy of a release, which the measures edit."""

    def __init__(self, spec: str, package: str, folder: Path) -> None:
        self.source, self.package, self.folder = corpus.install(spec) / package, package, folder
        self.reset()
        by_size = sorted(folder.rglob("*.py"), key=lambda file: (file.stat().st_size, file), reverse=True)
        with_code = [file for file in by_size if b"def " in file.read_bytes()]
        self.sample = with_code[:: len(with_code) // SAMPLED_FILES][:SAMPLED_FILES]  # from the largest down

    def reset(self) -> None:
        """Undo all edits, and drop all caches."""
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.source, self.folder / self.package)

    def plant(self, files: Sequence[Path]) -> None:
        for file in files:
            file.write_bytes(file.read_bytes() + BUG.format(n=2).encode())

    def run(self, *words: str, expected: str = "") -> float:
        seconds, output = timing.run_module(*words, folder=self.folder)
        if not re.search(expected, output) or "typeddev warning" in output:
            raise SystemExit(f"{' '.join(words)} did not do all of its work:\n{output[-2000:]}")
        return seconds

    def check(self, *options: str, expected: str = "") -> float:
        return self.run("typeddev", "check", "--jobs", "1", *options, expected=expected)


def cold_check(project: Project) -> Iterator[tuple[str, Times]]:
    commands = {"typeddev": CHECK, **PEERS}
    costs = best(*((command, project.folder) for command in commands.values()), rounds=1)
    yield "check, cold", {name: cost.seconds for name, cost in zip(commands, costs, strict=True)}


def check_and_fix(project: Project) -> Iterator[tuple[str, Times]]:
    cold, edits = project.check(), []
    for file in project.sample:
        project.plant([file])
        edits.append(project.check(expected=re.escape(str(file.relative_to(project.folder)))))
    yield "check, after an edit", {"typeddev": statistics.median(edits), "a cold check": cold}
    shutil.rmtree(project.folder / ".typeddev_cache")
    yield "check --fix, cold", {"typeddev": project.check("--fix", expected="Fixed [1-9]"), "a cold check": cold}


def annotate(project: Project) -> Iterator[tuple[str, Times]]:
    cold = project.check("--no-cache")
    seconds = project.run("typeddev", "annotate", "--no-mypy", project.package)
    yield "annotate --no-mypy", {"typeddev": seconds, "a cold check": cold}


def mypy(project: Project) -> Iterator[tuple[str, Times]]:
    cold, edited, file = {}, {}, project.sample[SAMPLED_FILES // 2]
    command = ("mypy", "--explicit-package-bases", project.package)
    for name, plugins, expected in (("typeddev", "typeddev.mypy", "device-mismatch"), ("mypy alone", "", "undefined")):
        project.reset()
        (project.folder / "mypy.ini").write_text(f"[mypy]\nplugins = {plugins}\n" if plugins else "[mypy]\n")
        cold[name] = project.run(*command)
        project.plant([file])
        edited[name] = project.run(*command, expected=f"{re.escape(file.name)}:.*{expected}")
    yield "mypy, cold", cold
    yield "mypy, after an edit", edited


def editor(project: Project) -> Iterator[tuple[str, Times]]:
    servers = {"typeddev": (sys.executable, "-m", "typeddev", "lsp"), "ty server": (PEERS["ty"][0], "server")}
    times = {name: _edit_times(command, project) for name, command in servers.items()}
    yield "editor, median file", {name: statistics.median(each) for name, each in times.items()}
    yield "editor, slowest file", {name: max(each) for name, each in times.items()}


def _edit_times(command: Sequence[str], project: Project) -> list[float]:
    """Give, for each sampled file, the median time from a change to the diagnostics that show its new bug."""
    medians = []
    with language_client.started(command, project.folder) as server:
        for file in project.sample:
            text, seconds = file.read_text(encoding="utf-8"), []
            server.open(file, text)
            for version in range(2, 7):
                edited, used = text + BUG.format(n=version), server.cpu_seconds()
                shown = server.change(file, version, edited)
                seconds.append(server.cpu_seconds() - used)
                if edited.count("\n") - 1 not in shown:
                    raise SystemExit(f"{' '.join(command)} did not report the bug that was planted in {file}")
            medians.append(statistics.median(seconds))
            server.close(file)
    return medians


MEASURES: dict[str, Callable[[Project], Iterator[tuple[str, Times]]]] = {
    each.__name__: each for each in (cold_check, check_and_fix, annotate, editor, mypy)
}


def report(project: Project, measure: str, rounds: int) -> None:
    found: dict[str, list[Times]] = {}
    for _ in range(rounds):
        for label, times in MEASURES[measure](project):
            found.setdefault(label, []).append(times)
        project.reset()
    for label, runs in found.items():
        least = {name: min(times[name] for times in runs) for name in runs[0]}
        own = least.pop("typeddev")
        ratios = (f"{own / seconds:.2f}x {name} ({seconds:.3g} s)" for name, seconds in least.items())
        print(f"  {label}: {own:.3g} s, {', '.join(ratios)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    args = parser.parse_args()
    for spec, package in PROJECTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(spec, package, Path(scratch, "project").resolve())
            print(f"{spec}, {lines(project.folder):,} lines", flush=True)
            for measure in args.only:
                report(project, measure, args.rounds)


if __name__ == "__main__":
    main()
