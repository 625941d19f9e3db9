"""A body that is generic in `Dev` must be right for every device, so it cannot touch outer tensors."""

from typing import Literal, TypeVar

import typeddev.strict as ts
from typeddev.strict import Cpu, Cuda, Dev, Device, Tensor, cpu, cuda, nn

Other = TypeVar("Other")

first = ts.ones(3, device=cuda(0))


def shard(device: Device[Dev]) -> Tensor[Cpu]:
    local = ts.ones(3, device=device)
    local * first  # error
    first * local  # error
    ts.maximum(local, first)  # error
    local + ts.ones(3, device=cpu())  # error
    local.numpy()  # error
    return local  # error


for index in range(10):
    shard(cuda(index))


def two_devices(x: Tensor[Dev], y: Tensor[Other]) -> Tensor[Dev]:
    x @ y  # error
    return y  # error


def ignores_its_device(device: Device[Dev]) -> Tensor[Dev]:
    return ts.ones(3, device=cuda())  # error


def numbered(x: Tensor[Cuda[Literal[0]]], y: Tensor[Cuda[Literal[1]]]) -> None:
    x + y  # error


class Stray(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.head = nn.Linear(3, 3, device=cpu())  # plugin only: the types show this where it is used
        self.register_buffer("shift", ts.zeros(3, device=cpu()))  # error

    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return self.head(x)  # error
