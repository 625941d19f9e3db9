"""What the generated programs import. The checker reads this file, and the oracle runs it."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from typeddev import Cpu, Dev, Device, Scalar, Tensor

Other = TypeVar("Other")


def twice(value: Any) -> Any:
    return value + value


def pick(flag: Any, first: Any, second: Any) -> Any:
    if flag:
        return first
    return second


def push(items: Any, value: Any) -> None:
    items.append(value)


def send(module: Any, device: Any) -> None:
    module.to(device)


def fail_if(flag: bool) -> None:
    if flag:
        raise KeyError


def mix(first: Tensor[Dev], second: Tensor[Dev]) -> Tensor[Dev]:
    return first * second


def follow(value: Tensor[Other], reference: Tensor[Dev]) -> Tensor[Dev]:
    return value.to(reference.device)


def scale(value: Tensor[Dev], factor: Scalar[Cpu]) -> Tensor[Dev]:
    return value * factor


def make(device: Device[Dev] | None = None) -> Tensor[Dev]:
    return torch.ones(2, 2, device=device)


def total(items: list[Tensor[Dev]]) -> Tensor[Dev]:
    return sum(items[1:], items[0])


def same(items: list[Tensor[Dev]]) -> list[Tensor[Dev]]:
    return items


@dataclass
class Pair(Generic[Dev]):
    left: Tensor[Dev]
    right: Tensor[Dev]

    def both(self) -> Tensor[Dev]:
        return self.left + self.right


class Box:
    def __init__(self, held: Any) -> None:
        self.held = held

    def put(self, held: Any) -> None:
        self.held = held


class Net(nn.Module, Generic[Dev]):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.Linear(2, 2)
        self.gain = nn.Parameter(torch.ones(2))
        self.last: Tensor[Dev] | None = None

    def forward(self, value: Tensor[Dev]) -> Tensor[Dev]:
        self.last = value if self.last is None else value + self.last
        result: Tensor[Dev] = self.inner(value) * self.gain
        return result


class Built(nn.Module, Generic[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(2, device=device))
        self.table = torch.ones(2, device=device)

    def forward(self, value: Tensor[Dev]) -> Tensor[Dev]:
        return value * self.gain + self.table


def run(module: Net[Dev], value: Tensor[Dev]) -> Tensor[Dev]:
    return module.forward(value)
