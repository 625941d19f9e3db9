"""Measure an operation: find calls that work on the CPU, move their arguments about, and fit a rule to the verdicts."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import torch

from tools.rules.catalogue import listed
from tools.rules.fitting import fit
from tools.rules.invention import DTYPES, invented, variations
from tools.rules.results import fit_ranks, is_usual, observed_results
from tools.rules.roles import under
from tools.rules.sample import DEVICE, GENERATOR, Sample, most_varied
from tools.rules.trial import CPU, DEVICES, GPU, SECOND_GPU, Subject, Trial, devices_in, run
from tools.rules.written import written
from typeddev._rules.model import Kind, Operation, Overload, Result, Role, Takes

SWEPT = 14  # samples for each overload
EXHAUSTIVE = 4  # arguments, up to which every placement is tried
INVENTABLE = 6  # required parameters; with more, a guess is unlikely to be valid and may crash torch

PLACING = ("device", "generator", "pin_memory", "requires_grad")

Valid = list[tuple[Sample, Trial]]


def measure(subject: Subject, given: Sequence[Sample]) -> Operation:
    overloads: list[Overload] = []
    for overload, valid in valid_samples(subject, given).items():
        is_undeclared = len(subject.operation.overloads) == 1 and overload.results == (Result(Kind.UNKNOWN),)
        rule = overload
        if valid and is_undeclared:
            rule = rule._replace(results=observed_results([trial for _, trial in valid]))
        if valid:
            usual = [under(rule, trial) for _, trial in valid if is_usual(subject.operation.name, trial)]
            rule = fit_ranks(rule, usual)
        trials = [under(rule, trial) for trial in sweep(subject, overload, valid)]
        overloads += [_with_known_waits(subject.operation.name, fitted) for fitted in fit(rule, trials)]
    return subject.operation._replace(overloads=tuple(overloads))


def valid_samples(subject: Subject, given: Sequence[Sample], length: int = 3) -> dict[Overload, Valid]:
    """The given samples, invented ones and variations of both, where the CPU accepts them, by overload."""
    valid: dict[Overload, Valid] = {overload: [] for overload in subject.operation.overloads}

    def keep(samples: Iterable[Sample]) -> int:
        trials = [(sample, trial) for sample in samples if (trial := run(subject, sample))]
        for sample, trial in trials:
            valid[trial.call.overload].append((sample, trial))
        return len(trials)

    # A device that a sample names would stay put while the other arguments move.
    keep(Sample(args, {key: value for key, value in kwargs.items() if key not in PLACING}) for args, kwargs in given)
    keep(written(subject.operation.name, length))
    if listed("unvaried", subject.operation.name):
        return valid
    is_layer = "." not in subject.operation.name
    for overload, found in valid.items():
        if not is_layer and sum(not param.optional for param in overload.params) <= INVENTABLE:
            for dtype in DTYPES:
                if keep(invented(overload, dtype, length)):
                    break
        for sample in most_varied((sample for sample, _ in found), 8):
            keep(variations(sample))
    return valid


def extended(overload: Overload, sample: Sample, trial: Trial) -> Iterator[Sample]:
    """The sample with each of `out=`, `generator=` and `device=` that the overload takes."""
    for param in overload.params:
        if param.name in sample.kwargs or param.name not in trial.call.arguments:
            if param.role in (Role.GENERATOR, Role.DEVICE):
                yield sample.given(**{param.name: GENERATOR if param.role is Role.GENERATOR else DEVICE})
            elif param.name == "out" and devices_in(trial.result):
                result = tuple(trial.result) if isinstance(trial.result, tuple) else trial.result
                yield sample.given(out=Sample((result,), {}).map(torch.empty_like).args[0])


def sweep(subject: Subject, overload: Overload, valid: Valid) -> list[Trial]:
    on_cpu = {id(sample): trial for sample, trial in valid}
    samples = most_varied((sample for sample, _ in valid), SWEPT)
    takes = {param.role for param in overload.params}
    for sample in list(samples):
        if Role.GENERATOR in takes and Role.DEVICE in takes and sample is samples[0]:
            samples.append(sample.given(generator=GENERATOR, device=DEVICE))
        samples += extended(overload, sample, on_cpu[id(sample)])
    trials: list[Trial] = []
    for sample in samples:
        count = len(sample.leaves())
        # A sample tells nothing if the CPU refuses it, or if it trips over the oracle's empty kernels.
        if run(subject, sample) and run(subject, sample, [GPU] * count):
            outcomes = [run(subject, sample, placement) for placement in placements(count)]
            if (Role.DEVICE in takes or not count) and "generator" not in sample.kwargs:
                outcomes += [run(subject, sample, [device] * count, default=SECOND_GPU) for device in (CPU, GPU)]
            trials += [trial for trial in outcomes if trial and trial.call.overload == overload]
    return trials


def placements(count: int) -> Iterator[tuple[str, ...]]:
    if count <= EXHAUSTIVE:
        for placement in itertools.product(DEVICES, repeat=count):
            if next((device for device in placement if device != CPU), GPU) == GPU:  # the GPUs are alike
                yield placement
        return
    yield from ((CPU,) * count, (GPU,) * count)
    for position in range(count):
        for rest, moved in ((GPU, CPU), (GPU, SECOND_GPU), (CPU, GPU)):
            yield (rest,) * position + (moved,) + (rest,) * (count - position - 1)


def _with_known_waits(name: str, rule: Overload) -> Overload:
    tensors = {param.name for param in rule.params if param.takes is Takes.TENSOR}
    for entry in listed("waiting", name):
        if "tensor" not in entry or entry["tensor"] in tensors:
            return rule._replace(waits="without" not in entry, waits_without=entry.get("without", ""))
    return rule
