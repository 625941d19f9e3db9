"""Creating and moving tensors so that a recorded graph names no device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def is_recording() -> bool:
    return False


def create(
    name: str, make: Callable[..., torch.Tensor], reference: torch.Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> torch.Tensor:
    return make(*args, device=reference.device, **kwargs)


def move_like(x: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """`x` on the device of `reference`, with its dtype unchanged."""
    return x.type_as(reference.new_empty(0, dtype=x.dtype))
