"""Keeping our bookkeeping out of `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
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
