"""Modules, layers and containers, and devices kept in attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, assert_type

import torch

import typeddev.strict as ts
from typeddev.strict import Cpu, Cuda, Dev, Device, Tensor, cpu, cuda, nn


class Scaled(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.gain = nn.Parameter(ts.ones(3, device=device))
        self.shift = nn.Buffer(ts.zeros(3, device=device))
        self.extra = nn.ParameterList([nn.Parameter(ts.ones(3, device=device))])
        self.heads = nn.ModuleDict({"main": nn.Linear(3, 3, device=device)})

    def forward(self, x: Tensor[Dev], *, power: int = 1) -> Tensor[Dev]:
        return self.heads["main"](x * self.gain**power + self.shift) + self.extra[0]


class Square(nn.Module[Any]):
    """It holds no tensor, so it follows its input."""

    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return x * x


@dataclass
class Job(Generic[Dev]):
    device: Device[Dev]
    model: Scaled[Dev]


gpu = ts.ones(3, 3, device=cuda())
host = ts.ones(3, 3, device=cpu())

model = assert_type(Scaled(cuda()), Scaled[Cuda])
assert_type(model(gpu, power=2), Tensor[Cuda])
assert_type(model.eval().to(ts.float32).to(cuda())(gpu), Tensor[Cuda])
assert_type(Square()(gpu), Tensor[Cuda])
assert_type(Square()(host), Tensor[Cpu])
assert_type(Job(cuda(), model).device, Device[Cuda])
as_function: Callable[[Tensor[Cuda]], Tensor[Cuda]] = model
as_plain: torch.nn.Module = model

assert_type(nn.Linear(3, 3, device=cuda()), nn.Linear[Cuda])
assert_type(nn.Conv1d(3, 3, 1, device=cuda())(gpu), Tensor[Cuda])
assert_type(nn.BatchNorm1d(3, device=cpu())(host), Tensor[Cpu])
assert_type(nn.Dropout(0.1)(gpu), Tensor[Cuda])
assert_type(nn.MaxPool1d(2)(gpu), Tensor[Cuda])
assert_type(nn.CrossEntropyLoss()(gpu, gpu), Tensor[Cuda])
assert_type(nn.CrossEntropyLoss(weight=gpu[0])(gpu, gpu), Tensor[Cuda])
assert_type(nn.Sequential(nn.ReLU(), nn.Linear(3, 3, device=cuda()), Square(), model)(gpu), Tensor[Cuda])
assert_type(nn.MultiheadAttention(3, 1, device=cuda())(gpu, gpu, gpu)[0], Tensor[Cuda])
assert_type(nn.LSTM(3, 3, device=cpu())(host)[1][0], Tensor[Cpu])
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(3, 1, device=cuda()), 1, enable_nested_tensor=False)
assert_type(encoder(gpu, nn.Transformer.generate_square_subsequent_mask(3, device=cuda())), Tensor[Cuda])
assert_type(nn.Embedding.from_pretrained(gpu)(gpu.long()), Tensor[Cuda])

# A container's members say where it is.
assert_type(model.heads.main(gpu), Tensor[Cuda])
assert_type(next(model.heads.parameters()), nn.Parameter[Cuda])
assert_type(next(nn.ModuleList([model]).to(ts.float32).buffers()), Tensor[Cuda])
assert_type(next(nn.ModuleList([torch.nn.Linear(3, 3)]).parameters()), torch.nn.Parameter)
assert_type(nn.ParameterDict({"gain": model.gain}).gain, nn.Parameter[Cuda])

# The type that is expected of a result must not be taken for the type of `forward`.
hidden = gpu
hidden = model(hidden)

model(gpu).sum().backward()
for parameter in model.parameters():
    assert parameter.grad is not None
    assert_type(parameter - parameter.grad, Tensor[Cuda])

# To bring a model to another device, build it there and copy the values.
copy = Scaled(cpu())
copy.load_state_dict(model.state_dict())
assert ts.allclose(copy(host), model(gpu).cpu())
