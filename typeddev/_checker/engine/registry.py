"""The handlers of syntax and the models of libraries. Each module lists its own, and the driver collects them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from typeddev._checker.domain.values import Args, Instance, Items, Tensor, Value
from typeddev._checker.source.syntax import Located

if TYPE_CHECKING:
    from typeddev._checker.engine.run import Run


# A model returns None for a call that it has not handled, which then fails closed.
FunctionModel: TypeAlias = Callable[["Run", str, Args], Value | None]
MethodModel: TypeAlias = Callable[["Run", Instance, str, Args], Value | None]
AttributeModel: TypeAlias = Callable[["Run", Instance, str], Value]
InheritedModel: TypeAlias = Callable[["Run", Instance, str], Value | None]
IterationModel: TypeAlias = Callable[["Run", Instance, Located], Items]
ContentsModel: TypeAlias = Callable[["Run", Instance, Located], Iterable[Value]]
ExampleModel: TypeAlias = Callable[["Run", str, Tensor], Value | None]
_F = TypeVar("_F", bound=Callable[..., Any])


def _entering(index: dict[Any, Any], keys: Iterable[object]) -> Callable[[_F], _F]:
    def register(model: _F) -> _F:
        index.update(dict.fromkeys(keys, model))
        return model

    return register


class Handlers:
    """By the kind of syntax node. That of a statement says whether the flow reaches its end."""

    def __init__(self) -> None:
        self.by_kind: dict[type, Callable[[Run, Any], Any]] = {}

    def of(self, *kinds: type[ast.AST]) -> Callable[[_F], _F]:
        return _entering(self.by_kind, kinds)


class Models:
    """Functions go by their dotted names, and objects by their `Instance.kind`."""

    def __init__(self, *parts: Models) -> None:
        self.of_functions: dict[str, FunctionModel] = {k: v for p in parts for k, v in p.of_functions.items()}
        self.of_families: dict[str, FunctionModel] = {k: v for p in parts for k, v in p.of_families.items()}
        self.of_methods: dict[str, MethodModel] = {k: v for p in parts for k, v in p.of_methods.items()}
        self.of_attributes: dict[str, AttributeModel] = {k: v for p in parts for k, v in p.of_attributes.items()}
        self.of_inherited: dict[str, InheritedModel] = {k: v for p in parts for k, v in p.of_inherited.items()}
        self.of_iteration: dict[str, IterationModel] = {k: v for p in parts for k, v in p.of_iteration.items()}
        self.of_contents: dict[str, ContentsModel] = {k: v for p in parts for k, v in p.of_contents.items()}
        self.of_examples: dict[str, ExampleModel] = {k: v for p in parts for k, v in p.of_examples.items()}
        self.find = cache(self._find)

    def functions(self, *names: str) -> Callable[[_F], _F]:
        return _entering(self.of_functions, names)

    def family(self, pattern: str) -> Callable[[_F], _F]:
        """Register a model for the functions whose dotted names match.

        They come after the named ones, and after the rule table.
        """
        return _entering(self.of_families, [pattern])

    def methods(self, *kinds: str) -> Callable[[_F], _F]:
        return _entering(self.of_methods, kinds)

    def attributes(self, *kinds: str) -> Callable[[_F], _F]:
        return _entering(self.of_attributes, kinds)

    def inherited(self, *bases: str) -> Callable[[_F], _F]:
        """Register the attributes that a module of the checked code inherits from a library's class of this name."""
        return _entering(self.of_inherited, bases)

    def iteration(self, *kinds: str) -> Callable[[_F], _F]:
        return _entering(self.of_iteration, kinds)

    def contents(self, *kinds: str) -> Callable[[_F], _F]:
        """Register what `On` holds to its device in objects whose attributes do not show it."""
        return _entering(self.of_contents, kinds)

    def examples(self, pattern: str) -> Callable[[_F], _F]:
        """Register how to make any object that is on a given device, for the classes whose dotted names match."""
        return _entering(self.of_examples, [pattern])

    def _find(self, name: str) -> FunctionModel | None:
        return next((model for pattern, model in self.of_families.items() if re.fullmatch(pattern, name)), None)
