"""Run each part of the comparison, and word the outcome."""

import importlib
import platform
import random
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from conformance import differential, probes
from conformance.hardware import dtypes, features, verdicts, waits
from conformance.hardware.pool import Check, Compare, compare_all
from tools.dtypes import PRIVATE
from tools.rules.session import make_repeatable
from tools.rules.trial import is_oracle
from tools.rules.workers import in_child


class Part(NamedTuple):
    title: str
    items: Callable[[], dict[str, Any]]
    compare: Compare
    limit: float = 0  # the share that may differ or be left unfinished


def _probes() -> dict[str, probes.Probe]:
    return {probe.id: probe for probe in probes.read_probes()}


def _operations() -> dict[str, str]:
    """They are shuffled, so that a run that is cut short has still seen a fair sample."""
    make_repeatable()
    names = differential.compared_names()
    return {name: name for name in random.Random(0).sample(names, len(names))}


def _kernels() -> dict[str, str]:
    return {name: name for name in (*PRIVATE, *_operations()) if "." in name}


def _legal_calls() -> dict[str, probes.Probe | str]:
    return {**{id: probe for id, probe in _probes().items() if not probe.verdict.endswith("Error")}, **_operations()}


PARTS = {
    "probes": Part("Probes", _probes, verdicts.compare_probe),
    "cases": Part("Bug cases and correct programs", verdicts.running_cases, verdicts.compare_case),
    "calls": Part("Random calls against the rule table", _operations, verdicts.compare_calls, differential.LIMIT),
    "waits": Part("Waits that `td.guard` reports", _legal_calls, waits.compare, 1 / 100),
    "features": Part("The simulator's stand-ins", features.read_sections, features.compare),
    "dtypes": Part("The simulator's dtypes", _kernels, dtypes.compare, 1 / 100),
}


class Result(NamedTuple):
    part: Part
    checks: list[Check]

    def count(self, outcome: str) -> int:
        return sum(check.outcome == outcome for check in self.checks)

    @property
    def holds(self) -> bool:
        failed = self.count("differs") + self.count("unfinished")
        return failed <= self.part.limit * (failed + self.count("agrees"))


def describe_machine() -> str | None:
    """None if there is no GPU. A child asks, because a process that has started CUDA cannot fork."""
    return in_child(_describe_machine)


def _describe_machine() -> str | None:
    if not torch.cuda.is_available() or torch.version.cuda is None:
        return None
    card = "The oracle, which is no hardware" if is_oracle() else torch.cuda.get_device_name()
    cudnn = torch.backends.cudnn.version() if torch.backends.cudnn.enabled else "off"  # type: ignore[no-untyped-call]
    return (
        f"{card}. GPUs: {torch.cuda.device_count()}. torch {torch.__version__}, CUDA {torch.version.cuda}, "
        f"cuDNN {cudnn}, Python {platform.python_version()}."
    )


def compare(names: list[str], jobs: int, deadline: float) -> list[Result]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    importlib.import_module("torch._dynamo")  # once, and not in each child that makes an optimizer
    results = []
    for position, name in enumerate(names):
        part = PARTS[name]
        print(f"{part.title} ...", file=sys.stderr, flush=True)
        items = part.items()
        # A part may take two thirds of the time that is left, so that a slow machine still gets to each.
        end = deadline - (deadline - time.monotonic()) / 3 * (position < len(names) - 1)
        results.append(Result(part, list(compare_all(part.compare, items, jobs, end))))
    return results


def write(machine: str, results: list[Result], seconds: float) -> str:
    outcomes = ("agrees", "differs", "skipped", "unfinished")
    lines = ["# typeddev beside a GPU", "", f"{machine} It took {seconds:.0f} s.", ""]
    lines += ["| Comparison | Agree | Differ | Skipped | Unfinished | Limit | Holds |", "|---" * 7 + "|"]
    for result in results:
        counts = [f"{result.count(outcome):,}" for outcome in outcomes]
        cells = result.part.title, *counts, f"{result.part.limit:.1%}", "yes" if result.holds else "no"
        lines.append(f"| {' | '.join(cells)} |")
    for result in results:
        if notes := Counter(check for check in result.checks if check.outcome != "agrees"):
            lines += ["", f"## {result.part.title}", ""]
            for (outcome, detail), count in sorted(notes.items()):
                lines.append(f"    {outcome}: {detail}" + f" ({count} times)" * (count > 1))
    return "\n".join(lines) + "\n"
