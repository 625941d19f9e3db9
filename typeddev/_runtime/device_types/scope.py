"""Evaluating string annotations in the namespace where they were written."""

from __future__ import annotations

import builtins
import inspect
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Mapping
from typing import Any


class _Absorbing(type):
    def __getitem__(cls, _: object) -> type:
        return cls

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


class Unresolved(metaclass=_Absorbing):
    """Stands for a name that is not defined, so that the rest of its annotation can still be read."""


class AnnotationScope:
    """The names that an annotation can see."""

    def __init__(self, module_names: Mapping[str, Any], qualname: str = "", names: Mapping[str, Any] | None = None):
        self._module_names = module_names
        self._qualname = qualname
        self._names = dict(names or {})
        self._enclosing: dict[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle sends a checked function of `__main__` by value, and a module's globals may hold anything.
        return AnnotationScope, ({}, "", _types_among({**self._module_names, **(self._enclosing or {}), **self._names}))

    def see(self, owner: Any) -> None:
        """Add what a class or a generic function brings into scope."""
        if isinstance(owner, type):
            self._names.setdefault(owner.__name__, owner)
        for listed in (getattr(owner, "__type_params__", ()), getattr(owner, "__parameters__", ())):
            for parameter in listed if isinstance(listed, tuple) else ():  # on `GenericAlias` itself it is a descriptor
                self._names.setdefault(parameter.__name__, parameter)

    def of(self, owner: Any) -> AnnotationScope:
        """The scope of a class or an alias that an annotation here names."""
        module = sys.modules.get(getattr(owner, "__module__", ""))
        local = module is None or owner.__module__ == self._module_names.get("__name__")
        scope = AnnotationScope(self._module_names if local else vars(module), getattr(owner, "__qualname__", ""))
        scope.see(owner)
        if isinstance(owner, type):
            scope._names.update({key: value for key, value in vars(owner).items() if isinstance(value, type)})
        if local:
            scope._enclosing = {**self._names, **self._enclosing_names()}
        return scope

    def find(self, dotted: str) -> Any:
        first, *rest = dotted.split(".")
        found = self._module_names.get(first)
        for name in rest:
            found = getattr(found, name, None)
        return found

    def evaluate(self, text: str) -> tuple[Any, str | None]:
        """The annotation's value, and why some or all of it is `Unresolved`."""
        names = _Lenient({}, self._names, self._enclosing_names(), self._module_names, vars(builtins))  # type: ignore[arg-type]
        try:
            value = eval(f"({text}\n,)[0]" if text.startswith("*") else f"({text}\n)", {}, names)
        except Exception as error:
            if not names.maps[0]:
                return Unresolved, f"{type(error).__name__}: {error}"
            value = Unresolved
        missing = ", ".join(f'"{name}"' for name in names.maps[0])
        return value, f"{missing} is not defined at run time" if missing else None

    def _enclosing_names(self) -> dict[str, Any]:
        """Types local to the functions and class bodies around the definition, read while those still run."""
        if self._enclosing is None:
            self._enclosing = {}
            frame: types.FrameType | None = sys._getframe() if "." in self._qualname else None
            while frame is not None:
                if frame.f_globals is self._module_names and self._qualname.startswith(f"{frame.f_code.co_qualname}."):
                    self._enclosing = {**_types_among(frame.f_locals), **self._enclosing}
                frame = frame.f_back
        return self._enclosing


class _Lenient(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        self[name] = Unresolved
        return Unresolved


def _types_among(names: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out data, which a scope must not keep alive."""
    kinds = (type, types.ModuleType, types.GenericAlias, types.UnionType, type(typing.Annotated[object, None]))
    return {
        name: value
        for name, value in names.items()
        if issubclass(type(value), kinds) or type(value).__module__ in ("typing", "typing_extensions")
    }


def annotations_of(owner: Any) -> Mapping[str, Any]:
    """Those of a function or a class itself, with undefined names left as forward references."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    found = vars(owner).get("__annotations__") if isinstance(owner, type) else owner.__annotations__
    return found if isinstance(found, dict) else {}


def signature_of(function: typing.Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)
