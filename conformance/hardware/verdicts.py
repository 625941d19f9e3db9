"""Compare the probes, the checker's cases and the rule table with what the GPU accepts and refuses."""

import contextlib
import importlib
import re
import tempfile
from typing import Any

import torch

from conformance import differential, probes
from conformance.hardware.pool import AGREES, Check
from tools.rules.trial import is_blind, is_oracle

ONE_GPU = Check("skipped", "need a second GPU")
NO_VALUES = Check("skipped", "need values, which the oracle computes only under --values")
SECOND_GPU = re.compile(r"\b(h|h[v10einmI]|h[im]0|D1)\b|cuda:1|cuda\(1\)|device_count")
casebook = importlib.import_module("tests.checker.casebook")


def has_values() -> bool:
    return not is_oracle() or torch._C._len_torch_dispatch_stack() > 0


def why_skipped(probe: probes.Probe) -> Check | None:
    if torch.cuda.device_count() < 2 and SECOND_GPU.search(f"{probe.code} {probe.verdict}"):
        return ONE_GPU
    return NO_VALUES if probe.id in probes.NEED_VALUES and not has_values() else None


def why_blind(name: str) -> Check | None:
    return Check("skipped", "need cuSOLVER, which the oracle lacks") if is_blind(name) else None


def compare_probe(probe: probes.Probe) -> list[Check]:
    if skipped := why_skipped(probe):
        return [skipped]
    actual = probes.outcome(probe, torch.cuda.device_count())
    difference = Check("differs", f"{probe.id}: {probe.code}: expected {probe.verdict}, got {actual}")
    return [AGREES if actual == probe.verdict else difference]


def running_cases() -> dict[str, Any]:
    return {case.name: case for case in casebook.load() if case.settings.get("runs")}


def compare_case(case: Any) -> list[Check]:
    """A program with a marked error must fail for its devices, and any other must pass."""
    if not has_values():
        return [NO_VALUES]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ending = casebook.ending(case, folder)
    if ending is None and case.errors and torch.cuda.device_count() < 2 and "device_count" in case.text:
        return [ONE_GPU]
    if ending and torch.cuda.device_count() < 2 and re.search("invalid device ordinal|Invalid device id", ending[2]):
        return [ONE_GPU]
    if casebook.ends_as_marked(case, ending):
        return [AGREES]
    if ending is None:
        return [Check("differs", f"{case.name}: passed")]
    error, line, message = ending
    return [Check("differs", f"{case.name}: line {line}: {error}: {message}".splitlines()[0])]


def compare_calls(name: str) -> list[Check]:
    return [
        Check("differs", f"{case.fault}: {case.name}{case.call}") if case.fault else AGREES
        for case in differential.draw_cases(name, seed=0, calls=differential.CALLS)
    ]
