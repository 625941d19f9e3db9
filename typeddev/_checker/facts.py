"""What a function's decorators and annotations say, which may depend on other files."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import TYPE_CHECKING

from typeddev._checker import outlines, specs
from typeddev._checker.specs import ANY, Spec
from typeddev._checker.values import Function, Ref

if TYPE_CHECKING:
    from typeddev._checker.check import Check

_BINDINGS = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "functools.cached_property": "property",
}
# Decorators that leave arguments and results where they are.
_TRANSPARENT = re.compile(
    r"torch\.(no_grad|enable_grad|inference_mode|autocast|compile|compiler\..*|jit\..*|amp\..*|cuda\.amp\..*|fx\.wrap)"
    r"|functools\.(wraps|lru_cache|cache)|abc\.abstractmethod|typing\.(override|final|no_type_check)"
    r"|typeddev\.(checked|guard)|jaxtyping\.jaxtyped|(beartype\.)+beartype|typeguard\.typechecked|pytest\.mark\..*"
)


class Facts:
    def __init__(self, function: Function, check: Check) -> None:
        node = self._node = function.node
        self._scope, self._check = function.scope, check
        self.outline = outlines.of_function(function.scope.unit, node)
        self.binding = ""
        self.is_transparent = True
        for decorator in getattr(node, "decorator_list", ()):
            value = check.resolve(decorator.func if isinstance(decorator, ast.Call) else decorator, function.scope)
            name = value.name if isinstance(value, Ref) else ""
            self.binding = _BINDINGS.get(name, self.binding)
            self.is_transparent &= name in _BINDINGS or bool(_TRANSPARENT.fullmatch(name))

    @cached_property
    def specs(self) -> dict[str, Spec]:
        """Of the annotated parameters, and of "return"."""
        arguments = self._node.args
        everything = [*self.outline.named, *filter(None, (arguments.vararg, arguments.kwarg))]
        nodes = {a.arg: a.annotation for a in everything} | {"return": getattr(self._node, "returns", None)}
        parsed = {name: specs.parse(self._check, node, self._scope) for name, node in nodes.items() if node}
        return {name: spec for name, spec in parsed.items() if spec is not ANY}

    @cached_property
    def has_contract(self) -> bool:
        return any(spec.is_contract for spec in self.specs.values())
