"""What the simulator cannot run, and what it can run but cannot see into."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NoReturn

from typeddev._simulator.core import sites

__tracebackhide__ = True

SKIP_IT = "Take the program's plain PyTorch path, or test this on a real GPU"


class SimulationError(RuntimeError):
    """The program needs a real GPU. It says nothing about whether the program is right."""

    __module__ = "typeddev"


class UncheckedWarning(UserWarning):
    """Compiled code ran on the CPU in place of a GPU. The simulator saw its arguments and results, and nothing else."""

    __module__ = "typeddev"


class MissingError(SimulationError, AttributeError):
    """The error for a part of CUDA that has no stand-in. `hasattr` must still answer."""


def refuse(what: str, advice: str, error: type[SimulationError] = SimulationError) -> NoReturn:
    raise error(f"{what} cannot be simulated, so this code has not been checked. {advice}")


def refusing(what: str) -> Callable[..., NoReturn]:
    return lambda *args, **kwargs: refuse(what, SKIP_IT)


def refusing_class(name: str, what: str) -> type:
    return type(name, (), {"__init__": refusing(what)})


def warn_unchecked(what: str) -> None:
    message = f"{what} ran on the CPU in place of the simulated GPU. What it does inside has not been checked"
    warnings.warn(message, UncheckedWarning, stacklevel=sites.stack_level())
