"""Check random programs with `device-unproved`, run them on the oracle, and compare.

conformance/oracle/python -m conformance.proofs [--seed N] [--proved N]
"""

import argparse
import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from conformance.proofs import programs, trial
from typeddev import _codes
from typeddev._checker.project import Project

ROOT = Path(__file__).parents[2]
BATCH = 100


def checked(first_seed: int) -> Iterator[tuple[int, str, bool]]:
    """Each seed, its program, and whether that is proved."""
    for start in itertools.count(first_seed, BATCH):
        project, sources = Project([str(ROOT)]), {seed: programs.write(seed) for seed in range(start, start + BATCH)}
        for seed, source in sources.items():
            project.overlay(str(ROOT / f"program_{seed}.py"), programs.IMPORTS + source)
        for seed, source in sources.items():
            report = project.check(str(ROOT / f"program_{seed}.py"))
            if report.unreadable or report.internal_errors:
                sys.exit(f"Seed {seed} was not checked: {report.unreadable or report.internal_errors}\n{source}")
            yield seed, source, all(each.opt_in and each.code != _codes.UNPROVED.name for each in report.findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--proved", type=int, default=20_000, help="stop when this many programs have been proved")
    options = parser.parse_args()
    if options.proved < 1:
        parser.error("--proved must be at least 1")
    if not torch.cuda.is_available():
        parser.error("this needs PyTorch's CUDA build; run it with conformance/oracle/python")
    warnings.simplefilter("ignore")
    counts = Counter[str]()
    for seed, source, is_proved in checked(options.seed):
        failure, has_returned = trial.attempt(source)
        counts["proved" if is_proved else "refused"] += 1
        counts["returned"] += is_proved and has_returned
        if failure:
            counts["unsound" if is_proved else "failed"] += 1
        if failure and is_proved:
            print(f"Seed {seed} is proved, and fails. {failure}\n{source}", flush=True)
        if counts["proved"] == options.proved:
            break
    print(
        f"{counts['proved']} proved, of which {counts['unsound']} fail and {counts['returned']} ran to their end;"
        f" {counts['refused']} refused, of which {counts['failed']} fail"
    )
    return 1 if counts["unsound"] else 0


if __name__ == "__main__":
    sys.exit(main())
