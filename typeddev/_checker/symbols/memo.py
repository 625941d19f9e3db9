"""Results that all checks share, each with what it was worked out from.

A report must name every file that it depends on, even where an earlier check did the reading. So each result keeps its
reads, and whoever uses the result takes them over.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
_M = TypeVar("_M")


class Read(NamedTuple):
    path: str
    digest: str  # "" for a file that was sought and is absent
    name: str | None = None  # a global name that was looked up; WHOLE if any change to the file may matter


class _Entry:
    __slots__ = ("reads", "value")

    def __init__(self, value: Any, reads: set[Read | _Entry]) -> None:
        self.value = value
        self.reads = reads


class Memo:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._reads: set[Read | _Entry] = set()

    def note(self, read: Read) -> None:
        self._reads.add(read)

    def get(self, key: Hashable, compute: Callable[[], _T], meanwhile: _M) -> _T | _M:
        """`meanwhile` answers a computation that leads back to itself."""
        entry = self._entries.get(key)
        if entry is None:
            outer = self._reads
            entry = self._entries[key] = _Entry(meanwhile, set())
            self._reads = entry.reads
            try:
                entry.value = compute()
            except BaseException:
                del self._entries[key]
                raise
            finally:
                self._reads = outer
        self._reads.add(entry)
        return entry.value  # type: ignore[no-any-return]

    def take_reads(self) -> list[Read]:
        """All that was read since the last call, directly or not."""
        seen, self._reads = self._reads, set()
        pending = [each for each in seen if isinstance(each, _Entry)]
        while pending:
            new = pending.pop().reads - seen
            seen |= new
            pending += [each for each in new if isinstance(each, _Entry)]
        return [each for each in seen if isinstance(each, Read)]
