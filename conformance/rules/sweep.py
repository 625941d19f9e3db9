"""Measure an operation: find calls that work on the CPU, move their arguments about, and fit a rule to the verdicts."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import torch

from conformance.rules.catalogue import listed
from conformance.rules.invention import DTYPES, invented, variations
from conformance.rules.results import fit_ranks, observed_results
from conformance.rules.roles import cost, fit_roles, under
from conformance.rules.sample import DEVICE, GENERATOR, Sample, most_varied
from conformance.rules.trial import CPU, DEVICES, GPU, SECOND_GPU, Subject, Trial, devices_in, run
from typeddev._rules.model import Kind, Operation, Overload, Result, Role, Takes

SWEPT = 14  # samples for each overload
EXHAUSTIVE = 4  # arguments, up to which every placement is tried
INVENTABLE = 6  # required parameters; with more, a guess is unlikely to be valid and may crash torch

Valid = list[tuple[Sample, Trial]]


def measure(subject: Subject, given: Sequence[Sample]) -> Operation:
    overloads: list[Overload] = []
    for overload, valid in valid_samples(subject, given).items():
        is_undeclared = len(subject.operation.overloads) == 1 and overload.results == (Result(Kind.UNKNOWN),)
        rule = overload
        if valid and is_undeclared:
            rule = rule._replace(results=observed_results([trial for _, trial in valid]))
        if valid:
            rule = fit_ranks(rule, [under(rule, trial) for _, trial in valid])
        overloads += _fit(rule, sweep(subject, overload, valid))
    return subject.operation._replace(overloads=tuple(overloads))


def valid_samples(subject: Subject, given: Sequence[Sample], length: int = 3) -> dict[Overload, Valid]:
    """The given samples, invented ones and variations of both, where the CPU accepts them, by overload."""
    valid: dict[Overload, Valid] = {overload: [] for overload in subject.operation.overloads}

    def keep(samples: Iterable[Sample]) -> int:
        trials = [(sample, trial) for sample in samples if (trial := run(subject, sample))]
        for sample, trial in trials:
            valid[trial.call.overload].append((sample, trial))
        return len(trials)

    keep(given)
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
            if Role.DEVICE in takes or not count:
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


def _fit(rule: Overload, trials: list[Trial]) -> list[Overload]:
    if not trials:
        return [rule]
    rule = _with_waits(rule, trials)._replace(measured=True)
    trials = _distinct(trials)
    whole = fit_roles(rule, trials)
    with_out = [trial for trial in trials if trial.call.arguments.get("out") is not None]
    without = [trial for trial in trials if trial.call.arguments.get("out") is None]
    if not with_out or not any(cost(whole, trials)) or not rule.params[-1].keyword_only:
        return [whole]
    # An `out=` form has its own kernel, and with it its own checks.
    plain = fit_roles(rule, without)
    writing = fit_roles(rule, with_out)
    if tuple(map(sum, zip(cost(plain, without), cost(writing, with_out), strict=True))) >= cost(whole, trials):
        return [whole]
    required = tuple(param._replace(optional=False) if param.name == "out" else param for param in writing.params)
    return [plain._replace(params=tuple(p for p in plain.params if p.name != "out")), writing._replace(params=required)]


def _distinct(trials: list[Trial]) -> list[Trial]:
    def essence(trial: Trial) -> object:
        slots = tuple((slot.param.name, slot.operand.device, slot.operand.rank > 0) for slot in trial.call.slots)
        return slots, trial.call.device, trial.default, trial.error, devices_in(trial.result)

    return list({essence(trial): trial for trial in trials}.values())


def _with_waits(rule: Overload, trials: list[Trial]) -> Overload:
    def is_on_gpu(trial: Trial) -> bool:
        devices = {slot.operand.device for slot in trial.call.slots} | ({trial.call.device} - {None})
        reads_number = any(slot.param.role is Role.NUMBER for slot in trial.call.slots)
        return devices == {GPU} and not trial.error and not reads_number

    runs = list(filter(is_on_gpu, trials))
    if not any(trial.waited for trial in runs) or all(trial.waited for trial in runs):
        return rule._replace(waits=any(trial.waited for trial in runs))
    for param in rule.params:
        values = [(trial.call.arguments.get(param.name), trial.waited) for trial in runs]
        if param.takes is Takes.INT and all(waited == (value is None or value < 0) for value, waited in values):
            return rule._replace(waits=False, waits_without=param.name)
    return rule._replace(waits=False)
