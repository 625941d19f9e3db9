"""The stub files, run as modules so that their signatures and annotations can be inspected."""

from __future__ import annotations

import builtins
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

_Function = Callable[..., Any]


class Stubs:
    """One folder of stubs. An import between two of its files finds the stub, and not the library."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._paths = {
            ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
            for path in sorted(root.rglob("*.pyi"))
        }
        self._modules: dict[str, types.ModuleType] = {}

    def module(self, name: str) -> types.ModuleType | None:
        """The stub of that name, which is empty for a package that only has stubs inside it."""
        if name not in self._modules:
            if not any(f"{known}.".startswith(f"{name}.") for known in self._paths):
                return None
            module = self._modules[name] = types.ModuleType(name)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            if path := self._paths.get(name):
                # The code inherits this module's postponed annotations, so it may name a class before defining it.
                exec(compile(path.read_text(), path, "exec"), vars(module))
        return self._modules[name]

    def promises(self) -> Iterator[tuple[str, object]]:
        """Each function, overload and method, and each public class, with its full name."""
        for module in self._paths:
            for name, value in vars(self.module(module)).items():
                if not self.defines(value) or value.__module__ != module:
                    continue
                if isinstance(value, type) and not name.startswith("_") and "._" not in module:
                    yield f"{module}.{name}", value
                for member in vars(value).values() if isinstance(value, type) else [value]:
                    if isinstance(function := _unbound(member), types.FunctionType) and self.defines(function):
                        for signature in _signatures(function):
                            yield f"{module}.{function.__qualname__}", signature

    def public_names(self) -> Iterator[str]:
        """List the full name of each public function and class, in each public stub that has it."""
        for module in self._paths:
            for name, value in vars(self.module(module)).items():
                if self.defines(value) and "._" not in f"{module}.{name} {value.__module__}":
                    yield f"{module}.{name}"

    def named(self, name: str) -> list[object]:
        """The class of that full name, or the signatures of the function or method."""
        holder, _, member = name.rpartition(".")
        found = _unbound(getattr(self.module(holder) or self.named(holder)[0], member))
        return [found] if isinstance(found, type) else [*_signatures(found)]

    def defines(self, value: object) -> bool:
        return isinstance(value, type | types.FunctionType) and value.__module__ in self._paths

    def evaluate(self, annotation: Any, module: str) -> Any:
        return eval(annotation, vars(self._modules[module])) if isinstance(annotation, str) else annotation

    def _import(self, name: str, scope: Any, local: Any, wanted: tuple[str, ...] | None, level: int) -> object:
        if name == "typing":
            return types.SimpleNamespace(**{**vars(typing), "overload": _overload})
        if name == "numpy.typing":
            return types.SimpleNamespace(ArrayLike=Array, NDArray=Array)
        return self.module(name) if name in self._paths else __import__(name, scope, local, wanted or (), level)


class Array(typing.Generic[typing.AnyStr]):
    """`NDArray`, as a class that a result's annotation can be compared with."""


def _overload(function: _Function) -> _Function:
    typing.overload(function)
    return function


def _unbound(member: Any) -> Any:
    return getattr(member, "__func__", member)


def _signatures(function: _Function) -> list[_Function]:
    # `typing` keeps overloads by module name, so the library's own are there too.
    overloads = map(_unbound, typing.get_overloads(function))
    return [overload for overload in overloads if overload.__globals__ is function.__globals__] or [function]


def first_fit(function: _Function, args: list[Any], kwargs: dict[str, Any]) -> tuple[_Function, dict[str, Any]] | None:
    """The overload that a call takes, and its arguments by name. Only their number and constants decide."""
    for candidate in _signatures(function):
        signature = inspect.signature(candidate, eval_str=True)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            continue
        if all(_admits(signature.parameters[name].annotation, value) for name, value in bound.arguments.items()):
            bound.apply_defaults()
            return candidate, {name: value for name, value in bound.arguments.items() if value is not ...}
    return None


def _admits(annotation: Any, value: object) -> bool:
    if annotation is None:
        return value is None
    return get_origin(annotation) is not Literal or value in get_args(annotation)
