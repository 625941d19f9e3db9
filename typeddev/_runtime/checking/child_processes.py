"""Running a function at the start of each process that `multiprocessing` spawns, before it imports any user code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from multiprocessing import spawn
from typing import Any, NamedTuple


class Call(NamedTuple):
    """Unpickling this makes the call."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.function, self.arguments


@functools.cache
def start_children_with(make_call: Callable[[], Call | None]) -> None:
    """`make_call` runs in the parent, each time that a process starts under "spawn" or "forkserver".

    `multiprocessing` has no hook for this. The first thing that a child unpickles is its preparation data, of which it
    ignores the keys that it does not know.
    """
    original = spawn.get_preparation_data

    @functools.wraps(original)
    def with_call(name: str) -> dict[str, Any]:
        data = original(name)
        # The child may find typeddev only on its parent's path, which it would otherwise set afterwards.
        path = Call(spawn.prepare, ({"sys_path": data["sys_path"]},))
        return {**data, "typeddev_checks": (path, make_call())}

    spawn.get_preparation_data = with_call
