"""Nothing that takes a device parameter needs an annotation, and every other type is still checked."""

from typing import Generic, TypeVar, assert_type

import erasure_library as library
import torch

import typeddev as td
from typeddev import Cuda, Dev, Device, Tensor

T = TypeVar("T")
x = torch.ones(3)

block = library.Block()
bare = library.Bare()
derived = library.Derived()
own = library.OwnVariable()
built = library.Block.build()
placed = td.init(library.Block, device="cuda")()
made = library.make("cuda")
blocks = [library.Block() for _ in range(3)]
batch, pair = library.collate(x), library.Pair(x, x)
first, second = library.split(x)
third, fourth = library.split_image(x)

assert_type(first, torch.Tensor)
assert_type(library.Tagged(x, 3).tag, int)
library.split("text")  # error: arg-type
library.serve(3)  # error: arg-type
tagged: library.Tagged[Cuda, int] = library.Tagged(x.cuda(), "text")  # error: arg-type
bare_alias: Tensor = x


def narrows(value: Tensor[Dev] | Device[Dev] | int) -> None:
    if isinstance(value, Tensor):
        assert_type(value, torch.Tensor)
    elif isinstance(value, (td.Device, str)):
        assert_type(value, torch.device)
    else:
        assert_type(value, int)


class Box(Generic[T]): ...


box = Box()  # error: var-annotated
