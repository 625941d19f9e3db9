"""Keeping our bookkeeping out of `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import torch

_F = TypeVar("_F", bound=Callable[..., Any])


def untraced(function: _F) -> _F:
    """Have Dynamo run the function while it compiles, and keep the result as a constant.

    `torch.compiler.assume_constant_result` sets the same mark, but it imports Dynamo, which takes seconds.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def keep_whole(function: Callable[..., Any]) -> Callable[[], bool]:
    """Call the result under Dynamo, before it meets `function`, to have that recorded as one step and not traced."""
    return untraced(lambda: torch.compiler.allow_in_graph(function) is not None)  # type: ignore[no-untyped-call]


def is_dynamos(frame: FrameType) -> bool:
    """Whether the frame runs Dynamo's own code, as when it works out a constant."""
    return str(frame.f_globals.get("__name__")).startswith("torch._dynamo.")


def tensor_being_tested(caller: FrameType) -> torch.Tensor | None:
    """Dynamo answers `isinstance` with `issubclass`. If that is the caller, this is its stand-in for the tensor."""
    if not is_dynamos(caller):
        return None
    value = caller.f_locals.get("example_val")
    return value if isinstance(value, torch.Tensor) else None
