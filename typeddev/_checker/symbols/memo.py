"""Results that all checks share, each with what it was worked out from.

A report must name every file that it depends on, even where an earlier check did the reading. So each result keeps its
reads, and whoever uses the result takes them over.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
_M = TypeVar("_M")


class Read(NamedTuple):
    path: str
    digest: str  # "" for a file that was sought and is absent, and PRESENT for one that was only found
    name: str | None = None  # a global name that was looked up; WHOLE if any change to the file may matter


class _Entry:
    __slots__ = ("key", "reads", "value")

    def __init__(self, key: Hashable, value: Any, reads: set[Read | _Entry]) -> None:
        self.key = key
        self.value = value
        self.reads = reads


class Memo:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._reads: set[Read | _Entry] = set()
        self._new: list[_Entry] = []  # since the last `forget`, which alone needs the two tables below
        self._readers: defaultdict[Read | _Entry, list[_Entry]] = defaultdict(list)
        self._by_path: defaultdict[str, set[Read]] = defaultdict(set)

    def note(self, read: Read) -> None:
        self._reads.add(read)

    def get(self, key: Hashable, compute: Callable[[], _T], meanwhile: _M) -> _T | _M:
        """Return a remembered result, or compute it. `meanwhile` answers a computation that leads back to itself."""
        entry = self._entries.get(key)
        if entry is None:
            outer = self._reads
            entry = self._entries[key] = _Entry(key, meanwhile, set())
            self._reads = entry.reads
            try:
                entry.value = compute()
            except BaseException:
                del self._entries[key]
                outer |= entry.reads
                raise
            finally:
                self._reads = outer
                self._new.append(entry)
        self._reads.add(entry)
        return entry.value  # type: ignore[no-any-return]

    def forget(self, paths: Iterable[str], is_stale: Callable[[Read], bool]) -> None:
        """Drop the results that rest on a stale read of one of these files or folders."""
        self._drop(self._index())
        for read in [read for path in paths for read in self._by_path.get(path, ()) if is_stale(read)]:
            self._by_path[read.path].discard(read)
            self._drop(self._readers.pop(read, []))

    def _index(self) -> list[_Entry]:
        """Note who read what. Return the results that cannot be kept, since their reads do not tell the whole story.

        Those are about a piece of syntax, and rest also on what their caller knew of it, such as a method's class.
        """
        of_syntax = []
        for entry in self._new:
            if any(isinstance(part, ast.AST) for part in (entry.key if type(entry.key) is tuple else [entry.key])):
                of_syntax.append(entry)
                continue
            for each in entry.reads:
                self._readers[each].append(entry)
                if isinstance(each, Read):
                    self._by_path[each.path].add(each)
        self._new.clear()
        return of_syntax

    def _drop(self, pending: list[_Entry]) -> None:
        while pending:
            entry = pending.pop()
            if self._entries.get(entry.key) is entry:
                del self._entries[entry.key]
            pending += self._readers.pop(entry, ())

    def take_reads(self) -> list[Read]:
        """Return all that was read since the last call, directly or not."""
        seen, self._reads = self._reads, set()
        pending = [each for each in seen if isinstance(each, _Entry)]
        while pending:
            new = pending.pop().reads - seen
            seen |= new
            pending += [each for each in new if isinstance(each, _Entry)]
        return [each for each in seen if isinstance(each, Read)]
