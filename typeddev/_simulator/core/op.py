"""One callable of torch, with everything about it that need be worked out only once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch import Tensor

from typeddev._rules.model import Operation

Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]
Handler: TypeAlias = Callable[["Op", Args, Kwargs], Any]


@dataclass(slots=True)
class Op:
    func: Callable[..., Any]
    name: str  # "torch.add", "Tensor.add", "Tensor.device", "Tensor.grad="
    base: str  # the last part of the name, as ATen spells it: "add", "add_", "linalg_cross"
    rule: Operation | None
    handler: Handler  # runs it on the simulated machine
    is_inert: bool = False  # touches no device and makes no tensor
    is_silent: bool = False  # asks or sets something, and so is no part of a trace
    is_python: bool = False  # written in Python, out of other torch calls
    is_opened: bool = False  # the simulator follows those calls, instead of judging it whole
    is_plain: bool = True  # with all operands on one device, it is legal and its results are there too
    is_factory: bool = False  # obeys the default device
    is_random: bool = False
    is_extension: bool = False  # registered from outside torch
    is_higher_order: bool = False  # takes functions, as `torch.cond` does
    lacking: dict[torch.dtype, str] = field(default_factory=dict)  # the dtypes that CUDA's kernel lacks, and its name
    # For each mix of devices that has been judged, the position of the operand that its results follow, if it is legal.
    leads: dict[tuple[Any, ...], int | None] = field(default_factory=dict, init=False)


def argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Any = None) -> Any:
    return args[position] if position < len(args) else kwargs.get(name, default)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for member in value:
            if type(member) is Tensor:
                yield member
            elif not isinstance(member, (int, float, str)):
                yield from tensors_in(member)


def named_tensors(args: Args, kwargs: Kwargs) -> list[tuple[str, Tensor]]:
    named = []
    for key, value in (*enumerate(args, 1), *kwargs.items()):
        if isinstance(value, (Tensor, list, tuple)):
            name = key if isinstance(key, str) else f"argument {key}"
            if isinstance(value, Tensor):
                named.append((name, value))
            else:
                named += [(f"{name}[{position}]", tensor) for position, tensor in enumerate(tensors_in(value))]
    return named
