"""Why a tensor is where it is."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from typeddev._checker.report import Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located

LOADED = "is loaded at {place}"


class Origin(NamedTuple):
    file: ParsedFile
    node: Located
    why: str  # a predicate with "{place}" in it: "is made at {place} without a device"
    serial: int  # later origins have greater numbers
    in_scope: dict[str, Any] | None = None  # the latest variables, where adding `device=` to `node` would help
    is_default: bool = False  # nothing chose the device
    plain_attribute: str = ""  # the attribute of a module that it was left behind in
    store: tuple[ParsedFile, ast.stmt] | None = None  # the statement that assigned it to that attribute directly
    remedy: str = ""  # what to do about it, where that is not to move the tensor

    @property
    def span(self) -> Span:
        return self.file.span(self.node)

    @property
    def is_omission(self) -> bool:
        """Tell whether a factory was given neither a device nor a generator, which would tie it to the CPU."""
        keywords = self.node.keywords if isinstance(self.node, ast.Call) else ()
        return self.in_scope is not None and all(keyword.arg != "generator" for keyword in keywords)

    @property
    def names_cpu(self) -> bool:
        """Tell whether the CPU is asked for in so many words, as by `.cpu()` or `device="cpu"`."""
        given = (
            [*self.node.args, *(each.value for each in self.node.keywords)] if isinstance(self.node, ast.Call) else []
        )
        spelled = (syntax.argument(each, 0) if syntax.last_name(each) == "device" else each for each in given)
        return syntax.last_name(self.node) == "cpu" or any(getattr(each, "value", None) == "cpu" for each in spelled)

    @property
    def is_empty(self) -> bool:
        """Tell whether it makes a tensor with no elements, as `torch.empty((n, 0))` and `torch.Tensor([])` do."""
        first = syntax.argument(self.node, 0)
        if syntax.last_name(self.node) in ("Tensor", "tensor"):
            return first is None or (isinstance(first, ast.List) and not first.elts)
        sizes = getattr(first, "elts", [first]) if syntax.last_name(self.node) in ("empty", "zeros") else ()
        return any(getattr(size, "value", None) == 0 for size in sizes)
