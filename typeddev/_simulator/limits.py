"""What the simulator cannot run, and what it can run but cannot see into."""

from __future__ import annotations

import warnings
from typing import NoReturn

from typeddev._simulator import sites

__tracebackhide__ = True


class SimulationError(RuntimeError):
    """The program needs a real GPU. It says nothing about whether the program is right."""


class UncheckedWarning(UserWarning):
    """Compiled code ran on the CPU in place of a GPU. The simulator saw its arguments and results, and nothing else."""


def refuse(what: str, advice: str) -> NoReturn:
    raise SimulationError(f"{what} cannot be simulated, so this code has not been checked. {advice}")


def warn_unchecked(what: str) -> None:
    message = f"{what} ran on the CPU in place of the simulated GPU. What it does inside has not been checked"
    warnings.warn(message, UncheckedWarning, stacklevel=sites.stack_level())
