"""Take the calls that a suite makes of a library's modules, and put each class through the scenarios."""

from __future__ import annotations

import inspect
import os
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import Tensor, nn

from typeddev._devicecheck import copies
from typeddev._devicecheck.subject import Subject
from typeddev._devicecheck.trial import Trial, default_scenarios
from typeddev._devicecheck.witness import OutOfTime
from typeddev._rules import backends
from typeddev._runtime.base.contents import is_a
from typeddev._simulator.core.tags import CPU, tag_of
from typeddev._simulator.gpu_user import holdings
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.calls import LibraryCall, arguments, receiver
from typeddev._simulator.gpu_user.ownership import Ownership

__tracebackhide__ = True

_SHARE = 1 / 10  # the default budget, of the time that the rest of the run has taken
_LEAST_SECONDS = 2.0
# By default, one call may take a share of what is left, so that a few slow ones cannot starve the many quick ones.
_CALL_SHARE = 1 / 2
_LEAST_CALL_SECONDS = 0.1
_MOST_ELEMENTS = 20_000_000
_MOST_TRIES = 3  # of a method whose calls cannot be replayed
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass
class Replayed:
    """What the replays of one test showed. Classes go by their full names."""

    cases: list[Case] = field(default_factory=list)
    cleared: list[Case] = field(default_factory=list)  # unsure cases of calls that pass every scenario
    called: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    over_budget: list[str] = field(default_factory=list)


class Replays:
    def __init__(self, ownership: Ownership, backend: str, budget: float | None) -> None:
        self._ownership, self._backend, self._budget = ownership, backend, budget
        self._tries: dict[tuple[type, str], int] = {}
        self._taken: dict[tuple[type, str], tuple[Subject, LibraryCall]] = {}
        self._outcome = Replayed()
        self._spent = 0.0

    def _allowance(self) -> float:
        """Give the seconds that the next replay may take."""
        if self._budget is not None:
            return self._budget - self._spent
        seconds = _CALL_SHARE * (max(_LEAST_SECONDS, _SHARE * (time.process_time() - self._spent)) - self._spent)
        return seconds if seconds >= _LEAST_CALL_SECONDS else 0

    def offer(self, call: LibraryCall, frames: list[FrameType]) -> None:
        """Copy a call that has just begun, if it is the first of its method. `frames` are innermost first."""
        frame = next((frame for frame in reversed(frames) if _is_of_module(frame)), None)
        if frame is None or frame.f_code.co_flags & _SUSPENDING or self._budget == 0:
            return
        module, name = receiver(frame), frame.f_code.co_name
        key = type(module), name
        if self._tries.get(key, 0) >= _MOST_TRIES or key in self._taken:
            return
        if (name.startswith("_") and name != "__call__") or not (given := _given(frame)):
            return
        self._outcome.called.append(_full_name(type(module)))
        if self._allowance() <= 0:
            self._outcome.over_budget.append(_full_name(type(module)))
            return
        self._tries[key] = self._tries.get(key, 0) + 1
        start = time.process_time()
        try:
            tensors = [each for each in copies.parts([module, given]) if is_a(each, Tensor)]
            dtypes = {str(each.dtype).removeprefix("torch.") for each in tensors}
            can_move = not call.has_missing_dtype and dtypes.isdisjoint(backends.get(self._backend).missing_dtypes)
            if can_move and sum(each.numel() for each in tensors) <= _MOST_ELEMENTS:
                target = module if name in ("forward", "__call__") else getattr(module, name)
                self._taken[key] = Subject.of(target, *given), call
        except Exception:  # it cannot be copied, so a later call gets its turn
            return
        finally:
            self._spent += time.process_time() - start

    def run(self) -> None:
        """Replay the calls that have been copied, as far as the budget goes."""
        taken, self._taken = self._taken, {}
        for key, (subject, call) in taken.items():
            allowance, start = self._allowance(), time.process_time()
            trial = Trial(subject, self._backend, self._is_known, is_of_suite=True, deadline=start + allowance)
            try:
                with warnings.catch_warnings(action="ignore"):
                    trial.run(default_scenarios(self._backend))
            except OutOfTime:
                self._outcome.over_budget.append(_full_name(key[0]))
                self._tries[key] = _MOST_TRIES if allowance > 0 else 0
            except KeyboardInterrupt:
                raise
            except BaseException:  # such as pytest's own outcomes, from a callback of the tests
                continue
            else:
                if not trial.met_given:
                    self._tries[key] = _MOST_TRIES
                    self._outcome.finished.append(_full_name(key[0]))
                    self._outcome.cleared += () if trial.faults or trial.not_run else call.doubts
            finally:
                self._spent += time.process_time() - start
            self._outcome.cases += () if trial.met_given else self._of_library(trial)

    def take(self) -> Replayed:
        """Give what has been shown since the last call."""
        outcome, self._outcome = self._outcome, Replayed()
        return outcome

    def _is_known(self, frame: FrameType) -> bool:
        return self._ownership.of(frame) is not None

    def _of_library(self, trial: Trial) -> Iterator[Case]:
        """Yield the cases that have their cause and their failure in the library."""
        for fault in trial.faults.values():
            for case in fault.cases.values():
                if all(self._ownership.is_library(place.path) for place in (case.failure, case.made) if place):
                    yield case._replace(scenario=fault.scenarios[0])


def _is_of_module(frame: FrameType) -> bool:
    """Tell whether a frame is of a module's method, and not of a wrapper that merely takes the module."""
    return is_a(module := receiver(frame), nn.Module) and hasattr(type(module), frame.f_code.co_name)


def _given(frame: FrameType) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """Read back the arguments of a method's call, if it works on tensors that are all on the GPU, and names no file."""
    values, code = arguments(frame), frame.f_code
    named, variadic, keywords = inspect.getargs(code)
    if any(name not in values for name in named) or any(is_a(value, os.PathLike) for value in values.values()):
        return None
    if values.get("device", CPU) is None:  # a GPU user would name theirs
        values["device"] = CPU
    args = (*(values[name] for name in named[1 : code.co_argcount]), *values.get(variadic or "", ()))
    kwargs = {name: values[name] for name in named[code.co_argcount :]} | values.get(keywords or "", {})
    tensors = list(holdings.passed([args, kwargs]))
    if any(tag_of(tensor).device == CPU for tensor in tensors) or not (tensors or code.co_name == "forward"):
        return None
    return args, kwargs


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
