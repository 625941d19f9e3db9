"""Correct code, on which no type checker may report anything without the plugin. It also runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar, assert_type

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import typeddev as td
from typeddev import Cpu, Cuda, Dev, Device, DeviceLike, Mps, Scalar, Tensor

Other = TypeVar("Other")
Image: TypeAlias = Tensor[Cuda]


@td.checked
def attend(q: Tensor[Dev], k: Tensor[Dev], mask: Tensor[Dev] | None = None) -> Tensor[Dev]:
    scores = q @ k.transpose(-1, -2)
    return F.softmax(scores if mask is None else scores * mask, dim=-1)


def causal_mask(n: int, device: DeviceLike[Dev]) -> Tensor[Dev]:
    return td.ones(n, n, device=device).tril()


def move(x: Tensor[Dev], device: Device[Other]) -> Tensor[Other]:
    x = x.to(device)
    return x.relu()


def upload(x: Tensor[Cpu | Mps], gain: Scalar[Cpu]) -> Tensor[Cuda[Literal[1]]]:
    return td.assert_device(x.cuda(1) * gain, Cuda[Literal[1]])


def mean(x: Tensor[Dev], anything: Tensor) -> float:
    td.assert_same_device(x, anything)
    return float(x.mean())


def rows(x: "Tensor[Dev]", apply: Callable[[Tensor[Dev]], Tensor[Dev]]) -> Iterator[Tensor[Dev]]:
    yield from map(apply, x.unbind())


@td.checked
@dataclass
class Batch(Generic[Dev]):
    tokens: Tensor[Dev]
    lengths: Tensor[Cpu]


class Pair(NamedTuple):
    image: Image
    label: Tensor[Cpu]


class Block(nn.Module, Generic[Dev]):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, width)

    @td.checked
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return F.relu(self.proj(x)) + td.arange(x.shape[-1], device=x)


def restore(path: str, model: Block[Cuda]) -> None:
    model.load_state_dict(td.load(path, device=td.cuda()))


x = td.randn(2, 4, device=td.cpu())
block: Block[Cpu] = Block(4)
batch: Batch[Cpu] = Batch(block(x), td.full((2,), 4, device="cpu", dtype=torch.long))
assert_type(attend(x, batch.tokens, causal_mask(2, x.device)), torch.Tensor)
assert_type(td.init(nn.Linear, device="cpu")(4, out_features=4), nn.Linear)
assert_type(td.assert_device(x, Cpu), torch.Tensor)
assert_type(td.move_like(td.zeros(x.shape, device=x), x), torch.Tensor)
assert_type(td.randint(9, (2,), generator=torch.Generator(), device=x), torch.Tensor)
assert_type(td.from_numpy(np.ones(2), device=x) + td.tensor([1.0], device=x), torch.Tensor)
assert [finding.path for finding in td.audit(block)] == []


def normed(x: Tensor[Dev], norm: td.On[nn.LayerNorm, Dev]) -> Tensor[Dev]:
    assert_type(norm, nn.LayerNorm)
    return x * norm.weight
