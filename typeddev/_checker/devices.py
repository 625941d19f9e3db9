"""What the checker can know of a device. `None` stands for an unknown one, which fits anywhere."""

from __future__ import annotations

import ast
import re
from functools import cache
from typing import TypeAlias

from typeddev._checker.report import Span

_DEVICE_STRING = re.compile(r"(cpu|cuda|mps|xpu|meta)(?::(\d+))?")


class Fixed:
    """One of a set of devices, such as "cpu", "cuda:1" or "cuda" (any index). Made by `fixed`, so `is` compares."""

    __slots__ = ("options",)

    def __init__(self, options: frozenset[str]) -> None:
        self.options = options

    @property
    def kind(self) -> str | None:
        kinds = {option.partition(":")[0] for option in self.options}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def is_gpu(self) -> bool:
        return "cpu" not in self.options and "meta" not in self.options

    def overlaps(self, other: Fixed) -> bool:
        return any(
            a == b or a == b.partition(":")[0] or b == a.partition(":")[0] for a in self.options for b in other.options
        )


class Declared:
    """A type variable. One check makes one for each name."""

    __slots__ = ("bound", "name")

    def __init__(self, name: str, bound: Fixed | None = None) -> None:
        self.name = name
        self.bound = bound


class Symbol:
    """A device that the code does not fix. Evidence gathers on it while one function is followed."""

    __slots__ = ("blame", "cause", "hot", "is_offered", "is_side_input", "name", "parent", "solid", "varying")

    def __init__(self, name: str, *, hot: bool = False, solid: bool = False) -> None:
        self.name = name  # a noun phrase: "the module's device"
        self.hot = hot  # it may be a GPU
        self.solid = solid  # what lives there is known to be a tensor
        self.varying = False  # it changes with each turn of a loop that is still running
        self.is_side_input = False  # a later argument of `forward`, which callers may keep on the CPU on purpose
        self.is_offered = False  # a parameter that is annotated as a tensor, and so open to any tensor
        self.parent: Symbol | None = None  # the device of the container that this was taken from
        self.cause: ast.AST | None = None  # the test or loop variable that chose it
        self.blame: tuple[Span, str] | None = None  # where an annotation would pin it down


Where: TypeAlias = Fixed | Declared | Symbol | None


@cache
def _intern(options: frozenset[str]) -> Fixed:
    return Fixed(options)


def fixed(*options: str) -> Fixed:
    return _intern(frozenset(options))


CPU = fixed("cpu")
CUDA = fixed("cuda")
META = fixed("meta")


def parse(text: str) -> Fixed | None:
    match = _DEVICE_STRING.fullmatch(text)
    if not match:
        return None
    return fixed(text if match[1] in ("cuda", "xpu") else match[1])


def may_be_gpu(where: Where) -> bool:
    if isinstance(where, Symbol):
        return where.hot or may_be_gpu(where.parent)
    if isinstance(where, Declared):
        return where.bound is not CPU
    return where is not None and where.is_gpu


def differ(a: Where, b: Where) -> bool:
    """Whether two devices can be told apart without further evidence about a symbol."""
    if a is b or a is None or b is None:
        return False
    if isinstance(b, Fixed):
        a, b = b, a
    if not isinstance(a, Fixed):
        return isinstance(a, Declared) and isinstance(b, Declared)
    if isinstance(b, Fixed):
        return not a.overlaps(b)
    if isinstance(b, Declared):
        return b.bound is None or not a.overlaps(b.bound)
    return b.varying and all(":" in option for option in a.options)


def describe(where: Where) -> str:
    if isinstance(where, Fixed):
        return " or ".join(f'"{option}"' for option in sorted(where.options))
    if isinstance(where, Declared):
        return f'"{where.name}"'
    return where.name if where else "an unknown device"


def spell(where: Where) -> str:
    """As it would stand between the brackets of `Tensor[...]`."""
    if isinstance(where, Fixed):
        parts = (option.partition(":") for option in sorted(where.options))
        return " | ".join(f"{kind.title()}[Literal[{index}]]" if index else kind.title() for kind, _, index in parts)
    if isinstance(where, Declared):
        return where.name
    if where is None:
        return "<unknown>"
    followed = re.fullmatch(r'the device of "(.*)"', where.name)
    return f"{followed[1]}.device" if followed else "<" + where.name.replace('"', "") + ">"
