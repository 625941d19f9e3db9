"""Run an annotated package's tests in the simulator with `Dev` on "cuda:1", and compare them with the proofs.

    python -m conformance.claims PACKAGE [--mutants N] [--variants N] [PYTEST ARGUMENT ...]

Whether the tests pass does not matter. The status is 1 if a run shows a hole in a proof.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from conformance.claims.instrumenting import Finder
from conformance.claims.trials import Trials
from conformance.claims.watching import Watcher
from typeddev._checker.project import Project
from typeddev._simulator import session
from typeddev._simulator.dispatch import catalog
from typeddev._simulator.gpu_user.ownership import Ownership
from typeddev._simulator.gpu_user.supervisor import GpuUser


class _Driver(GpuUser):
    """A pytest plugin that moves the tests' modules and inputs to the GPU, and tells the watcher of device errors."""

    def __init__(self, ownership: Ownership, watcher: Watcher, variants: int) -> None:
        super().__init__(ownership, tests_see_gpus=False)
        self._watcher, self._variants = watcher, variants

    def refused(self, headline: str, action: str, operands: list[tuple[str, Any]], error: type[Exception]) -> None:
        self._watcher.refused(f"{action}: {headline}")

    def stand_down(self) -> None:
        """A forked child runs a mutant, which needs the GPU as its parent does."""

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module) and type(collector).__name__ != "DoctestModule":
            self._ownership.collected(str(collector.path))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Keep a few variants of each parametrised test, evenly spread, since the others run the same lines."""
        variants: dict[str, list[pytest.Item]] = {}
        for item in items:
            variants.setdefault(item.nodeid.partition("[")[0], []).append(item)
        items[:] = [item for each in variants.values() for item in each[:: -(-len(each) // self._variants)]]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self.take()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("package", help="the name that is imported")
    parser.add_argument("--mutants", type=int, default=0, metavar="N", help="try N mutants of each proved function")
    parser.add_argument("--variants", type=int, default=4, metavar="N", help="run N variants of a parametrised test")
    options, for_pytest = parser.parse_known_args()
    if options.variants < 1 or options.mutants < 0:
        parser.error("--variants must be at least 1, and --mutants at least 0")
    project = Project([os.getcwd()], [path for path in sys.path if os.path.isdir(path)])
    watcher = Watcher(project, ownership := Ownership([options.package]))
    trials = Trials(watcher, project, options.mutants)
    watcher.around = trials.around

    Finder(options.package, watcher.prove, watcher).install()
    driver = _Driver(ownership, watcher, options.variants)
    quiet = ["-q", "--tb=no", "-rN", "-W", "ignore", "-o", "addopts=", "--assert=plain", "-p", "no:cacheprovider"]
    with session.running(2, None, is_inherited=False), catalog.decorated(watcher.decorate), driver.supervising():
        pytest.main([*quiet, "--continue-on-collection-errors", *for_pytest], [driver])
    _report(watcher, trials)
    if not watcher.compared:
        parser.error(f'No proved function of "{options.package}" ran on the GPU. Annotate it, and name its tests')
    return int(bool(watcher.holes or trials.survivors))


def _report(watcher: Watcher, trials: Trials) -> None:
    for hole in watcher.holes.values():
        print(hole)
    for proof, mutant in trials.survivors:
        print(f"{proof.path}:{mutant.position[0]}: mutant that fails and is proved: {mutant.kind}\n    {mutant.text}")
    proofs = [proof for each in watcher.proofs.values() for proof in each.values() if not proof.key.heir]
    proved, holes = sum(proof.is_proved for proof in proofs), Counter(hole.kind for hole in watcher.holes.values())
    print(f"Functions: {len(proofs)} annotated, {proved} proved, {len(watcher.ran)} run on the GPU")
    print(f"Expressions: {len(watcher.compared)} compared, {len(watcher.placed)} of those with a device")
    print(f"Operations on two tensors: {len(watcher.operations)}")
    print(f"Mutants: {trials.tried} tried, {_counted(trials.failed)} fail, {len(trials.survivors)} of those proved")
    print(f"Holes: {_counted(holes)}")


def _counted(counts: Counter[Any]) -> str:
    return str(counts.total()) + f" ({', '.join(f'{kind}: {count}' for kind, count in counts.most_common())})" * bool(
        counts
    )


if __name__ == "__main__":
    sys.exit(main())
