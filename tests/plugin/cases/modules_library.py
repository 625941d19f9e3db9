"""Modules that `modules` uses, which come from the cache in the warm run."""

from collections import OrderedDict
from typing import Any, Generic, TypeVar, overload

import torch
from torch import Tensor, nn

T = TypeVar("T")


class Block(nn.Module):
    def __init__(self, masked: bool = False) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(2))
        self.register_buffer(name="mask", tensor=torch.ones(2) if masked else None)
        self.register_parameter("gain", nn.Parameter(torch.ones(2)))
        self.add_module("pair", Pair())
        self.register_module("spare", None)

    def reset(self) -> None:
        self.register_buffer("mean", torch.zeros(2))

    def forward(self, x: Tensor, *, gain: float = 1.0) -> Tensor:
        self.mean = self.mean + x
        return x * self.scale.unsqueeze(0) * gain


class Pair(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x, y


class Overloaded(nn.Module):
    @overload
    def forward(self, x: int) -> int: ...
    @overload
    def forward(self, x: str) -> str: ...
    def forward(self, x: int | str) -> int | str:
        return x


class Tagged(nn.Module, Generic[T]):
    @torch.no_grad()
    def forward(self, tag: T) -> list[T]:
        return [tag]


class OwnCall(Block):
    def __call__(self, text: str) -> Any:
        return super().__call__(text, 1, 2)


class Stack(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(nn.Linear(2, 2), nn.ReLU())


class Grown(nn.Sequential):
    def __init__(self, counted: bool) -> None:
        super().__init__(nn.Linear(2, 2))
        self.norm = nn.LayerNorm(2)
        if counted:
            self.add_module("count", Overloaded())


class Helped(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        keep(self, "kept", torch.ones(2))

    def constant(self, name: str, value: float) -> None:
        self.register_buffer(name, torch.tensor(value))


def keep(module: nn.Module, name: str, value: Tensor) -> None:
    if isinstance(value, nn.Parameter):
        module.register_parameter(name, value)
    else:
        module.register_buffer(name, value)


class Net(nn.Module):
    def __init__(self, wide: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.mixed = nn.ModuleList([Block(), Pair()])
        self.parts = nn.ModuleDict({"block": Block(), "pair": Pair()})
        self.mlp = nn.Sequential(nn.Linear(2, 2), nn.GELU(), nn.Dropout() if wide else nn.Identity())
        self.named = nn.Sequential(OrderedDict(first=nn.Linear(2, 2), last=Block()))
        self.stages = nn.ModuleList([nn.Sequential(nn.Linear(n, n), nn.ReLU()) for n in range(2)])
        self.rows = nn.ModuleList([nn.ModuleList([Block(), Pair()]) for _ in range(2)])
        self.weights = nn.ParameterList([nn.Parameter(torch.ones(2))])
        self.table = nn.ParameterDict({"w": nn.Parameter(torch.ones(2))})
        self.pairs = nn.ModuleList()
        self.heads = nn.ModuleDict()
        for name in "ab":
            self.pairs.append(Pair())
            self.heads[name] = Block()
        self.grown = nn.ModuleList([Block()])
        self.grown.append(Pair())
        self.swapped = nn.ModuleDict({"one": Block()})
        self.swapped["one"] = Pair()
        if wide:
            self.either = nn.ModuleList([Block()])
            self.head = nn.Sequential(nn.Linear(2, 2))
        else:
            self.either = nn.ModuleList([Pair()])
            self.head = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
        self.later = nn.ModuleList([Block()])
        self.aliased = nn.ModuleList([Block()])
        self.inherited = nn.ModuleList([Block()])
        self.copied = nn.ModuleDict({"one": Block()})
        self.patched = nn.ModuleList([Block()])

    def grow(self) -> None:
        self.later.append(Pair())
        alias = self.aliased
        alias.append(Pair())


class Extended(Net):
    def __init__(self) -> None:
        super().__init__(True)
        self.inherited.append(Pair())
