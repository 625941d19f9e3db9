"""Letting an alias such as `Batch = dict[str, Tensor[Dev]]` be subscripted, as type checkers allow.

Python does not look for an alias's variables inside a class, which `Tensor[Dev]` is. Everywhere but in an alias, it
must be one: see `phantom`.
"""

from __future__ import annotations

import dis
import functools
import operator
from types import FrameType, GenericAlias
from typing import Any, TypeVar

from typeddev._runtime.device_types import registries, specs

_COMBINING = ("BINARY_SUBSCR", "BINARY_OP")
_OF_A_TYPE = ("LOAD_", "BUILD_TUPLE", "BUILD_LIST", "CACHE", "EXTENDED_ARG", "NOP", *_COMBINING)
_NAMING = ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF")


class InAlias(GenericAlias):
    """Stands for a class such as `Tensor[Dev]`, which is its origin, and shows Python the variables."""

    def __getitem__(self, arguments: Any) -> Any:
        (argument,) = super().__getitem__(arguments).__args__
        return in_alias(self._bare[argument])

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__origin__)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._bare, self._argument)

    def __repr__(self) -> str:
        return repr(self.__origin__)


@functools.cache
def in_alias(phantom: Any) -> Any:
    """The form that a subscripted phantom takes inside an alias."""
    if not parameters_of(phantom._argument):
        return phantom
    annotation = InAlias(phantom, (phantom._argument,))
    registries.register(annotation)
    return annotation


def is_inside_alias(frame: FrameType) -> bool:
    """Whether the value that the frame is computing becomes part of a larger type, which is then given a name."""
    code = frame.f_code.co_code
    above, is_part = 0, False  # `above` counts what lies on the stack over the value, or over the type that holds it
    for offset in range(frame.f_lasti + 2, len(code), 2):
        operation, name = code[offset], dis.opname[code[offset]]
        if not name.startswith(_OF_A_TYPE):
            return is_part and name.startswith(_NAMING)
        is_part |= name in _COMBINING and above <= 1
        argument = code[offset + 1] if operation >= dis.HAVE_ARGUMENT else None
        above = max(0, above + dis.stack_effect(operation, argument))
    return False


def parameters_of(annotation: Any) -> tuple[Any, ...]:
    """The variables that are left open in an annotation. A bare generic class has none."""
    if isinstance(annotation, TypeVar):
        return (annotation,)
    is_bare = isinstance(annotation, (type, *specs.ALIAS_TYPES)) and not hasattr(annotation, "__origin__")
    return () if is_bare else getattr(annotation, "__parameters__", ())
