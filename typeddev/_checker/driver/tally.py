"""Count a file's functions by whether they are proved."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from typeddev import _codes
from typeddev._checker.domain.values import Function
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.report import FileReport, Finding
from typeddev._checker.source.syntax import Definition
from typeddev._checker.symbols import overloads

_MATTERS_OF_STYLE = (_codes.REQUIRED.name, _codes.HARD_CODED.name)


class Tally:
    """A function may be followed several times, and is known by the line of its definition."""

    def __init__(self) -> None:
        self.followed: set[int] = set()
        self._annotated: set[int] = set()
        self._with_tensors: set[int] = set()
        self._unproved: set[int] = set()

    def add(self, function: Function, is_annotated: bool, recorded: list[Obligation], found: Iterable[Finding]) -> None:
        line = function.node.lineno
        self.followed.add(line)
        if is_annotated and not overloads.is_signature(function.node):
            self._annotated.add(line)
        if any(each.operands for each in recorded):
            self._with_tensors.add(line)
        if any(each.code not in _MATTERS_OF_STYLE for each in found):
            self._unproved.add(line)

    def add_skipped(self, function: Function, is_annotated: bool) -> None:
        self.add(function, is_annotated, [], ())
        self._unproved.add(function.node.lineno)

    def add_unread(self, definition: Definition) -> None:
        """Count a definition with a device annotation that is wrong, or that nothing was held to."""
        if not isinstance(definition, ast.ClassDef):
            self._annotated.add(definition.lineno)
            self._unproved.add(definition.lineno)

    def write(self, report: FileReport) -> None:
        report.annotated, report.proved = len(self._annotated), len(self._annotated - self._unproved)
        report.unannotated = len(self._with_tensors - self._annotated)
