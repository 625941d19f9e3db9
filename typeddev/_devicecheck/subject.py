"""The call that is checked, and the ways in which it can be run."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from typeddev._devicecheck import copies
from typeddev._simulator.core.tags import CPU

__tracebackhide__ = True

Name = int | str  # of an argument: its position, or its keyword


class Way(NamedTuple):
    """How a call is run."""

    is_flipped: bool = False  # in evaluation if the module is in training, and the reverse
    has_backward: bool = False
    tracks_inputs: bool = False  # the floating-point arguments require gradients


@dataclass
class Subject:
    target: Callable[..., Any]
    arguments: dict[Name, Any]
    on_host: set[Name] = field(default_factory=set)  # the arguments that a GPU user keeps on the CPU

    @classmethod
    def of(cls, target: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Subject:
        """Take a copy of a call, which later changes to the originals do not reach."""
        if isinstance(target, functools.partial):
            return cls.of(target.func, (*target.args, *args), {**target.keywords, **kwargs})
        arguments: dict[Name, Any] = dict((*enumerate(args), *kwargs.items()))
        return cls(*copies.twin((target, arguments)))

    @property
    def name(self) -> str:
        return str(getattr(self.target, "__qualname__", type(self.target).__name__)).rpartition("<locals>.")[2]

    @property
    def function(self) -> Callable[..., Any]:
        """The function or the method whose signature the arguments fit."""
        return self.target.forward if isinstance(self.target, nn.Module) else self.target

    def parameter_of(self, name: Name) -> str:
        """Name the parameter that takes an argument, or give nothing if the signature does not tell."""
        if isinstance(name, str):
            return name
        try:
            parameter = list(inspect.signature(self.function).parameters.values())[name]
        except (IndexError, TypeError, ValueError):
            return ""
        return parameter.name

    def arguments_on(self, device: str, way: Way) -> dict[Name, Any]:
        """Copy the arguments to where a user of this device has them."""
        moving = {name: value for name, value in self.arguments.items() if name not in self.on_host}
        staying = {name: value for name, value in self.arguments.items() if name in self.on_host}
        copied = copies.moved(moving, device) | copies.moved(staying, CPU)
        for name, value in moving.items():
            if isinstance(value, str) and value == CPU and self.parameter_of(name) == "device":
                copied[name] = device
        for tensor in copies.tensors(copied) if way.tracks_inputs else ():
            if tensor.is_floating_point() and tensor.is_leaf:
                tensor.requires_grad_()
        return {name: copied[name] for name in self.arguments}


def module_of(target: object) -> nn.Module | None:
    """Give the module that a target is, or is a method of."""
    owner = target.__self__ if isinstance(target, MethodType) else target
    return owner if isinstance(owner, nn.Module) else None


def split(arguments: dict[Name, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Give the positional arguments and the keyword arguments."""
    args = tuple(value for name, value in arguments.items() if isinstance(name, int))
    return args, {name: value for name, value in arguments.items() if isinstance(name, str)}


def backward(result: Any) -> None:
    """Run the backward pass from each tensor of a result, and leave no gradient behind."""
    outputs = [each for each in copies.tensors(result) if each.grad_fn is not None and each.layout is torch.strided]
    # A function may use a global model, which no copy stands in for.
    before = [(leaf, leaf.grad) for leaf in _leaves(outputs)]
    try:
        for leaf, _ in before:
            leaf.grad = None
        if outputs:
            torch.autograd.backward([each.sum().real for each in outputs])
    finally:
        for leaf, gradient in before:
            leaf.grad = gradient


def _leaves(outputs: list[Tensor]) -> Iterator[Tensor]:
    pending: list[Any] = [output.grad_fn for output in outputs]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                yield node.variable
            pending += (earlier for earlier, _ in node.next_functions)
