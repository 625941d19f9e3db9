"""Variables, attributes and containers, with a trail of writes so that a branch can be followed and taken back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from typeddev._checker.domain.values import Cell, clock

ABSENT: Any = object()
Changes: TypeAlias = dict[tuple[int, object], tuple[Cell, object, Any]]
History: TypeAlias = list[tuple[Cell, object, Any]]
Mark: TypeAlias = tuple[int, int]  # the length of the trail, and the clock


class Heap:
    __slots__ = ("_births", "_history", "_noted", "trail")

    def __init__(self) -> None:
        self.trail: list[tuple[Cell, object, Any]] = []
        self._births: Cell = {}  # the stretches of the clock whose objects exist in the present flow
        self._noted = clock.now
        self._history: History | None = None

    def _note_births(self) -> None:
        self.write(self._births, self._noted, clock.now)
        self._noted = clock.now

    def exists_in(self, outcome: Changes, cell: Cell, mark: Mark) -> bool:
        """Tell whether an object is there at the end of a flow that started at `mark`."""
        born: int = getattr(cell, "born", 0)
        if born <= mark[1]:
            return True
        stretches = (change for change in outcome.values() if change[0] is self._births)
        return any(isinstance(after, int) and after < born <= last for _, after, last in stretches)

    def write(self, cell: Cell, key: object, value: object) -> None:
        self.trail.append((cell, key, cell.get(key, ABSENT)))
        cell[key] = value

    def mark(self) -> Mark:
        if self._noted != clock.now:
            self._note_births()
        return len(self.trail), clock.now

    def changes(self, mark: Mark, but: Cell | None = None) -> Changes:
        """Return the present value of everything written since `mark`."""
        if self._noted != clock.now:
            self._note_births()
        return {(id(cell), key): (cell, key, cell[key]) for cell, key, _ in self.trail[mark[0] :] if cell is not but}

    def first_writes(self, mark: Mark) -> list[tuple[Cell, object, Any]]:
        """Return each place that existed at `mark` and was written since, with the value that it had then."""
        first = {(id(cell), key): (cell, key, old) for cell, key, old in reversed(self.trail[mark[0] :])}
        return [write for write in first.values() if write[2] is not ABSENT and self.exists_in({}, write[0], mark)]

    @contextmanager
    def history(self) -> Iterator[History]:
        """Gather every value that a place holds before or after a write in the block, in whichever branch."""
        outer, start = self._history, self.mark()
        self._history = held = History()
        try:
            yield held
        finally:
            self.mark()
            held += self._held_since(start)
            self._history = outer
            if outer is not None:
                outer += held

    def _held_since(self, mark: Mark) -> History:
        writes = self.trail[mark[0] :]
        return [each for each in writes if each[2] is not ABSENT] + [(cell, key, cell[key]) for cell, key, _ in writes]

    def undo(self, mark: Mark) -> None:
        if self._history is not None:
            self._history += self._held_since(mark)
        trail, self._noted = self.trail, clock.now
        for _ in range(len(trail) - mark[0]):
            cell, key, old = trail.pop()
            if old is ABSENT:
                cell.pop(key, None)  # a snapshot may have removed it already
            else:
                cell[key] = old

    def take(self, mark: Mark) -> Changes:
        if len(self.trail) == mark[0] and self._noted == clock.now:
            return {}
        changes = self.changes(mark)
        self.undo(mark)
        return changes

    def redo(self, changes: Changes) -> None:
        for cell, key, value in changes.values():
            self.write(cell, key, value)
