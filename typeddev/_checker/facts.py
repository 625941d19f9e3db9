"""What is known of a function without following its body."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import TYPE_CHECKING

from typeddev._checker import annotations
from typeddev._checker.annotations import ANY, Spec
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
_PLACES = re.compile(r"torch\.|\btd\.|\bnn\.|\.to\(|cuda|\.cpu\(|\.numpy\(|device|Loader|setattr|np\.")
_CHANGES = re.compile(
    r"\.to\(|\.cuda\(|\.cpu\(|setattr|\.data\b|\] *=|\.\w+ *=[^=]|\.(append|extend|update|pop|insert)\("
)


class Facts:
    def __init__(self, function: Function, check: Check) -> None:
        node = self._node = function.node
        self._scope, self._check = function.scope, check
        arguments = node.args
        self.positional = [*arguments.posonlyargs, *arguments.args]
        self.named = [*self.positional, *arguments.kwonlyargs]
        self.defaults = dict(
            zip(reversed([a.arg for a in self.positional]), reversed(arguments.defaults), strict=False)
        )
        self.defaults.update((a.arg, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if d)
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
        everything = [*self.named, *filter(None, (arguments.vararg, arguments.kwarg))]
        nodes = {a.arg: a.annotation for a in everything} | {"return": getattr(self._node, "returns", None)}
        parsed = {name: annotations.parse(self._check, node, self._scope) for name, node in nodes.items() if node}
        return {name: spec for name, spec in parsed.items() if spec is not ANY}

    @cached_property
    def has_contract(self) -> bool:
        return any(spec.is_contract for spec in self.specs.values())

    @cached_property
    def text(self) -> str:
        return self._scope.unit.source(self._node)

    @cached_property
    def places(self) -> bool:
        """Whether it may make or place a tensor by itself."""
        return bool(_PLACES.search(self.text))

    @cached_property
    def changes_arguments(self) -> bool:
        return bool(_CHANGES.search(self.text))

    @cached_property
    def is_generator(self) -> bool:
        return bool(re.search(r"^[^#\n]*\byield\b", self.text, re.MULTILINE)) and any(
            isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(self._node)
        )

    @cached_property
    def is_stub(self) -> bool:
        """Whether its body says nothing, as that of an abstract method or a protocol."""
        body = self._node.body
        return isinstance(body, list) and all(
            isinstance(s, ast.Pass | ast.Raise) or (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            for s in body
        )
