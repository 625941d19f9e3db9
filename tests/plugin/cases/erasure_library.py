"""Correct code in which a device argument would trip mypy's own inference. It has no error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from jaxtyping import Float
from torch import nn
from typing_extensions import TypeAliasType

from typeddev import Cpu, Cuda, Dev, DeviceLike, Tensor

T = TypeVar("T")
Other = TypeVar("Other")
Hidden: TypeAlias = Float[Tensor[Dev], "b n"]  # noqa: F722
Image = TypeAliasType("Image", Tensor[Other], type_params=(Other,))


class Block(nn.Module, Generic[Dev]):
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return x

    @classmethod
    def build(cls) -> Block[Dev]:
        return cls()


class Bare(nn.Module, Generic[Dev]): ...


class Derived(Block[Other]): ...


class OwnVariable(nn.Module, Generic[Other]):
    def forward(self, x: Tensor[Other]) -> None: ...


class Tagged(Generic[Dev, T]):
    def __init__(self, x: Tensor[Dev], tag: T) -> None:
        self.x, self.tag = x, tag


@dataclass
class Batch(Generic[Dev]):
    tokens: Tensor[Dev]


class Pair(NamedTuple, Generic[Dev]):
    left: Tensor[Dev]
    right: Tensor[Dev]


class Encoder(Protocol[Dev]):
    def __call__(self, x: Tensor[Dev]) -> Tensor[Dev]: ...


def split(x: Tensor[Dev]) -> tuple[Tensor[Dev], Tensor[Dev]]:
    return x, x


def split_image(x: Image[Dev]) -> tuple[Image[Dev], Image[Dev]]:
    return x, x


def collate(x: Hidden[Dev]) -> Batch[Dev]:
    return Batch(x)


def make(device: DeviceLike[Dev]) -> Block[Dev]:
    return Block().to(device)


def serve(block: Block[Cuda]) -> None: ...


def upload(block: Block[Cpu]) -> Block[Cuda]:
    return block.cuda()


def moves_in_place(block: Block[Cpu]) -> None:
    block.cuda()
    serve(block)


def names_its_gpu(block: Block[Cuda[Literal[1]]]) -> None:
    serve(block)
