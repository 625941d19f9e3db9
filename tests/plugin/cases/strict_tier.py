"""Where the strict tier's types make mypy report a fault, the checker does not repeat it."""

from dataclasses import dataclass
from typing import Generic, assert_type

import torch

from typeddev.strict import Cpu, Cuda, Dev, Tensor


@dataclass
class Batch(Generic[Dev]):
    tokens: Tensor[Dev]


def same(x: Tensor[Dev], y: Tensor[Dev]) -> None: ...
def on_host(x: Tensor[Cpu]) -> None: ...


def faults(gpu: Tensor[Cuda], cpu: Tensor[Cpu]) -> Tensor[Cuda]:
    print(gpu + cpu)  # error: operator
    print(gpu + cpu)  # type: ignore[operator]
    on_host(gpu)  # error: arg-type
    same(gpu, cpu)  # error: misc
    gpu.numpy()  # error: call-arg
    gpu.numpy()  # type: ignore[call-arg]
    gpu.grad = cpu  # error: assignment
    gpu[[0, 1]] = cpu  # error: assignment
    return cpu  # error: return-value


def keeps_its_arguments(batch: Batch[Cuda]) -> None:
    assert_type(batch.tokens, Tensor[Cuda])


def beyond_the_types(gpu: Tensor[Cuda], cpu: Tensor[Cpu]) -> None:
    torch.cat([gpu, cpu])  # error: device-mismatch
