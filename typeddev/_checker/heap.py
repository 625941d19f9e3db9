"""Variables, attributes and containers, with a trail of writes so that a branch can be followed and taken back."""

from __future__ import annotations

from typing import Any, TypeAlias

from typeddev._checker.values import Cell

ABSENT: Any = object()
Changes: TypeAlias = dict[tuple[int, object], tuple[Cell, object, Any]]


class Heap:
    __slots__ = ("trail",)

    def __init__(self) -> None:
        self.trail: list[tuple[Cell, object, Any]] = []

    def write(self, cell: Cell, key: object, value: object) -> None:
        self.trail.append((cell, key, cell.get(key, ABSENT)))
        cell[key] = value

    def mark(self) -> int:
        return len(self.trail)

    def changes(self, mark: int, but: Cell | None = None) -> Changes:
        """The present value of everything written since `mark`."""
        return {(id(cell), key): (cell, key, cell[key]) for cell, key, _ in self.trail[mark:] if cell is not but}

    def undo(self, mark: int) -> None:
        trail = self.trail
        for _ in range(len(trail) - mark):
            cell, key, old = trail.pop()
            if old is ABSENT:
                del cell[key]
            else:
                cell[key] = old

    def take(self, mark: int) -> Changes:
        changes = self.changes(mark)
        self.undo(mark)
        return changes

    def redo(self, changes: Changes) -> None:
        for cell, key, value in changes.values():
            self.write(cell, key, value)
