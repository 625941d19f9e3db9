"""Check the libraries' device stubs: conformance/oracle/python --values -m conformance.libraries [LIBRARY...]

Each example in examples.txt runs with its tensors on the CPU, on a GPU, and with each one apart from the rest. The
check fails if a stub refuses a call that the library accepts, misstates a result or a parameter's name, or has no
example. A call that the stub accepts and the library refuses is a miss, which is only counted.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib
import io
import os
import pkgutil
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from conformance.libraries import values
from conformance.libraries.stubs import Stubs
from conformance.libraries.trial import Trial

HERE = Path(__file__).parent
STUBS = HERE.parents[1] / "stubs/typeddev_stubs/libraries"
CPU, GPU = torch.device("cpu"), torch.device("cuda", 1)
_CHOICE = re.compile(r"([\w.]*)<([\w *]+)>")


def expand(line: str, stubs: Stubs) -> Iterator[str]:
    """`m.<f g>(x)` is `m.f(x)` and `m.g(x)`. `m.<*>(x)` is the same for each name in the stub of `m`."""
    choice = _CHOICE.search(line)
    if choice is None:
        yield line
        return
    names = choice[2].split()
    if names == ["*"]:
        stub = vars(stubs.module(choice[1].rstrip(".")))
        names = [name for name, value in stub.items() if stubs.defines(value)]
    for name in names:
        if not name.startswith("_"):
            yield from expand(line[: choice.start()] + choice[1] + name + line[choice.end() :], stubs)


def placements(example: ast.expr) -> Iterator[dict[str, torch.device]]:
    names = sorted({node.id for node in ast.walk(example) if isinstance(node, ast.Name) and node.id in values.PLACED})
    seen = []
    for usual, other in ((CPU, GPU), (GPU, CPU)):
        for odd in (None, *names):
            placement = {name: other if name == odd else usual for name in names}
            if placement not in seen:
                seen.append(placement)
                yield placement


class Survey:
    def __init__(self, stubs: Stubs) -> None:
        self.stubs = stubs
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self.misses: list[str] = []
        self.used: set[object] = set()
        self.read: set[object] = set()

    def try_example(self, text: str) -> None:
        example = ast.parse(text, mode="eval").body
        for index, placement in enumerate(placements(example)):
            trial, error = self._run(example, placement)
            if error and not index:  # it fails with everything on the CPU
                self.failures.append(f"{text}: the example fails: {error!r:.200}")
                return
            on_gpu = [name for name, device in placement.items() if device == GPU]
            label = f"{text} [on the GPU: {', '.join(on_gpu) or 'nothing'}]"
            self.used |= trial.used
            self.counts["calls"] += 1
            if error is None:
                self.failures += [f"{label}: false alarm: {refusal}" for refusal in trial.refusals[:1]]
                self.failures += [f"{label}: {untruth}" for untruth in trial.untruths[:1]]
            else:
                self.counts["refused"] += 1
                self.misses += [] if trial.refusals else [f"{label}: missed: {error!r:.120}"]

    def look_up(self, name: str) -> None:
        """For what is not run: check that the library has the name."""
        try:
            pkgutil.resolve_name(name)
        except AttributeError:
            self.failures.append(f"{name}: the library has no such name")
        self.read.update(self.stubs.named(name))

    def _run(self, example: ast.expr, placement: dict[str, torch.device]) -> tuple[Trial, Exception | None]:
        def lookup(name: str) -> Any:
            if name in placement:
                return values.PLACED[name](placement[name])
            return getattr(values, name) if hasattr(values, name) else importlib.import_module(name)

        trial = Trial(self.stubs, lookup)
        torch.manual_seed(0)
        try:
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                trial.run(example)
        except Exception as error:
            return trial, error
        finally:
            values.forget_global_state()
        return trial, None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help="such as numpy or scipy.stats; all of them if none is named")
    parser.add_argument("--stubs", type=Path, default=STUBS, help="the folder of stubs to check")
    parser.add_argument("--misses", action="store_true", help="list the misses too")
    options = parser.parse_args()
    chosen = tuple(f"{name}." for name in options.libraries) or ("",)
    lines = [line for line in (HERE / "examples.txt").read_text().splitlines() if line and not line.startswith("#")]
    if unknown := [name[:-1] for name in chosen if not any(line.startswith(name) for line in lines)]:
        parser.error(f"examples.txt has no example for {', '.join(unknown)}")

    # The examples stay off the network and the screen.
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO", GLOO_SOCKET_IFNAME="lo", MPLBACKEND="agg")
    survey = Survey(Stubs(options.stubs.resolve()))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for line in lines:
            example = line.removeprefix("! ")
            for text in expand(example, survey.stubs) if example.startswith(chosen) else ():
                (survey.try_example if example == line else survey.look_up)(text)
    promises = {promise: name for name, promise in survey.stubs.promises() if name.startswith(chosen)}
    unrun = [promise for promise in promises if promise not in survey.used]
    survey.failures += [f"{promises[promise]}: no example runs it" for promise in unrun if promise not in survey.read]

    print(*survey.failures, *(survey.misses if options.misses else ()), sep="\n")
    calls, refused = survey.counts["calls"], survey.counts["refused"]
    print(
        f"{len(promises) - len(unrun)} of {len(promises)} signatures and classes ran, in {calls} calls, "
        f"with {len(survey.failures)} failures; "
        f"the stubs report {refused - len(survey.misses)} of the {refused} calls that the libraries refuse"
    )
    return int(bool(survey.failures))


if __name__ == "__main__":
    sys.exit(main())
