"""A progress bar that appears only in a terminal, and only once a run has proved long."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_PATIENCE_SECONDS = 0.5


def track(items: Iterable[_T], total: int) -> Iterator[_T]:
    remaining = iter(items)
    deadline = time.monotonic() + _PATIENCE_SECONDS if sys.stderr.isatty() else float("inf")
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline and done < total:
            yield from _with_bar(remaining, done, total)


def _with_bar(items: Iterator[_T], done: int, total: int) -> Iterator[_T]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No thread redraws it, since workers may still be forked.
    columns = ("Checking", BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task("", total=total, completed=done), 0.0
        for item in items:
            bar.advance(task)
            if time.monotonic() - drawn > 0.1:
                bar.refresh()
                drawn = time.monotonic()
            yield item
