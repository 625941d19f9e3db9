"""Run comparisons side by side in forked children, since one that faults on the GPU takes its process with it."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, Literal, NamedTuple

import torch.distributed as dist

from tools.rules.trial import has_faulted
from tools.rules.workers import BATCH

PATIENCE = 60  # seconds for one item


class Check(NamedTuple):
    outcome: Literal["agrees", "differs", "skipped", "unfinished"]
    detail: str = ""  # what differed, why it was skipped, or what did not finish


AGREES = Check("agrees")
Compare = Callable[[Any], list[Check]]


class _Worker:
    def __init__(self, compare: Compare, items: dict[str, Any]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, compare, items))
        self._process.start()
        theirs.close()
        self.name, self.began = "", 0.0

    def give(self, name: str) -> None:
        self.name, self.began = name, time.monotonic()
        self.pipe.send(name)

    def take(self) -> tuple[list[Check], bool]:
        """The checks of the item in hand, and whether the worker can go on to another."""
        if not self.pipe.poll():
            return [Check("unfinished", f"{self.name}: took more than {PATIENCE} s")], False
        try:
            answer: tuple[list[Check], bool] = self.pipe.recv()
        except (EOFError, ConnectionError):
            return [Check("unfinished", f"{self.name}: crashed torch")], False
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection, compare: Compare, items: dict[str, Any]) -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for count in range(1, BATCH + 1):
        name = pipe.recv()
        try:
            checks = compare(items[name])
        except Exception as error:
            checks = [Check("unfinished", f"{name}: {type(error).__name__}: {error}".splitlines()[0])]
        pipe.send((checks, count < BATCH and not has_faulted() and not dist.is_initialized()))


def compare_all(compare: Compare, items: dict[str, Any], jobs: int, deadline: float) -> Iterator[Check]:
    """Compare each named item, until `time.monotonic()` passes the deadline."""
    pending = list(reversed(items))
    busy: list[_Worker] = []
    try:
        while (pending or busy) and time.monotonic() < deadline:
            while pending and len(busy) < jobs:
                busy.append(_Worker(compare, items))
                busy[-1].give(pending.pop())
            for worker in _answering(busy):
                checks, is_fit = worker.take()
                yield from checks
                if is_fit and pending:
                    worker.give(pending.pop())
                else:
                    busy.remove(worker)
                    worker.stop()
        yield from [Check("unfinished", "out of time")] * (len(pending) + len(busy))
    finally:
        for worker in busy:
            worker.stop()


def _answering(busy: Sequence[_Worker]) -> list[_Worker]:
    ready = wait([worker.pipe for worker in busy], timeout=1)
    return [worker for worker in busy if worker.pipe in ready or time.monotonic() - worker.began > PATIENCE]
