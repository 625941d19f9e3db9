"""The tests that the present flow stands under, and when they excuse a mix of devices."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import NamedTuple

_CPU_OR_GPU = re.compile(r"cuda|gpu|cpu|accelerator|(?<![a-z])host", re.IGNORECASE)
_PLACEMENT = re.compile(_CPU_OR_GPU.pattern + r"|device|mps|xpu|xla|[nth]pu(?![a-z])|meta|offload", re.IGNORECASE)
_COMMON_WORDS = frozenset({"self", "args", "len", "isinstance", "torch"})


class Guard(NamedTuple):
    test: ast.expr
    reads_device: bool  # its value tells whether some tensor is on the CPU
    serial: int  # origins with a greater number arose under it
    outer: Guard | None

    @property
    def is_about_placement(self) -> bool:
        return self.reads_device or _mentions_placement(self.test)


def excuses(guard: Guard | None, causes: list[ast.AST]) -> bool:
    """Whether a branch that was taken may rule out the placement: it tests devices, or shares a name with a cause."""
    linked = {word for cause in causes for word in _words(cause)} - _COMMON_WORDS
    while guard:
        if guard.reads_device:
            return True
        if any(word in linked or _CPU_OR_GPU.search(word) for word in _words(guard.test, texts=True)):
            return True
        guard = guard.outer
    return False


def are_linked(a: ast.AST | None, b: ast.AST | None) -> bool:
    """Whether the outcome of one test may follow from that of the other."""
    return a is not None and b is not None and not (set(_words(a)) - _COMMON_WORDS).isdisjoint(_words(b))


@lru_cache(maxsize=4096)
def _mentions_placement(test: ast.expr) -> bool:
    return bool(_PLACEMENT.search(" ".join(_words(test, texts=True))))


def _words(test: ast.AST, texts: bool = False) -> list[str]:
    words = []
    for node in ast.walk(test):
        if isinstance(node, ast.Name):
            words.append(node.id)
        elif isinstance(node, ast.Attribute):
            words.append(node.attr)
        elif texts and isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.append(node.value)
    return words
