"""The simulator is built on torch's private names, and any release of torch may drop one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch.torch_version import TorchVersion

from typeddev._simulator.core.limits import SimulationError

OLDEST, NEWEST = "2.6", "2.14"


class UnsupportedTorchError(SimulationError, ImportError):
    """It is an `ImportError`, as when there is no torch at all, because the cure is the same: install another."""


def is_newer_than_known() -> bool:
    return TorchVersion(".".join(torch.__version__.split(".")[:2])) > NEWEST


@contextlib.contextmanager
def relying_on_torch() -> Iterator[None]:
    """For code that only looks up or replaces parts of torch, so that a failure can mean nothing else."""
    try:
        yield
    except UnsupportedTorchError:
        raise
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        lack = f"there is no {error}" if isinstance(error, KeyError) else str(error).partition(" (")[0]
        raise UnsupportedTorchError(
            f"The simulator does not work with torch {torch.__version__} ({lack}), "
            f"so install a torch from {OLDEST} to {NEWEST}, or a newer typeddev"
        ) from None
