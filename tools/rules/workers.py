"""Run measurements in forked children: the oracle never frees memory, and a bad sample can crash torch."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
BATCH = 40


def in_child(job: Callable[[], R]) -> R:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        return executor.submit(job).result()


def map_in_children(job: Callable[[T], R], items: Sequence[T]) -> list[R]:
    results: list[R] = []
    crashed: list[T] = []
    pending = [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
    while pending:
        batch = pending.pop(0)
        try:
            results += in_child(partial(_map, job, batch))
        except BrokenProcessPool:
            if len(batch) == 1:
                crashed += batch
            else:
                pending[:0] = [[item] for item in batch]
    if crashed:
        raise SystemExit(f"torch crashed on {crashed}. List them as unvaried or unswept in exceptions.toml")
    return results


def _map(job: Callable[[T], R], items: Sequence[T]) -> list[R]:
    results = []
    for item in items:
        try:
            results.append(job(item))
        except Exception as error:
            error.add_note(f"while measuring {item}")
            raise
    return results
