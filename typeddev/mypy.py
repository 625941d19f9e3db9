"""The mypy plugin. Switch it on with `plugins = typeddev.mypy`."""

from __future__ import annotations

try:
    from mypy.plugin import Plugin
except ModuleNotFoundError as error:
    if error.name != "mypy":
        raise
    raise ModuleNotFoundError('typeddev.mypy needs mypy: install typeddev with its extra "mypy"', name="mypy") from None

from typeddev._mypy import compatibility, fingerprint

__all__ = ["plugin"]


def plugin(version: str) -> type[Plugin]:
    """The entry point that mypy calls with its own version."""
    if compatibility.release(version) < compatibility.OLDEST:
        return compatibility.refusing(compatibility.too_old(version))
    from typeddev._mypy.plugin import DevicePlugin

    return DevicePlugin


def __getattr__(name: str) -> str:
    # mypy reads this once it has built the plugin. A new value empties its cache and restarts `dmypy run`.
    if name == "__version__":
        return fingerprint.latest()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
