"""`td.devicecheck`, and the words of its error."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from typeddev._devicecheck import copies
from typeddev._devicecheck.scenarios import SCENARIOS, SECOND_GPU
from typeddev._devicecheck.subject import Subject, module_of
from typeddev._devicecheck.trial import Cause, Trial, default_scenarios
from typeddev._rules import backends
from typeddev._runtime.base.errors import DeviceError
from typeddev._simulator.core import sites
from typeddev._simulator.core.limits import UncheckedWarning
from typeddev._simulator.gpu_user.source import Spot

_MOST_PLACES = 3


def devicecheck(
    target: Callable[..., Any],
    args: Sequence[Any] | Tensor,
    kwargs: Mapping[str, Any] | None = None,
    *,
    scenarios: Iterable[str] | None = None,
    backend: str = "cuda",
) -> None:
    """Check that `target(*args, **kwargs)` works for the users of a GPU. It needs no GPU, and runs only copies.

    `target` is a module, one of its methods, or a function. The scenarios are "moved", "second-gpu",
    "used-before-move", "moved-back", "copied" and "saved", and on request "exported" and "no-sync". `backend` is
    "cuda" or "mps". One `DeviceError` lists each cause of a failure. A call that fails on the CPU raises its own error.
    """
    __tracebackhide__ = True
    if isinstance(target, type):
        raise TypeError(f'td.devicecheck() takes a module, not the class "{target.__name__}". Build it first')
    if not callable(target):
        raise TypeError(f'td.devicecheck() takes a module or a function, not a "{type(target).__name__}"')
    if isinstance(args, Tensor):
        args = (args,)
    if type(args) not in (tuple, list):
        raise TypeError(f'"args" must be a tuple of arguments, not a "{type(args).__name__}". Write "(value,)"')
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)):
        raise TypeError(f'"kwargs" must be a dict of keyword arguments, not a "{type(kwargs).__name__}"')
    names = _chosen(scenarios, backend)
    trial = Trial(Subject.of(target, tuple(args), dict(kwargs or {})), backend)
    _require_something_to_move(trial.subject)
    trial.run(names)
    for name, error in trial.not_run.items():
        if scenarios is not None:
            error.add_note(f'The scenario "{name}" fails in this way without a GPU too')
            raise error
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        trial.unchecked[f'The scenario "{name}" was left out, because it fails without a GPU too: {reason}'] = None
    if trial.faults:
        raise DeviceError("\n".join(_report(trial.subject.name, list(trial.faults.values()))))
    for message in trial.unchecked:
        warnings.warn(message, UncheckedWarning, stacklevel=2)


def _chosen(scenarios: Iterable[str] | None, backend: str) -> list[str]:
    has_one_device = backends.get(backend).has_one_device
    if scenarios is None:
        return default_scenarios(backend)
    names = [scenarios] if isinstance(scenarios, str) else list(dict.fromkeys(scenarios))
    known = ", ".join(f'"{name}"' for name in SCENARIOS)
    if not names:
        raise ValueError(f'"scenarios" is empty, so nothing would be checked. Choose from {known}')
    for name in names:
        if name not in SCENARIOS:
            raise ValueError(f"There is no scenario {name!r}. Choose from {known}")
    if SECOND_GPU in names and has_one_device:
        raise ValueError(f'The backend "{backend}" has only one device, so it has no scenario "{SECOND_GPU}"')
    return names


def _require_something_to_move(subject: Subject) -> None:
    held = copies.parts([module_of(subject.target), subject.arguments])
    names_device = any(subject.parameter_of(name) == "device" for name in subject.arguments)
    if not names_device and not any(isinstance(part, Tensor | torch.device) for part in held):
        raise ValueError(f'The call of "{subject.name}" has no tensor or device to put on a GPU. Pass one in "args"')


def _report(name: str, faults: list[Cause]) -> Iterator[str]:
    yield f'Found {len(faults)} device fault{"s" * (len(faults) != 1)} in "{name}"'
    for number, fault in enumerate(faults, 1):
        first = next(iter(fault.cases.values()))
        yield f"\n[{number}] {_where(first.failure)}: {first.message}"
        yield f"    Scenarios: {', '.join(fault.scenarios)}"
        if first.story:
            yield f"    {first.story.replace('{place}', _where(first.made or first.failure))}"
        lines = dict.fromkeys(_where(case.failure) for case in fault.cases.values() if case.message[0] == '"')
        if others := [line for line in lines if line != _where(first.failure)]:
            more = len(others) - _MOST_PLACES
            yield f"    It also fails at {', '.join(others[:_MOST_PLACES])}" + f", and on {more} more" * (more > 0)
        if first.advice:
            yield f"    {first.advice}"


def _where(place: Spot) -> str:
    return f"{sites.shorten(place.path)}:{place.line}"
