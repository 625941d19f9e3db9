"""Finding the attributes that a module declares, and those that a method uses."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from typeddev._runtime.device_types.scope import annotations_of

_IN_METHODS: weakref.WeakKeyDictionary[type, dict[str, str]] = weakref.WeakKeyDictionary()


class _Declaration(NamedTuple):
    line: int
    holder: str
    name: str
    annotation: str


def declared_by(cls: type) -> dict[str, Any]:
    """The annotations in the class's own body, and those written `self.name: T` in its methods.

    Python keeps no trace of the second kind, so they are read from the source, if there is any.
    """
    if cls not in _IN_METHODS:
        _IN_METHODS[cls] = {} if cls.__module__.startswith("torch.") else _in_methods(cls)
    return {**_IN_METHODS[cls], **annotations_of(cls)}


def _in_methods(cls: type) -> dict[str, str]:
    found: dict[str, str] = {}
    for member in vars(cls).values():
        if inspect.isfunction(member) and inspect.isfunction(method := inspect.unwrap(member)):
            code = method.__code__
            for line, holder, name, annotation in _declarations(code.co_filename, method.__globals__):
                if (holder,) == code.co_varnames[:1] and any(line == own for _, _, own in code.co_lines()):
                    found.setdefault(_mangled(name, cls), annotation)
    return found


def names_in(code: CodeType) -> Iterator[str]:
    """Every attribute that the code may read or write. Strings count, for `register_buffer` and `setattr`."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):
            yield constant


def _declarations(filename: str, module_names: dict[str, Any]) -> list[_Declaration]:
    return _parsed(tuple(linecache.getlines(filename, module_names)))


@functools.lru_cache(maxsize=32)
def _parsed(lines: tuple[str, ...]) -> list[_Declaration]:
    try:
        tree = ast.parse("".join(lines))
    except SyntaxError:  # a notebook's cell, or a file that is being edited
        return []
    return [
        _Declaration(node.lineno, node.target.value.id, node.target.attr, ast.unparse(node.annotation))
        for node in _statements(tree)
        if isinstance(node, ast.AnnAssign)
        and isinstance(node.target, ast.Attribute)
        and isinstance(node.target.value, ast.Name)
    ]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Several times faster than `ast.walk`, since it does not enter expressions."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


def _mangled(name: str, cls: type) -> str:
    return f"_{cls.__name__.lstrip('_')}{name}" if name.startswith("__") and not name.endswith("__") else name
