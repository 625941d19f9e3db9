"""Finding the attributes that a class declares, and those that a method uses."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import re
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from torch import nn

from typeddev._runtime.device_types.scope import annotations_of

_IN_METHODS: weakref.WeakKeyDictionary[type, dict[str, str]] = weakref.WeakKeyDictionary()


class _Declaration(NamedTuple):
    line: int
    holder: str
    name: str
    annotation: str
    is_inferred: bool = False  # it is that of the constructor's parameter which fills the attribute


def declared_by(cls: type) -> dict[str, Any]:
    """The annotations in the class's own body, and those written `self.name: T` in its methods.

    Python keeps no trace of the second kind, so they are read from the source, if there is any. So are the
    fields that `__init__` fills from a parameter whose annotation has one of the class's variables. A module has no
    such fields, as a move would leave them behind.
    """
    if cls not in _IN_METHODS:
        _IN_METHODS[cls] = {} if str(cls.__module__).startswith("torch.") else _in_methods(cls)
    return {**_IN_METHODS[cls], **annotations_of(cls)}


def _in_methods(cls: type) -> dict[str, str]:
    found: dict[str, str] = {}
    inferred: dict[str, str] = {}
    parameters = () if issubclass(cls, nn.Module) else vars(cls).get("__parameters__", ())
    variables = {parameter.__name__ for parameter in parameters} if isinstance(parameters, tuple) else set()
    for member in vars(cls).values():
        if inspect.isfunction(member) and inspect.isfunction(method := inspect.unwrap(member)):
            code = method.__code__
            lines = {line for _, _, line in code.co_lines()}
            for line, holder, name, annotation, is_inferred in _declarations(code.co_filename, method.__globals__):
                if (holder,) != code.co_varnames[:1] or line not in lines:
                    continue
                if not is_inferred:
                    found.setdefault(_mangled(name, cls), annotation)
                elif variables.intersection(re.findall(r"\w+", annotation)):
                    inferred.setdefault(_mangled(name, cls), annotation)
    return inferred | found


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
    found = []
    for node in _statements(tree):
        match node:
            case ast.AnnAssign(target=ast.Attribute(value=ast.Name(id=holder), attr=name)):
                found.append(_Declaration(node.lineno, holder, name, ast.unparse(node.annotation)))
            case ast.FunctionDef(name="__init__"):
                found += _filled_by(node)
    return found


def _filled_by(constructor: ast.FunctionDef) -> Iterator[_Declaration]:
    """The attributes that are given an annotated parameter as it came."""
    listed = constructor.args
    parameters = {each.arg: each.annotation for each in (*listed.posonlyargs, *listed.args, *listed.kwonlyargs)}
    if not any(parameters.values()):
        return
    rebound = {node.id for node in ast.walk(constructor) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
    for node in _statements(constructor):
        if isinstance(node, ast.Assign):
            for target, value in _paired(node.targets[0], node.value):
                match target, value:
                    case ast.Attribute(value=ast.Name(id=holder), attr=name), ast.Name(id=given):
                        if given not in rebound and (annotation := parameters.get(given)):
                            yield _Declaration(node.lineno, holder, name, ast.unparse(annotation), is_inferred=True)


def _paired(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return list(zip(target.elts, value.elts, strict=True))
    return [(target, value)]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Several times faster than `ast.walk`, since it does not enter expressions."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


def _mangled(name: str, cls: type) -> str:
    return f"_{cls.__name__.lstrip('_')}{name}" if name.startswith("__") and not name.endswith("__") else name
