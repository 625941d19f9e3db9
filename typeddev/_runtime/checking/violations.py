"""A broken annotation, and its wording."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from typeddev._runtime.base.contents import spelled
from typeddev._runtime.device_types.specs import Spec

Where = tuple[Any, ...]
"""What holds a value, its name, then the steps to it: ".name" for an attribute, `(key,)` for an item.

It is put into words only when a check fails.
"""

Bindings = dict[Any, tuple[torch.device, Where]]
"""For each variable's key: its device in this call, and the value that bound it."""


class Violation(NamedTuple):
    text: str
    wrong_type: bool = False  # the value is not even the kind of thing that was annotated


def misplaced(where: Where, device: torch.device, spec: Spec, bindings: Bindings) -> Violation:
    reasons = [f"it must be on {Spec(spec.places)}"] if spec.places else []
    for variable in spec.variables:
        if variable.key in bindings:
            bound, binder = bindings[variable.key]
            reasons.append(f'{variable.name} is "{bound}" because of {describe(binder)}')
        else:
            reasons.append(f"{variable.name} must be {Spec(variable.limits)}")
    fix = "Move it with .to(device), make it there with device=, or correct the annotation"
    return Violation(f'{describe(where)} is on "{device}", but {", or ".join(reasons)}\n{fix}')


def not_a(where: Where, wanted: str, value: object) -> Violation:
    return Violation(f'{describe(where)} must be {wanted}, not "{type(value).__name__}"', wrong_type=True)


def not_scalar(where: Where, value: torch.Tensor) -> Violation:
    return Violation(f"{describe(where)} must be a 0-dim tensor, but its shape is {tuple(value.shape)}")


def describe(where: Where) -> str:
    holder, name, *steps = where
    path = "".join([spelled(step) for step in steps])
    if name:
        return f'{holder} "{name}{path}"'.lstrip()
    return f'"{path}" of {holder}' if path else str(holder)
