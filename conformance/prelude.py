"""Names that the probes in probes.tsv use. It runs afresh before each probe, with cuda:0 current.

Prefixes: g is on cuda:0, h on cuda:1, c on the CPU.
"""

import contextlib
import copy  # noqa: F401
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F  # noqa: F401
from torch import nn
from torch.nn.utils import rnn  # noqa: F401

D0 = torch.device("cuda:0")
D1 = torch.device("cuda:1")
CPU = torch.device("cpu")
CUDA = torch.device("cuda")  # no index: the current device
GpuFloat = torch.cuda.FloatTensor  # type: ignore[attr-defined]

c = torch.tensor([[0.9, 0.2, 0.1], [0.2, 0.8, 0.3], [0.1, 0.3, 0.7]])  # 3x3 float
g, h = c.to(D0), c.to(D1)
cv = torch.tensor([0.2, 0.5, 0.7])  # 1-dim float
gv, hv = cv.to(D0), cv.to(D1)
c1 = torch.tensor([0.5])  # one element, 1-dim
g1, h1 = c1.to(D0), c1.to(D1)
c0 = torch.tensor(0.5)  # 0-dim float
g0, h0 = c0.to(D0), c0.to(D1)
ce = torch.tensor([])  # shape (0,)
ge, he = ce.to(D0), ce.to(D1)
ci = torch.tensor([0, 2, 1])  # 1-dim long indices
gi, hi = ci.to(D0), ci.to(D1)
ci0 = torch.tensor(1)  # 0-dim long
gi0, hi0 = ci0.to(D0), ci0.to(D1)
cI = torch.tensor([[0, 1, 2], [1, 2, 0], [2, 0, 1]])  # 3x3 long indices
gI, hI = cI.to(D0), cI.to(D1)
cn = torch.tensor([3, 2, 1])  # lengths
gn, hn = cn.to(D0), cn.to(D1)
cm = torch.tensor([[True, False, False], [False, True, False], [False, False, True]])
gm, hm = cm.to(D0), cm.to(D1)
cm0 = torch.tensor(True)  # 0-dim bool
gm0, hm0 = cm0.to(D0), cm0.to(D1)
arr = np.ones((3, 3), dtype=np.float32)


def under(context: Any, fn: Callable[[], Any]) -> Any:
    """A `with` block that fits on one line."""
    with context:
        return fn()


def current(device: torch.device) -> Any:
    """Context that makes `device` the current CUDA device."""
    return torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()


def leaf(t: torch.Tensor) -> torch.Tensor:
    return t.detach().clone().requires_grad_()


def reload(obj: object, **kwargs: Any) -> Any:
    """torch.save, then torch.load."""
    f = io.BytesIO()
    torch.save(obj, f)
    f.seek(0)
    return torch.load(f, **kwargs)


class Net(nn.Module):
    """Holds a CPU tensor in each of the ways a module can."""

    def __init__(self) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.ones(3, 3))
        self.register_buffer("buf", torch.ones(3))
        self.register_buffer("temp", torch.ones(3), persistent=False)
        self.plain = torch.ones(3)
        self.scale = torch.tensor(2.0)
        self.listed = [nn.Linear(3, 3)]
        self.layers = nn.ModuleList([nn.Linear(3, 3)])
        self.params = nn.ParameterList([nn.Parameter(torch.ones(3))])


def stepped(cls: Any, t: torch.Tensor, **kwargs: Any) -> tuple[nn.Parameter, Any]:
    """A parameter copied from `t`, and an optimizer that has taken one step on it."""
    p = nn.Parameter(t.clone())
    opt = cls([p], **kwargs)
    p.grad = torch.ones_like(p)
    opt.step()
    return p, opt


def backward_returns(x: torch.Tensor, grad: torch.Tensor) -> torch.Tensor | None:
    """Run a custom Function on `x` whose backward returns `grad`; give the gradient of x."""

    class Fn(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, t: torch.Tensor) -> torch.Tensor:
            return t.clone()

        @staticmethod
        def backward(ctx: Any, *_: torch.Tensor) -> torch.Tensor:
            return grad

    x = leaf(x)
    Fn.apply(x).sum().backward()  # type: ignore[no-untyped-call]
    return x.grad
