"""What a function reaches through its closure, defaults and globals, read without calling anything."""

from __future__ import annotations

import contextlib
import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

import torch
from torch import nn

_LOADS = ("LOAD_DEREF", "LOAD_GLOBAL", "LOAD_FAST")
# A tensor used in these ways may be anywhere.
_HARMLESS = {"to", "cuda", "cpu", "type_as", "item", "tolist", "shape", "size", "dim", "ndim", "numel", "dtype"}


def captured(function: FunctionType) -> list[tuple[str, Any]]:
    """Each value used, with its expression. `lambda: self.scale` uses the scale, and not the whole of `self`."""
    return list(_used_by(function, {}, set()))


def _used_by(function: FunctionType, given: dict[str, Any], seen: set[tuple[int, ...]]) -> Iterator[tuple[str, Any]]:
    visit = (id(function), *map(id, given.values()))
    if visit in seen:
        return
    seen.add(visit)
    code = function.__code__
    names = dict(
        zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    )
    names |= (function.__kwdefaults__ or {}) | given
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # an empty cell
            names[name] = cell.cell_contents
    for is_global, name, attributes in _chains(code):
        table = function.__globals__ if is_global else names
        if name not in table or (reached := _follow(name, table[name], attributes)) is None:
            continue
        expression, value = reached
        if isinstance(value, MethodType) and isinstance(value.__self__, nn.Module):
            yield from _used_by_method(expression, value, seen)
        elif isinstance(value, FunctionType):
            if not is_global:
                yield from _used_by(value, {}, seen)
        elif not is_global or isinstance(value, nn.Module):  # global data is shared on purpose
            yield expression, value


def _used_by_method(expression: str, method: MethodType, seen: set[tuple[int, ...]]) -> Iterator[tuple[str, Any]]:
    function = inspect.unwrap(method.__func__)
    if method.__name__ in ("forward", "_wrapped_call_impl", "_call_impl"):
        yield expression, method.__self__
    elif isinstance(function, FunctionType) and function.__code__.co_argcount:
        given = {function.__code__.co_varnames[0]: method.__self__}
        yield from ((expression, value) for _, value in _used_by(function, given, seen))


def _chains(code: CodeType) -> Iterator[tuple[bool, str, list[str]]]:
    """Each `name.a.b` that the code reads."""
    chain: tuple[bool, str, list[str]] | None = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "EXTENDED_ARG":
            continue
        if chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain[2].append(instruction.argval)
            continue
        if chain and instruction.opname != "STORE_ATTR":  # `self.seen = output` reads nothing of self
            yield chain
        chain = None
        if instruction.opname.startswith(_LOADS):
            *earlier, last = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            yield from ((False, name, []) for name in earlier)  # Python 3.13 loads two locals at once
            # Python 3.13 also loads a cell, to pass it to a nested function, as though it were a local.
            if not (instruction.opname.startswith("LOAD_FAST") and last in (*code.co_cellvars, *code.co_freevars)):
                chain = (instruction.opname == "LOAD_GLOBAL", last, [])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (found for found in _chains(constant) if found[0] or found[1] in constant.co_freevars)


def _follow(expression: str, value: Any, attributes: list[str]) -> tuple[str, Any] | None:
    for name in attributes:
        if isinstance(value, torch.Tensor):
            return None if name in _HARMLESS else (expression, value)
        tables = ("_parameters", "_buffers", "_modules") if isinstance(value, nn.Module) else ()
        registered = [vars(value)[table][name] for table in tables if name in vars(value).get(table, ())]
        found = registered[0] if registered else inspect.getattr_static(value, name, None)
        if isinstance(found, FunctionType) and found is inspect.getattr_static(type(value), name, None):
            found = MethodType(found, value)
        expression, value = f"{expression}.{name}", found
    return expression, value
