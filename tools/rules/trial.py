"""Run one sample with its arguments on chosen devices, and note what torch did."""

import builtins
import contextlib
import copy
import ctypes
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from tools.rules.catalogue import listed
from tools.rules.sample import DEVICE, GENERATOR, Sample, describe
from typeddev._rules.binding import Call, bind
from typeddev._rules.judge import judge
from typeddev._rules.model import Kind, Operation

CPU, GPU, SECOND_GPU = DEVICES = "cpu", "cuda:0", "cuda:1"
ABOUT_DEVICES = re.compile(r"device|cuda|cpu|same type|INTERNAL ASSERT", re.IGNORECASE)
ABOUT_THE_CPU = re.compile(r"\bcpu\b", re.IGNORECASE)
# The oracle's own limits, and dtypes that a kernel lacks.
ABOUT_OTHER_THINGS = re.compile(r"ORACLE|allocate|out of memory|not implemented for '|cusolver error|cuFFT|CUFFT")


class Subject(NamedTuple):
    operation: Operation
    function: Callable[..., Any]


class Trial(NamedTuple):
    call: Call
    default: str
    error: str  # the exception's type, if torch refused
    result: Any
    waited: bool

    @property
    def parts(self) -> list[Any]:
        """The result, split as the rule splits it."""
        return list(self.result) if len(self.call.overload.results) > 1 else [self.result]


def run(subject: Subject, sample: Sample, placement: Sequence[str] | None = None, default: str = CPU) -> Trial | None:
    """None if the call fits no overload, or fails for a reason other than its devices."""
    devices = iter(placement or ())
    args, kwargs = sample.map(lambda leaf: placed(leaf, next(devices, CPU)))
    call = bind(subject.operation, args, kwargs, describe)
    if call is None:
        return None
    syncs = oracle_syncs()
    try:
        with torch.device(default) if default != CPU else contextlib.nullcontext():
            result = subject.function(*args, **kwargs)
    except Exception as error:
        if placement and _is_verdict(error, is_mixed=len({*placement}) > 1):
            return Trial(call, default, type(error).__name__, None, False)
        if not placement or not is_blind(subject.operation.name):
            return None
    if placement and is_blind(subject.operation.name):
        return Trial(call, default, "", (None,) * len(call.overload.results), False)
    return None if result is NotImplemented else Trial(call, default, "", result, oracle_syncs() > syncs)


def devices_in(value: Any) -> tuple[str, ...]:
    if isinstance(value, torch.Tensor):
        return (str(value.device),)
    return tuple(device for member in value for device in devices_in(member)) if isinstance(value, list | tuple) else ()


def disagreement(trial: Trial) -> str:
    """How the rule in `trial.call` differs from what torch did; empty if it does not."""
    verdict = judge(trial.call, trial.call.device, trial.default)
    if verdict.clash is not None:
        if not trial.error:
            return "false alarm"
        # A few calls miss their check and end at a missing kernel, which is a RuntimeError too.
        raised = getattr(builtins, trial.error, Exception)
        return "" if issubclass(raised, getattr(builtins, verdict.clash.error)) else "wrong exception"
    if trial.error:
        return "miss"
    for rule, expected, part in zip(trial.call.overload.results, verdict.results, trial.parts, strict=True):
        actual = devices_in(part)
        if rule.kind is not Kind.UNKNOWN and actual != expected and not set(actual) <= {expected}:
            return "wrong result"
    return ""


@cache
def is_blind(name: str) -> bool:
    """Whether only refusals count: any other outcome is taken as acceptance, with an unseen result."""
    return is_oracle() and bool(listed("blind", name))


def _is_verdict(error: Exception, is_mixed: bool) -> bool:
    """Whether torch refused the devices, as opposed to tripping over what an empty kernel left."""
    if ABOUT_OTHER_THINGS.search(str(error)):
        return False
    return bool((ABOUT_DEVICES if is_mixed else ABOUT_THE_CPU).search(str(error)))


def placed(leaf: Any, device: str) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.to(device, copy=True)
    if isinstance(leaf, torch.nn.Module):
        return copy.deepcopy(leaf).to(device)
    assert leaf in (GENERATOR, DEVICE)
    return torch.Generator(device) if leaf == GENERATOR else device


def has_faulted() -> bool:
    """Whether a kernel has failed, as on an illegal address. The process can then no longer use the GPU."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def is_oracle() -> bool:
    return _counter() is not None


def oracle_syncs() -> int:
    """How often the host has waited so far. A real runtime does not count, and gives 0."""
    return 0 if (counter := _counter()) is None else counter.value


@cache
def _counter() -> ctypes.c_long | None:
    try:
        return ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), "oracle_syncs")
    except (OSError, ValueError):
        return None
