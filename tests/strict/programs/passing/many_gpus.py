"""Any number of GPUs, with no type for each: one generic body runs once for each device."""

from typing import Final, assert_type

import torch

import typeddev.strict as ts
from typeddev.strict import Cpu, Cuda, Dev, Device, Tensor, cpu, cuda

MAIN: Final = 0
weights = assert_type(ts.ones(3, device=cuda(MAIN)), Tensor[Cuda])


def shard(device: Device[Dev]) -> Tensor[Cpu]:
    local = ts.ones(3, device=device)
    return (local * weights.to(device)).cpu()


total = ts.zeros(3, device=cpu())
for index in range(10):
    total += shard(cuda(index % torch.cuda.device_count()))
assert total.tolist() == [10.0, 10.0, 10.0]

for literal in (0, 1):
    assert_type(cuda(literal), Device[Cuda])

# A device that is chosen at run time goes through the same kind of body.
chosen: Device[object] = ts.device("cuda" if torch.cuda.is_available() else "cpu")
assert shard(chosen).sum().item() == 3
