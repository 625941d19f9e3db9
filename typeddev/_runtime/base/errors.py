"""How a failed check is reported, and the switch that decides it."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FrameType

SWITCH = "TYPEDDEV_CHECKS"
GENERATED = "<typeddev"  # how the file name of generated code starts
_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"

takers: list[Callable[[str], bool]] = []
"""Each is offered every failed check, and says whether it reports that itself, as `pytest --as-gpu-user` does."""


class DeviceError(RuntimeError):
    """A value is not on the device that it should be on, or a device is absent."""

    __module__ = "typeddev"


class DeviceWarning(RuntimeWarning):
    """A check failed under `TYPEDDEV_CHECKS=warn`, or could not be made."""

    __module__ = "typeddev"


def mode() -> str:
    """One of "off", "warn" and "error"."""
    value = os.environ.get(SWITCH, "").strip().lower() or "error"
    if value not in ("off", "warn", "error"):
        raise ValueError(f'{SWITCH} must be "off", "warn" or "error", not "{os.environ[SWITCH]}"')
    return value


def fail(message: str) -> None:
    """Report a failed check in the way that the switch asks for."""
    __tracebackhide__ = True
    chosen = mode()
    if chosen != "off" and any(take(message) for take in takers):
        return
    if chosen == "error":
        raise DeviceError(message)
    if chosen == "warn":
        warn(message)


def warn(message: str) -> None:
    """Warn at the nearest line that is not ours."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith((_PACKAGE, GENERATED)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeviceWarning, stacklevel=level)
