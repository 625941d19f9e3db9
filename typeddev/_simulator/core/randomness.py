"""The random states that a program draws from without naming a generator."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable

import torch


def checkpoint() -> Callable[[], None]:
    """Return a function that puts the random states of Python, NumPy and torch's CPU back as they are now."""
    numpy = sys.modules.get("numpy.random")
    with torch._C.DisableTorchFunction():
        states = random.getstate(), torch.default_generator.get_state(), numpy and numpy.get_state()

    def rewind() -> None:
        random.setstate(states[0])
        torch.default_generator.set_state(states[1])
        if numpy:
            numpy.set_state(states[2])

    return rewind
