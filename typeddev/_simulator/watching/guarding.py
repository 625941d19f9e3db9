"""Prove that a block of code stays on its device."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

import torch

from typeddev._simulator.core import sites
from typeddev._simulator.core.blocks import Block
from typeddev._simulator.core.events import Event
from typeddev._simulator.core.machine import machines
from typeddev._simulator.watching.listening import listening

__tracebackhide__ = True

Policy: TypeAlias = Literal["allow", "warn", "error"]


class GuardError(RuntimeError):
    """A transfer or a wait happened under a guard that forbids it."""

    __module__ = "typeddev"


class GuardWarning(UserWarning):
    """A transfer or a wait happened under a guard that warns of it."""

    __module__ = "typeddev"


class Guard:
    def __init__(self, transfers: Policy, syncs: Policy) -> None:
        self.transfers, self.syncs = transfers, syncs
        self.is_open = True
        self.had_gpu = bool(machines)

    def notice(self, event: Event) -> None:
        self.had_gpu |= bool(machines)
        breaches = {"transfers": self.transfers if event.transfers else "allow"}
        breaches["syncs"] = self.syncs if event.waits else "allow"
        for policy in ("error", "warn"):
            if settings := [f'{name}="{policy}"' for name, value in breaches.items() if value == policy]:
                self._object(policy, f"{_deeds(event)}, under {' and '.join(settings)}")
                return

    def _object(self, policy: str, message: str) -> None:
        if policy == "warn":
            warnings.warn(message, GuardWarning, stacklevel=sites.stack_level())
        else:
            raise GuardError(message)


def _deeds(event: Event) -> str:
    deeds = [f"copies {nbytes:,} bytes from {source} to {target}" for source, target, nbytes in event.transfers]
    deeds += ["makes the host wait for the GPU"] if event.waits else []
    return f"{event.site[0]} at {sites.where(event.site, sites.caller_of(event.site))} {' and '.join(deeds)}"


def guard(*, transfers: Policy | None = None, syncs: Policy | None = None) -> Block[None]:
    """Forbid copies between devices, or waits for a GPU, or both. Use it as a context manager or a decorator.

    Each setting is "allow", "warn" or "error". One that is left out is "error", unless the other one warns or fails:
    `guard()` forbids both, and `guard(syncs="warn")` minds only waits. It works on a simulated GPU or a real one.
    """
    for name, policy in (("transfers", transfers), ("syncs", syncs)):
        if policy is not None and policy not in get_args(Policy):
            raise ValueError(f'"{name}" must be "allow", "warn" or "error", not {policy!r}')
    unnamed: Policy = "allow" if {transfers, syncs} & {"warn", "error"} else "error"
    return Block(functools.partial(_guard, transfers or unnamed, syncs or unnamed))


@contextlib.contextmanager
def _guard(transfers: Policy, syncs: Policy) -> Iterator[None]:
    listener = Guard(transfers, syncs)
    with listening(listener):
        yield
    if not listener.had_gpu and not torch.accelerator.is_available():
        message = 'This guard proved nothing, because there is no GPU. Run it under "typeddev.simulate()"'
        warnings.warn(message, GuardWarning, stacklevel=sites.stack_level())
