"""What the library's source says at a site."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import itertools
import linecache
import os
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from typeddev._simulator.core.sites import Site


class Spot(NamedTuple):
    """An expression, counted as `ast` counts."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    scope: str  # the functions and classes around it


def spot(site: Site) -> Spot:
    _, code, offset = site
    assert code is not None
    return _spot(code.co_filename, code, offset)


@functools.lru_cache(maxsize=1024)
def _spot(path: str, code: CodeType, offset: int) -> Spot:
    """Find an instruction's expression. It takes the path because code objects of different files can be equal."""
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
    scope = _scope(code)
    line = line or code.co_firstlineno
    found = Spot(os.path.abspath(path), line, column or 0, end_line or line, end_column or 0, scope)
    # Bytecode starts a method call that spans lines at the method's name.
    call = _call_at(found)
    is_method = call is not None and call.func.end_lineno == line and call.lineno < line
    return found._replace(line=call.lineno, column=call.col_offset) if call and is_method else found


def definition(function: Callable[..., Any]) -> Spot:
    """Give the first line of a function. One that is not written in Python has only its name."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Spot(f"<{getattr(function, '__name__', type(function).__name__)}>", 1, 0, 1, 0, "")
    line = code.co_firstlineno
    return Spot(os.path.abspath(code.co_filename), line, 0, line, 0, _scope(code))


def assignment(kind: type, name: str) -> Spot | None:
    """Find where a class sets an attribute, in its constructor if it does so there."""
    methods = [member for base in kind.__mro__ for member in vars(base).values() if isinstance(member, FunctionType)]
    for method in sorted(methods, key=lambda method: method.__name__ != "__init__"):
        code = getattr(inspect.unwrap(method), "__code__", method.__code__)
        for instruction in dis.get_instructions(code) if name in code.co_names else ():
            if instruction.opname == "STORE_ATTR" and instruction.argval == name:
                return spot(("", code, instruction.offset))
    return None


def _scope(code: CodeType) -> str:
    return ".".join(name for name in code.co_qualname.split(".") if not name.startswith("<"))


def spells_device(place: Spot) -> bool:
    """Tell whether a call names a device outright, and not through a variable that the user may be able to set."""
    call = _call_at(place)
    given = [*call.args, *call.keywords] if call else []
    constants = (node.value for each in given for node in ast.walk(each) if isinstance(node, ast.Constant))
    return any(isinstance(value, str) and value.partition(":")[0] in ("cpu", "cuda") for value in constants)


def catches(place: Spot, error: type[Exception]) -> bool:
    """Tell whether a `try` around the place would take the error and carry on."""
    names = {kind.__name__ for kind in error.__mro__}
    for node in _nodes(place.path):
        if isinstance(node, ast.Try) and node.lineno <= place.line <= (node.body[-1].end_lineno or 0):
            for handler in node.handlers:
                caught = ast.walk(handler.type) if handler.type else ()
                if handler.type is None or any(isinstance(name, ast.Name) and name.id in names for name in caught):
                    if not isinstance(handler.body[-1], ast.Raise):
                        return True
                    break
    return False


def _call_at(place: Spot) -> ast.Call | None:
    end = place.end_line, place.end_column
    calls = (node for node in _nodes(place.path) if isinstance(node, ast.Call))
    return next((call for call in calls if (call.end_lineno, call.end_col_offset) == end), None)


@functools.lru_cache(maxsize=64)
def _nodes(path: str) -> list[ast.Call | ast.Try]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Try)]
