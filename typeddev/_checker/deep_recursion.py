"""Set Python up for a check, which recurses deeply and makes many objects that live to its end."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import TypeVar

MAX_NESTING = 1000
_FRAMES_PER_LEVEL = 6
_STACK_SLOTS = 2**17
_Result = TypeVar("_Result")


def run(work: Callable[[], _Result]) -> _Result:
    """Call `work` with room to recurse, and with one garbage collection at its end.

    A check leaves cycles that hold on to trees. One collection of the young frees them, and scans each tree once.
    It is made only when one is due, since a host such as mypy has many young objects of its own, and collects rarely.
    """
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, 1000 + MAX_NESTING * _FRAMES_PER_LEVEL))
    gc.disable()
    try:
        return work()
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            if gc.get_count()[0] > gc.get_threshold()[0]:
                gc.collect(1)
            gc.enable()


# CPython keeps frames in chunks of 16 KB, and maps or unmaps one whenever the recursion crosses a chunk's edge, which
# takes a tenth of a check. A frame this large gets a chunk of twice its size, and the frames below it use the rest.
run.__code__ = run.__code__.replace(co_stacksize=_STACK_SLOTS)
