"""Run a call through scenarios, and gather one fault for each cause."""

from __future__ import annotations

import contextlib
import functools
import math
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType

import torch

from typeddev._codes import MISMATCH
from typeddev._devicecheck import copies
from typeddev._devicecheck.annotations import Annotations
from typeddev._devicecheck.bench import Bench
from typeddev._devicecheck.scenarios import SCENARIOS, SECOND_GPU, Scenario
from typeddev._devicecheck.subject import Subject, Way, module_of
from typeddev._devicecheck.witness import OutOfTime, Witness
from typeddev._rules import backends
from typeddev._runtime.auditing.audit import LeftBehind, audit
from typeddev._runtime.base.errors import DeviceError
from typeddev._simulator import session
from typeddev._simulator.core import randomness, sites
from typeddev._simulator.core.limits import SimulationError, UncheckedWarning
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.tags import CPU
from typeddev._simulator.gpu_user import blame, source, violations
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.source import Spot
from typeddev._simulator.standins import dynamo
from typeddev._simulator.watching.guarding import GuardWarning

__tracebackhide__ = True

_LEAST_CALLS = 20  # that the default scenarios make of a module


@dataclass
class Cause:
    """One cause: each place where it fails, and the scenarios that show it."""

    cases: dict[Spot, Case] = field(default_factory=dict)
    scenarios: list[str] = field(default_factory=list)


def default_scenarios(backend: str) -> list[str]:
    lacking = [SECOND_GPU] if backends.get(backend).has_one_device else []
    return [name for name, scenario in SCENARIOS.items() if scenario.is_default and name not in lacking]


@dataclass
class Trial:
    subject: Subject
    backend: str
    is_own: Callable[[FrameType], bool] = sites.is_users
    is_of_suite: bool = False  # the call was taken from a test, so nobody has vouched for it
    deadline: float = math.inf  # of `time.process_time`
    faults: dict[str, Cause] = field(default_factory=dict)
    met_given: bool = False  # whether a stray tensor was one that the module's user gave it
    unchecked: dict[str, None] = field(default_factory=dict)  # the simulator's warnings
    not_run: dict[str, Exception] = field(default_factory=dict)  # the scenarios that fail without a GPU too

    def run(self, names: Iterable[str]) -> None:
        """Fill in the faults. If the call fails on the CPU, raise its error."""
        self._rewind = randomness.checkpoint()
        self._annotations = Annotations(self.subject)
        self.subject.on_host.update(self._annotations.host_arguments())
        with contextlib.ExitStack() as stack:
            stack.callback(self._rewind)
            if machines and machines[-1].supervisor:  # which would put the tensors of the CPU's runs on its GPU
                stack.enter_context(session.running(1, None, backend=machines[-1].kind, is_inherited=False))
            if (module := module_of(self.subject.target)) is not None:
                module.to(torch.device(CPU))  # it may have been copied from a GPU, and remember that
            start = time.process_time()
            self._on_cpu(Way())
            if start + _LEAST_CALLS * (time.process_time() - start) > self.deadline:
                raise OutOfTime  # now, which leaves the time to calls that can finish
            ways = list(self._ways())
            for name in names:
                scenario = SCENARIOS[name]
                if module is not None or not scenario.needs_module:
                    for way in ways if scenario.in_both_modes else ways[:1]:
                        self._note(name, self._cases(name, way))

    def _bench(self, way: Way, backend: str | None) -> Bench:
        if time.process_time() > self.deadline:
            raise OutOfTime
        self._rewind()
        witness = Witness(self.is_own, self.deadline, is_doubting=self.is_of_suite, audited=self._audited)
        return Bench(self.subject, None if self.is_of_suite else self._annotations, witness, way, backend)

    @functools.cached_property
    def _audited(self) -> list[LeftBehind]:
        module = module_of(self.subject.target)
        return [] if module is None else audit(module)

    def _on_cpu(self, way: Way) -> None:
        bench = self._bench(way, None)
        bench.call(bench.build(), CPU)

    def _ways(self) -> Iterator[Way]:
        """Yield the fullest way in which the call works on the CPU, for each mode that has one."""
        has_modes = module_of(self.subject.target) is not None
        for is_flipped in (False, True) if has_modes else (False,):
            for way in (Way(is_flipped, True, True), Way(is_flipped, True), Way(is_flipped)):
                with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                    self._on_cpu(way)
                    break
            else:
                continue
            yield way

    def _cases(self, name: str, way: Way) -> list[Case]:
        scenario = SCENARIOS[name]
        bench, error = dynamo.spared(lambda: self._attempt(scenario, way, self.backend))
        # An argument such as the lengths of a padded batch is meant for the CPU.
        counts = {bench.given[origin] for origin in bench.witness.host_only if origin in bench.given}
        counts = {each for each in counts if all(map(blame.is_count, copies.tensors(self.subject.arguments[each])))}
        if counts - self.subject.on_host:
            self.subject.on_host |= counts
            return self._cases(name, way)
        self.met_given |= bench.witness.met_given
        cases = bench.witness.cases
        if error is None or cases:  # an error after a mismatch follows from it
            return cases
        if isinstance(error, SimulationError):
            raise error
        if control := self._attempt(scenario, way, None)[1]:
            self.not_run.setdefault(name, control)
            return []
        return [self._raised(error, bench.witness)]

    def _attempt(self, scenario: Scenario, way: Way, backend: str | None) -> tuple[Bench, Exception | None]:
        bench, failure = self._bench(way, backend), None
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                scenario.run(bench)
            except Exception as error:
                failure = error
        for warning in caught or ():
            if warning.category is UncheckedWarning:
                self.unchecked[str(warning.message)] = None
            elif warning.category is GuardWarning and backend:
                bench.witness.cases.append(_wait(warning))
        return bench, failure

    def _raised(self, error: Exception, witness: Witness) -> Case:
        """Describe an error that the same steps do not raise on the CPU."""
        offsets = {}
        entry = error.__traceback__
        while entry is not None:
            offsets[entry.tb_frame], entry = entry.tb_lasti, entry.tb_next
        frame = witness.own_frames(list(reversed(offsets)))[0]
        place = source.spot(("", frame.f_code, offsets[frame]))
        if not self.is_own(frame):
            place = source.definition(self.subject.function)
        if isinstance(error, DeviceError):
            return violations.violation(str(error), violations.checked_function([*reversed(offsets)][:4]) or place)
        message = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
        advice = "The same steps pass on the CPU alone, so look at what this code does with devices"
        return Case(
            f"{place.path}:{place.line}",
            MISMATCH.name,
            message,
            place,
            "",
            None,
            advice,
            "It fails with an error of its own",
        )

    def _note(self, scenario: str, cases: list[Case]) -> None:
        for case in cases:
            fault = self.faults.setdefault(case.cause, Cause())
            fault.cases.setdefault(case.failure, case)
            if scenario not in fault.scenarios:
                fault.scenarios.append(scenario)


def _wait(warning: warnings.WarningMessage) -> Case:
    place = Spot(warning.filename, warning.lineno, 0, warning.lineno, 0, "")
    message = f'"{str(warning.message).partition(" at ")[0]}" makes the host wait for the GPU'
    advice = "Keep the value on the GPU, or read it outside this call"
    return Case(f"wait {place.path}:{place.line}", "device-sync", message, place, "", None, advice, "")
