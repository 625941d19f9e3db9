"""Compare the waits that `td.guard` reports with those that the host really makes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import typeddev as td
from conformance import differential, probes
from conformance.hardware.pool import AGREES, Check
from conformance.hardware.verdicts import why_blind, why_skipped
from tools.rules.sample import Sample, most_varied
from tools.rules.trial import GPU, has_faulted, is_oracle, oracle_syncs, placed, run

SAMPLES = 2  # for each operation
SPINS = (4_000_000, 100_000_000)  # clock cycles: about 2 ms, and 50 ms

Call = Callable[[], Any]


def really_waits(prepare: Callable[[], Call]) -> bool:
    """Keep the GPU busy, and see whether the call returns before it is done.

    A slow call can outlast a short spin without waiting, so a wait must also show beside a long one.
    """
    if is_oracle():
        call, before = prepare(), oracle_syncs()
        call()
        return oracle_syncs() > before
    for cycles in SPINS:
        call, spun = prepare(), torch.cuda.Event()  # type: ignore[no-untyped-call]
        torch.cuda._sleep(cycles)  # type: ignore[no-untyped-call]
        spun.record()
        call()
        if not spun.query():  # type: ignore[no-untyped-call]
            return False
    return True


def is_refused_by_guard(call: Call) -> bool:
    try:
        with td.guard(syncs="error"):
            call()
    except td.GuardError:
        return True
    return False


def _compare(description: str, prepare: Callable[[], Call]) -> Check:
    prepare()()  # a first call also waits for its kernels to load
    waits, is_reported = really_waits(prepare), is_refused_by_guard(prepare())
    return AGREES if waits == is_reported else Check("differs", f"{'miss' if waits else 'false alarm'}: {description}")


def compare(item: probes.Probe | str) -> list[Check]:
    """Take a legal probe, or the name of an operation, which is called with all of its tensors on the GPU."""
    if isinstance(item, probes.Probe):
        prepare = partial(probes.prepared, item, torch.cuda.device_count())
        return [why_skipped(item) or _compare(f"{item.id}: {item.code}", prepare)]
    if skipped := why_blind(item):
        return [skipped]
    subject, samples = differential.unseen_samples(item, seed=0)

    def on_gpu(sample: Sample) -> Call:
        args, kwargs = sample.map(partial(placed, device=GPU))
        return partial(subject.function, *args, **kwargs)

    checks = []
    for sample in most_varied(samples, SAMPLES):
        trial = run(subject, sample) and run(subject, sample, [GPU] * len(sample.leaves()))
        if has_faulted():
            break
        if trial and not trial.error:
            checks.append(_compare(f"{item}({', '.join(trial.call.arguments)})", partial(on_gpu, sample)))
    return checks
