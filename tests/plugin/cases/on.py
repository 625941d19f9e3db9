"""To mypy, `On[T, X]` is `T`, and a module's class may name `Dev` without being generic."""

from typing import Any, TypeVar, assert_type

import torch
from torch import nn

from typeddev import Cpu, Dev, On, Tensor

T = TypeVar("T")
Batch = On[dict[str, Any], Dev]


def labelled(item: On[T, Dev]) -> tuple[On[T, Dev], Batch[Dev]]:
    return item, {}


layer, labels = labelled(nn.Linear(2, 2))
assert_type(layer, nn.Linear)
assert_type(labels, dict[str, Any])


class Scaled(nn.Module):
    gain: Tensor[Dev]
    norm: On[nn.LayerNorm, Dev]

    def width(self, batch: Batch[Cpu]) -> int:
        gain: Tensor[Dev] = self.gain
        assert_type(gain, torch.Tensor)
        assert_type(self.norm, nn.LayerNorm)
        return len(gain)


class Record:
    gain: Tensor[Dev]  # error: valid-type
