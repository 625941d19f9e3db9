"""A model is built on meta, where it takes no memory, and is then given a device."""

from typing import assert_type

import typeddev.strict as ts
from typeddev.strict import Cpu, Cuda, Dev, Device, Meta, Tensor, cpu, cuda, meta, nn


class Encoder(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.linear = nn.Linear(3, 3, device=device)

    def forward(self, x: Tensor[Dev], scale: float = 1.0) -> Tensor[Dev]:
        return self.linear(x) * scale


def empty_on(device: Device[Dev]) -> Encoder[Dev]:
    return Encoder(meta()).to_empty(device=device)


def load(trained: Encoder[Cpu], device: Device[Dev]) -> Encoder[Dev]:
    model = Encoder(meta())
    model.load_state_dict(trained.state_dict(), assign=True)
    model = model.to(device=device, dtype=ts.float32)
    model(ts.ones(3, device=device))
    return model.eval()


gpu = ts.ones(3, 3, device=cuda())

assert_type(empty_on(cuda()).linear, nn.Linear[Cuda])
assert_type(load(Encoder(cpu()), cuda())(gpu), Tensor[Cuda])
assert_type(Encoder(meta()).to(meta()), Encoder[Meta])

declared: Encoder[Cuda] = Encoder(meta()).to_empty(device=cuda())
assert_type(declared(gpu), Tensor[Cuda])

undeclared = Encoder(meta()).to_empty(device=cuda())
assert_type(undeclared(gpu, scale=2.0), Tensor[Cuda])
assert_type(next(undeclared.parameters()), nn.Parameter[Cuda])
undeclared.linear.reset_parameters()

assert_type(nn.Linear(3, 3, device=meta()).to_empty(device=cuda())(gpu), Tensor[Cuda])
assert_type(nn.Sequential(nn.Linear(3, 3, device=meta()), nn.ReLU()).to_empty(device=cuda())(gpu), Tensor[Cuda])
nn.LSTM(3, 3, device=meta()).to_empty(device=cuda())(gpu, (gpu[:1], gpu[:1]))
blocks: nn.ModuleList[Encoder[Cuda]] = nn.ModuleList([Encoder(meta())]).to_empty(device=cuda())
