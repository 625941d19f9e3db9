"""Compare the table with the oracle on random calls: conformance/oracle/python -m conformance.differential

No call here helped to make the table. The samples are the third that the sweep never sees, or are made up with other
sizes, and the placements are drawn at random, as is the current GPU.
"""

import random
import sys
from collections import Counter
from functools import partial
from typing import NamedTuple

import torch

from tools.rules.catalogue import listed, pinned_rules
from tools.rules.harvest import harvested
from tools.rules.layers import layer_samples, layer_subject
from tools.rules.results import is_usual, ranks_hold
from tools.rules.sample import Sample
from tools.rules.session import choose, command_line, is_installed, prepare
from tools.rules.surface import caller
from tools.rules.sweep import extended, valid_samples
from tools.rules.trial import CPU, DEVICES, GPU, Subject, Trial, disagreement, has_faulted, run
from tools.rules.workers import map_in_children
from typeddev._rules import table

LIMIT = 1 / 1000
CALLS = 40
OTHER_LENGTH = 4  # the sweep makes up tensors of length 3


class Case(NamedTuple):
    name: str
    call: str
    is_mixed: bool
    fault: str
    wrong_rank: bool


def compared_names() -> list[str]:
    """The operations and layers of the table that this torch has, and whose rules were measured."""
    operations = [name for name in sorted(table.operation_names()) if name not in pinned_rules()]
    names = [name for name in operations if is_installed(name) and not listed("unswept", name)]
    layers = [name for name in table.layer_names() if (layer := table.layer(name)) and layer.forward]
    return names + [name for name in layers if hasattr(torch.nn, name)]


def unseen_samples(name: str, seed: int) -> tuple[Subject, list[Sample]]:
    torch.manual_seed(seed)
    subject, given = _subject(name)
    samples: list[Sample] = []
    for overload, valid in valid_samples(subject, given, OTHER_LENGTH).items():
        samples += [s for sample, trial in valid for s in (sample, *extended(overload, sample, trial))]
    return subject, samples


def draw_cases(name: str, seed: int, calls: int) -> list[Case]:
    rng = random.Random(f"{seed} {name}")
    subject, samples = unseen_samples(name, seed)
    gpus = min(torch.cuda.device_count(), 2)
    cases = {}
    for sample in rng.choices(samples, k=calls) if samples else ():
        count = len(sample.leaves())
        placement = _placement(rng, count, DEVICES[: 1 + gpus])
        with torch.cuda.device(rng.randrange(gpus)):
            is_usable = run(subject, sample) and run(subject, sample, [GPU] * count)
            trial = run(subject, sample, placement) if is_usable and not has_faulted() else None
        if trial is not None and has_faulted():
            trial = trial._replace(error="RuntimeError")
        if trial is not None:
            wrong_rank = not trial.error and is_usual(name, trial) and not ranks_hold(trial)
            case = Case(name, _describe(trial), len(set(placement)) > 1, disagreement(trial), wrong_rank)
            cases[id(sample), placement] = case
        if has_faulted():
            break
    return list(cases.values())


def _subject(name: str) -> tuple[Subject, list[Sample]]:
    if (operation := table.operation(name)) is not None:
        return Subject(operation, caller(name)), harvested(name, held_out=True)
    layer = table.layer(name)
    assert layer is not None
    return layer_subject(name, layer.forward), layer_samples(name, held_out=True)


def _placement(rng: random.Random, count: int, devices: tuple[str, ...]) -> tuple[str, ...]:
    """A uniform draw of many devices is nearly always refused, so half the draws keep most arguments together."""
    home, straying = rng.choice(devices), rng.choice((1, 1 / max(count, 1)))
    return tuple(rng.choice(devices) if rng.random() < straying else home for _ in range(count))


def _describe(trial: Trial) -> str:
    slots = ", ".join(f"{s.param.name}={s.operand.rank}-dim {s.operand.device}" for s in trial.call.slots)
    return f"({slots or trial.call.device or CPU}) {trial.error or 'works'}"


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--calls", type=int, default=CALLS, help="draws for each of them (default: %(default)s)")
    options = parser.parse_args()
    prepare()
    job = partial(draw_cases, seed=options.seed, calls=options.calls)
    cases = [case for drawn in map_in_children(job, choose(parser, options, compared_names())) for case in drawn]
    wrong = [case for case in cases if case.fault]
    for case, count in Counter(case for case in cases if case.fault or case.wrong_rank).items():
        print(f"{case.fault or 'wrong rank'}: {case.name}{case.call}" + f", {count} times" * (count > 1))
    mixed = [case for case in cases if case.is_mixed]
    print(
        f"{len(wrong)} of {len(cases)} calls of {len({case.name for case in cases})} operations disagree on devices"
        f" {dict(Counter(case.fault for case in wrong))}; {sum(bool(case.fault) for case in mixed)} of the"
        f" {len(mixed)} that mix devices; {sum(case.wrong_rank for case in cases)} on a result's rank"
    )
    return int(not cases or len(wrong) > LIMIT * len(cases))


if __name__ == "__main__":
    sys.exit(main())
