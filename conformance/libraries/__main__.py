"""Check the libraries' device stubs: conformance/oracle/python --values -m conformance.libraries [LIBRARY...]

Each example runs with every placement of its tensors on the CPU and a GPU. The check fails if the checker proves a call
that fails, or reports one that runs. It also fails if a stub misstates a result or a parameter's name, or has no
example. A call that fails and is only refused a proof is a miss, which is counted.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib
import io
import itertools
import json
import os
import pkgutil
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from conformance.libraries import distributions, exports, values, verdicts
from conformance.libraries.stubs import Stubs
from conformance.libraries.trial import Trial
from conformance.libraries.verdicts import Call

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
    for chosen in itertools.product((CPU, GPU), repeat=len(names)):
        yield dict(zip(names, chosen, strict=True))


def annotation(value: object) -> str | None:
    """Spell the type of a tensor or a device, with `Dev` for the GPU."""
    device = value.device if isinstance(value, torch.Tensor) else value
    if not isinstance(device, torch.device) or device not in (CPU, GPU):
        return None
    form = "Device" if not isinstance(value, torch.Tensor) else "Tensor" if value.ndim else "Scalar"
    return f"{form}[{'Cpu' if device == CPU else 'Dev'}]"


class Survey:
    def __init__(self, stubs: Stubs) -> None:
        self.stubs = stubs
        self.calls: list[Call] = []
        self.failures: list[str] = []
        self.used: set[object] = set()
        self.read: set[object] = set()

    def try_example(self, text: str) -> None:
        calls = self._calls(text)
        if calls[0].error:
            self.failures.append(f"{text}: the example fails: {calls[0].error}")
        else:
            self.calls += calls

    def try_members(self, texts: list[str]) -> None:
        """Try the uses of one object. Parameters that are apart are reported where it is made, if any use fails."""
        calls = [call for text in texts if not (tried := self._calls(text))[0].error for call in tried]
        made = {node.id for node in ast.walk(ast.parse(texts[0])) if isinstance(node, ast.Name)}

        def parameters(call: Call) -> tuple[str, ...]:
            return tuple(each for name, each in call.parameters.items() if name in made)

        broken = {parameters(call) for call in calls if call.error}
        broken = {each for each in broken if "Cpu]" in str(each) and "Dev]" in str(each)}
        self.calls += [call._replace(may_be_reported=parameters(call) in broken) for call in calls]

    def _calls(self, text: str) -> list[Call]:
        """Run an example with each placement. If it fails with everything on the CPU, that is the only call."""
        example, calls = ast.parse(text, mode="eval").body, list[Call]()
        for placement in placements(example):
            trial, outcome = self._run(example, placement)
            given = {name: str(annotation(values.PLACED[name](device))) for name, device in placement.items()}
            error = f"{outcome!r:.160}" if isinstance(outcome, Exception) else None
            result = annotation(outcome[None]) if isinstance(outcome, torch.Tensor) else None
            calls.append(Call(text, given, result, error))
            if calls[0].error:
                break
            self.used |= trial.used
            if error is None:
                self.failures += [f"{calls[-1].label}: {untruth}" for untruth in trial.untruths[:1]]
        return calls

    def look_up(self, name: str) -> None:
        """For what is not run: check that the library has the name."""
        try:
            pkgutil.resolve_name(name)
        except AttributeError:
            self.failures.append(f"{name}: the library has no such name")
        self.read.update(self.stubs.named(name))

    def _run(self, example: ast.expr, placement: dict[str, torch.device]) -> tuple[Trial, object]:
        def lookup(name: str) -> Any:
            if name in placement:
                return values.PLACED[name](placement[name])
            return getattr(values, name) if hasattr(values, name) else importlib.import_module(name)

        trial, quiet = Trial(self.stubs, lookup), io.StringIO()
        torch.default_generator.manual_seed(0)
        try:
            with (
                contextlib.redirect_stdout(quiet),
                contextlib.redirect_stderr(quiet),
                warnings.catch_warnings(action="ignore"),
            ):
                return trial, trial.run(example).real
        except Exception as error:
            return trial, error
        finally:
            values.forget_global_state()


def compare_exports(stubs: Stubs, chosen: tuple[str, ...], file: Path, update: bool) -> list[str]:
    """List the names that the file has wrong for the chosen libraries, or put them right."""
    listed = json.loads(file.read_text()) if file.exists() else {}
    found = {other: name for other, name in listed.items() if not name.startswith(chosen)} | exports.of(stubs, chosen)
    if update:
        file.write_text(json.dumps(found, indent=0, sort_keys=True) + "\n")
        return []
    return [
        f"{other}: exports.json is out of date; pass --update" for other, _ in sorted(found.items() ^ listed.items())
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help="such as numpy or scipy.stats; all of them if none is named")
    parser.add_argument("--stubs", type=Path, default=STUBS, help="the folder of stubs to check")
    parser.add_argument("--misses", action="store_true", help="list the misses too")
    parser.add_argument("--update", action="store_true", help="rewrite exports.json in the folder of stubs")
    options = parser.parse_args()
    chosen = tuple(f"{name}." for name in options.libraries) or ("",)
    lines = [line for line in (HERE / "examples.txt").read_text().splitlines() if line and not line.startswith("#")]
    subjects = [*lines, "torch.distributions."]
    if unknown := [name[:-1] for name in chosen if not any(line.startswith(name) for line in subjects)]:
        parser.error(f"examples.txt has no example for {', '.join(unknown)}")

    # The examples stay off the network and the screen.
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO", GLOO_SOCKET_IFNAME="lo", MPLBACKEND="agg")
    survey = Survey(Stubs(options.stubs.resolve()))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for line in lines:
            example = line.removeprefix("! ")
            for text in expand(example, survey.stubs) if example.startswith(chosen) else ():
                (survey.try_example if example == line else survey.look_up)(text)
    for texts in distributions.examples() if "torch.distributions.".startswith(chosen) else ():
        survey.try_members(texts)
    promises = {promise: name for name, promise in survey.stubs.promises() if name.startswith(chosen)}
    unrun = [promise for promise in promises if promise not in survey.used]
    survey.failures += [f"{promises[promise]}: no example runs it" for promise in unrun if promise not in survey.read]

    survey.failures += compare_exports(survey.stubs, chosen, options.stubs / "exports.json", options.update)

    judged = list(verdicts.of(survey.calls))
    survey.failures += [f"{each.call.label}: {each.fault}" for each in judged if each.fault]
    failing, running = ([each for each in judged if bool(each.call.error) is fails] for fails in (True, False))
    misses = [f"{each.call.label}: missed: {each.call.error}" for each in failing if not each.errors]
    print(*survey.failures, *(misses if options.misses else ()), sep="\n")
    print(
        f"{len(promises) - len(unrun)} of {len(promises)} signatures and classes ran, in {len(judged)} calls, "
        f"with {len(survey.failures)} failures; the checker reports {len(failing) - len(misses)} of the "
        f"{len(failing)} calls that fail, and proves {sum(each.is_proved for each in running)} of the "
        f"{len(running)} that run"
    )
    return int(bool(survey.failures))


if __name__ == "__main__":
    sys.exit(main())
