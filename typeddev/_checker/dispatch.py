"""The handler of each kind of syntax node."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from typeddev._checker.values import UNKNOWN, Value

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_Handler = TypeVar("_Handler", bound=Callable[..., Any])

# Syntax without a handler, such as that of a newer Python, is unknown and has no effect.
EXPRESSIONS: dict[type, Callable[[Run, Any], Value]] = defaultdict(lambda: lambda run, node: UNKNOWN)
STATEMENTS: dict[type, Callable[[Run, Any], bool]] = defaultdict(lambda: lambda run, node: True)


def handles(*kinds: type[ast.AST]) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        for kind in kinds:
            (EXPRESSIONS if issubclass(kind, ast.expr) else STATEMENTS)[kind] = handler
        return handler

    return register
