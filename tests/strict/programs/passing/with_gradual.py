"""Strict and gradual code call each other."""

from typing import assert_type

import torch

import typeddev as td
import typeddev.strict as ts
from typeddev import Cuda, Dev


def gradual(x: td.Tensor[Dev], device: td.Device[Dev]) -> td.Tensor[Dev]:
    return torch.relu(x) + td.ones(3, device=device)


def strict(x: ts.Tensor[Dev]) -> ts.Tensor[Dev]:
    return ts.assert_device(gradual(x, x.device), x.device) * 2


@td.checked
def entry(x: td.Tensor[Cuda]) -> td.Tensor[Cuda]:
    return strict(ts.assert_device(x, Cuda))


assert_type(strict(ts.ones(3, device=ts.cuda())), ts.Tensor[Cuda])
assert entry(td.ones(3, device="cuda")).tolist() == [4.0, 4.0, 4.0]
