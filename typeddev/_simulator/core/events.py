"""What an executed operation did, and who is told."""

from __future__ import annotations

import os
import threading
from time import perf_counter_ns
from typing import NamedTuple, Protocol

from typeddev._simulator.core import sites
from typeddev._simulator.core.sites import Site

__tracebackhide__ = True


class Transfer(NamedTuple):
    source: str
    target: str
    nbytes: int


class Event(NamedTuple):
    site: Site
    start: int  # nanoseconds
    end: int
    inputs: tuple[str, ...] = ()  # devices
    outputs: tuple[str, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    waits: bool = False  # whether the host waited for a GPU


class Listener(Protocol):
    is_open: bool  # a thread that inherited it may outlive its block

    def notice(self, event: Event) -> None: ...


class _Thread(threading.local):
    def __init__(self) -> None:
        self.listeners: list[Listener] = []


this_thread = _Thread()


def publish(listeners: list[Listener], event: Event) -> None:
    for listener in listeners:
        if listener.is_open:
            listener.notice(event)


def publish_wait(action: str) -> None:
    if this_thread.listeners:
        now = perf_counter_ns()
        publish(this_thread.listeners, Event(sites.here(action), now, now, waits=True))


def publish_transfer(action: str, transfer: Transfer, blocking: bool = True) -> None:
    if this_thread.listeners and transfer.nbytes:
        now, waits = perf_counter_ns(), blocking and "cpu" in (transfer.source, transfer.target)
        event = Event(sites.here(action), now, now, (transfer.source,), (transfer.target,), (transfer,), waits)
        publish(this_thread.listeners, event)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: this_thread.listeners.clear())
