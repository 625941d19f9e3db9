"""Which of a class's type variables stand for devices, and which for its own."""

from __future__ import annotations

import inspect
import re
from typing import Any, TypeVar

from typeddev._runtime.checking.attributes import declared_by
from typeddev._runtime.device_types.scope import annotations_of
from typeddev._runtime.device_types.types import Dev

# Annotations are searched as text, in which form they need not be resolved. The last is how `On` prints.
_BEFORE_A_DEVICE = r"\b(Tensor|Scalar|Device|DeviceLike)\[([\w.]+ \| )*|\bOn\[[^\n]*, |\bPlacement\(argument=\W?"


def device_variables(cls: type) -> list[Any]:
    """Those of the class's parameters that its annotations use as devices. `Dev` counts even if it is no parameter."""
    parameters = getattr(cls, "__parameters__", ())
    if not isinstance(parameters, tuple) or parameters in ((), (Dev,)):
        return [Dev]
    methods = [annotations_of(member) for member in vars(cls).values() if inspect.isfunction(member)]
    text = "\n".join(str(annotation) for written in (declared_by(cls), *methods) for annotation in written.values())
    return [
        variable
        for variable in dict.fromkeys((*parameters, Dev))
        if (variable is Dev and Dev in parameters)
        or re.search(rf"({_BEFORE_A_DEVICE})(\w+\.)*{variable.__name__}\b", text)
    ]


def own_variable(cls: type) -> Any:
    """The variable for an object's own device: `Dev`, unless the class uses a single other one in its place."""
    used = device_variables(cls) or getattr(cls, "__parameters__", [])
    return used[0] if len(used) == 1 and isinstance(used[0], TypeVar) else Dev
