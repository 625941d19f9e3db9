"""Load Dynamo before a simulation starts, or keep it from loading until the simulation has ended.

Dynamo keeps references to much of torch as it loads, and any optimizer loads it. It must get the real ones.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
from collections.abc import Callable
from typing import TypeVar

__tracebackhide__ = True

NAME = "torch._dynamo"
_T = TypeVar("_T")


class _Wanted(BaseException):
    """Something is about to import Dynamo. It is no `Exception`, so that no handler of the program's takes it."""


class _Alarm:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == NAME:
            raise _Wanted


def load() -> None:
    """Import Dynamo, unless the caller is inside `spared`."""
    with contextlib.suppress(ModuleNotFoundError, _Wanted), contextlib.ExitStack() as stack:
        if gc.isenabled():  # it makes no garbage, and looking for some takes a third of the time
            gc.disable()
            stack.callback(gc.enable)
        importlib.import_module(NAME)


def spared(simulate: Callable[[], _T]) -> _T:
    """Call a function that simulates, without the seconds that Dynamo takes to load. If it needs it, call it again."""
    sys.meta_path.insert(0, alarm := _Alarm())
    try:
        with contextlib.suppress(_Wanted):
            return simulate()
    finally:
        sys.meta_path.remove(alarm)
    load()
    return simulate()
