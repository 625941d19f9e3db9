"""With no plugin, every type checker reports the marked lines, and no others."""

import numpy as np
import torch
from torch import nn

import typeddev as td

td.zeros(2, 3)  # error
td.ones((2, 3), device=None)  # error
td.arange(0, 10, 2)  # error
td.tensor([1.0, 2.0])  # error
td.from_numpy(np.ones(2))  # error
td.randn_like(torch.ones(2))  # error
td.load("weights.pt")  # error
td.load("weights.pt", device=None)  # error
td.init(nn.Linear)(4, 4)  # error
td.init(nn.Linear, device="cpu")(4)  # error
td.full((2,), device="cpu")  # error
td.zeros(2, device="cpu", dtype="float")  # error
td.zeros(2, device="cpu", dtype=torch.float)
