"""The classes and functions around a line, and the names that they bind."""

from __future__ import annotations

import ast
import bisect
from functools import cache, lru_cache
from operator import attrgetter

from typeddev._checker.source import bindings, syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS, Binding, Definition


class Nesting:
    """An index of the definitions around each line.

    It remembers what it found, and so keeps the trees that it was asked about.
    """

    def __init__(self) -> None:
        self._definitions = cache(_definitions)
        self._bindings = cache(_bindings)
        self._visible = lru_cache(maxsize=64)(self._find_visible)

    def around(self, file: ParsedFile, line: int) -> list[Definition]:
        """Return the definitions that hold a line, outermost first."""
        found: list[Definition] = []
        while True:
            inner = self._definitions(found[-1] if found else file.tree)
            position = bisect.bisect(inner, line, key=attrgetter("lineno"))
            if not position or line > (inner[position - 1].end_lineno or 0):
                return found
            found.append(inner[position - 1])

    def member(self, definition: Definition, name: str) -> Binding | None:
        """Return the last statement of a class or a function that binds a name."""
        return next(reversed(self.members(definition, name)), None)

    def members(self, definition: Definition, name: str) -> list[Binding]:
        return self._bindings(definition).get(name, [])

    def binding(self, file: ParsedFile, line: int, name: str) -> Binding | None:
        """Return what binds a name that an annotation on this line uses, unless the name is global."""
        for names in self._visible(file, line):
            # In a class, `Batch = Batch` reads the name from outside.
            if name in names and getattr(names[name][-1], "lineno", 0) != line:
                return names[name][-1]
        return None

    def _find_visible(self, file: ParsedFile, line: int) -> list[dict[str, list[Binding]]]:
        around = self.around(file, line)
        if around and not isinstance(around[-1], ast.ClassDef) and _is_in_signature(around[-1], line):
            around.pop()
        # A class's names are not seen from the bodies of the definitions inside it.
        visible = (each for each in reversed(around) if each is around[-1] or not isinstance(each, ast.ClassDef))
        return list(map(self._bindings, visible))


def _definitions(outer: Definition | ast.Module) -> list[Definition]:
    return [statement for statement in syntax.statements(outer.body) if isinstance(statement, DEFINITIONS)]


def _bindings(definition: Definition) -> dict[str, list[Binding]]:
    return bindings.of(definition.body)


def _is_in_signature(function: ast.FunctionDef | ast.AsyncFunctionDef, line: int) -> bool:
    first = function.body[0]
    return line < first.lineno or line == (function.returns or function).lineno
