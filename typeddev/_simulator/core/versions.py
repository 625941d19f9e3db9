"""The simulator is built on torch's private names, and any release of torch may drop one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from typeddev._simulator.core.limits import SimulationError

OLDEST, NEWEST = "2.6", "2.16"
ADVICE = f"Install a torch from {OLDEST} to {NEWEST}, or a newer typeddev"
# What looking up or replacing a part of torch raises, once that part has gone or changed its kind.
MISFITS = (AttributeError, ImportError, KeyError, TypeError)


class UnsupportedTorchError(SimulationError, ImportError):
    """The error for a torch that the simulator cannot work with.

    It is an `ImportError`, as when there is no torch at all, because the cure is the same: install another.
    """


def lack(error: Exception) -> str:
    """Say in a few words what one of `MISFITS` found wrong."""
    return f"there is no {error}" if isinstance(error, KeyError) else str(error).partition(" (")[0]


@contextlib.contextmanager
def relying_on_torch() -> Iterator[None]:
    """Blame a failure in the block on torch's version. It is for code that only looks up or replaces parts of torch."""
    try:
        yield
    except UnsupportedTorchError:
        raise
    except MISFITS as error:
        raise UnsupportedTorchError(
            f"The simulator does not work with torch {torch.__version__} ({lack(error)}). {ADVICE}"
        ) from None
