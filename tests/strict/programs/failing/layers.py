"""A module takes inputs from its own device, and its call has the signature of its `forward`."""

import typeddev.strict as ts
from typeddev.strict import Dev, Device, Tensor, cpu, cuda, meta, nn


class Scaled(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.gain = nn.Parameter(ts.ones(3, device=device))

    def forward(self, x: Tensor[Dev], *, power: int = 1) -> Tensor[Dev]:
        return x * self.gain**power


gpu = ts.ones(3, 3, device=cuda())
host = ts.ones(3, 3, device=cpu())

Scaled(cuda())(host)  # error
Scaled(cuda())(gpu) + host  # error
Scaled(cuda())(gpu, exponent=2)  # error, not for its devices
Scaled(cuda()).gain + host  # error
nn.Linear(3, 3, device=cuda())(host)  # error
nn.Linear(3, 3, device=cpu()).weight + gpu  # error
nn.Embedding(3, 3, device=cuda())(host.long())  # error
nn.MultiheadAttention(3, 1, device=cuda())(gpu, gpu, host)  # error
nn.GRU(3, 3, device=cuda())(gpu, host[:1])  # error
nn.ReLU()(gpu) + host  # error
nn.MSELoss()(gpu, host)  # error
nn.CrossEntropyLoss()(gpu, host)  # error
nn.CrossEntropyLoss(weight=host[0])(gpu, gpu)  # error
nn.Sequential(nn.Linear(3, 3, device=cuda()), nn.ReLU())(host)  # error
nn.Sequential(nn.Linear(3, 3, device=cuda()), nn.Linear(3, 3, device=cpu()))(gpu)  # error
nn.ModuleList([Scaled(cuda())])[0](host)  # error
nn.ModuleDict({"head": Scaled(cuda())}).head(host)  # error
Scaled(meta()).to_empty(device=cuda())(host)  # error
Scaled(meta()).to_empty(device=cuda())(gpu) + host  # error
nn.Linear(3, 3, device=meta()).to_empty(device=cpu())(gpu)  # error
