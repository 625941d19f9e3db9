"""What carries no device type stays out, though it may well run."""

import torch

import typeddev.strict as ts
from typeddev.strict import Cpu, Tensor, cpu, cuda, meta, nn


def on_host(x: Tensor[Cpu]) -> None: ...


host = ts.ones(3, device=cpu())
plain = torch.ones(3)

on_host(plain)  # error
on_host(torch.relu(host))  # error
on_host(host + plain)  # error
host.dot(plain)  # error
ts.relu(plain)  # error

ts.ones(3, device="cpu")  # error
ts.ones(3, device=torch.device("cpu"))  # error
moved = host.to(torch.device("cpu"))  # error
host.type("torch.FloatTensor")  # error
on_host(ts.ones(3, device=ts.device("cpu")))  # error

nn.Linear(3, 3)  # error
nn.Linear(3, 3, device=cpu()).to(cuda())  # error
nn.Linear(3, 3, device=cpu()).to_empty(device=cuda())  # error
nn.Linear(3, 3, device=meta()).to_empty(device=cpu()).to(cuda())  # error
nn.Linear(3, 3, device=meta()).to_empty(device=cpu(), recurse=False)  # error
nn.ModuleList([nn.Linear(3, 3, device=cpu())]).to_empty(device=cuda())  # error
nn.Linear(3, 3, device=cpu()).cuda()  # error
nn.Linear(3, 3, device=cuda()).cpu()  # error
nn.Linear(3, 3, device=cpu()).type("torch.cuda.FloatTensor")  # error
nn.ModuleList([nn.Linear(3, 3, device=cpu())]).to(cuda())  # error
nn.ModuleDict({"head": nn.Linear(3, 3, device=cpu())}).cuda()  # error
