"""A module is called as its `forward` is, and what it registers or contains has a type."""

from collections.abc import Callable
from typing import Any, assert_type

from modules_library import Block, Extended, Grown, Helped, Net, Overloaded, OwnCall, Pair, Stack, Tagged
from torch import Tensor, nn


class Child(Block):
    def twice(self, x: Tensor) -> Tensor:
        return self(self(x)) * self.scale.sum()

    def forget(self) -> None:
        self.mask = None


class Constants(Helped):
    def __init__(self, weight: Tensor | None, prior: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("prior", self.kept if prior is None else prior)
        self.constant("eps", 0.1)
        assert_type((self.weight, self.prior), tuple[Tensor | None, Tensor])
        assert_type(self.eps, Tensor)
        assert_type(self.kept, Tensor)


def calls(block: Block, bare: nn.Module, tagged: Tagged[int], x: Tensor) -> Callable[[Tensor], Tensor]:
    assert_type(block(x, gain=2), Tensor)
    assert_type(nn.Linear(2, 2)(x), Tensor)
    assert_type(nn.LSTM(2, 2)(x)[1], tuple[Tensor, Tensor])
    assert_type(nn.Identity()(block), Block)
    assert_type(Overloaded()("a"), str)
    assert_type(tagged(1), list[int])
    assert_type(bare("anything", 2), Any)
    OwnCall()("text")
    block("text")  # error: arg-type
    block(x, gian=2)  # error: call-arg
    tagged("a")  # error: arg-type
    return block


def registered(child: Child) -> None:
    assert_type(child.scale, Tensor)
    assert_type(child.mean, Tensor)
    assert_type(child.mask, Tensor | None)
    assert_type(child.gain, nn.Parameter)
    assert_type(child.pair, Pair)
    assert_type(child.spare, nn.Module | None)
    child.mask = child.scale
    child.mask.sum()
    child.pair = Block()
    child.scale = "text"  # error: assignment


def members(net: Net, x: Tensor, key: str) -> None:
    assert_type(net.blocks, nn.ModuleList)
    assert_type(net.blocks[1:][0], Block)
    assert_type(net.mixed[0], Block)
    assert_type(net.mixed[-1], Pair)
    assert_type(net.parts["pair"], Pair)
    assert_type(net.parts.block, Block)
    assert_type(net.parts[key], nn.Module)
    assert_type(net.heads[key], Block)
    assert_type(net.named.last, Block)
    assert_type(net.mlp[0], nn.Linear)
    assert_type(net.weights[0], nn.Parameter)
    assert_type(net.table.w, nn.Parameter)
    assert_type([each for each in net.pairs if each], list[Pair])
    assert_type([stage(x) for stage in net.stages], list[Tensor])
    assert_type([head for _, head in net.heads.items()], list[Block])
    assert_type(net.mlp(x), Tensor)
    assert_type(net.head(x), Tensor)
    for _, (block, pair) in enumerate(zip(net.blocks, reversed(net.pairs), strict=True)):
        assert_type(block, Block)
        assert_type(pair, Pair)
    assert_type(list(enumerate(net.blocks)), list[tuple[int, Block]])
    assert_type(Stack()(x), Tensor)
    assert_type(Grown(True)(x), Any)
    local = nn.Sequential(nn.Linear(2, 2), Block())
    assert_type(local(x), Tensor)
    net.mlp("text")  # error: arg-type
    net.pairs[0](x)  # error: call-arg


def unpacked(net: Net) -> None:
    first, second = net.mixed
    assert_type((first, second), tuple[Block, Pair])
    for block, pair in net.rows:
        assert_type((block, pair), tuple[Block, Pair])
    for _, (block, pair) in enumerate(net.rows):
        assert_type((block, pair), tuple[Block, Pair])


def changed_members(net: Net, extended: Extended, x: Tensor) -> None:
    net.grown[1](x, x)
    net.swapped["one"](x, x)
    net.either[0](x, x)
    net.later[1](x, x)
    net.aliased[1](x, x)
    extended.inherited[1](x, x)
    net.patched[0] = Pair()
    net.patched[0](x, x)


def reused_variables(net: Net, x: Tensor) -> None:
    for layer in net.blocks:
        layer(x)
    for layer in net.pairs:
        layer(x, x)
    layers = net.blocks
    layers = net.pairs
    layers[0](x, x)
    for head in net.heads.values():
        head(x)
    for head in net.modules():
        head(x, x)
    collected = list(net.copied.values())
    collected.append(Pair())
    one = net.mixed[0]
    one = net.mixed[1]
    one(x, x)
