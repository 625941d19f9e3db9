"""The syntax of Python 3.12, with annotations evaluated at once and postponed."""

import sys
import types

import pytest
import torch

from typeddev import DeviceError

pytestmark = [
    pytest.mark.skipif(sys.version_info < (3, 12), reason="PEP 695 needs Python 3.12"),
    pytest.mark.filterwarnings("error"),
]

SOURCE = """
from dataclasses import dataclass
from jaxtyping import Float
from torch import nn
import typeddev as td
from typeddev import Cpu, Cuda, Device, Meta, Tensor

type Host = Cpu | Cuda
type Image[D] = Float[Tensor[D], " n"]
type Tree[D] = Tensor[D] | list[Tree[D]]

@td.checked
def pair[D](a: Tensor[D], b: Image[D]) -> Tensor[D]:
    return a

@td.checked
def move[A, B](x: Tensor[A], device: Device[B]) -> Tensor[B]:
    return x

@td.checked
def bounded[D: Host](x: Tensor[D]): ...

@td.checked
def constrained[D: (Cuda, Meta)](x: Tensor[D]): ...

@td.checked
def leaves[D](tree: Tree[D], host: Tensor[Host] | None = None): ...

@td.checked
@dataclass
class Batch[D]:
    a: Tensor[D]
    b: Tensor[D]

class Block[T, D](nn.Linear):
    @td.checked
    def forward(self, x: Tensor[D]) -> Tensor[D]:
        return x

    @td.checked
    def shadowed[D](self, x: Tensor[D], y: Tensor[D]): ...

@td.checked
def step[D](block: Block[int, D], batch: Batch[D]): ...
"""
CALLS = [
    ("pair(meta, meta)", "pair(cpu, meta)"),
    ("move(meta, meta.device)", "move(cpu, meta.device)"),
    ("bounded(cpu)", "bounded(meta)"),
    ("constrained(meta)", "constrained(cpu)"),
    ("leaves([meta, [meta]])", "leaves([cpu, [meta]])"),
    ("leaves([], cpu)", "leaves([], meta)"),
    ("Batch(meta, meta)", "Batch(cpu, meta)"),
    ("Block(2, 2)(cpu)", "Block(2, 2)(meta)"),
    ("Block(2, 2).shadowed(meta, meta)", "Block(2, 2).shadowed(cpu, meta)"),
    ("step(Block(2, 2), Batch(cpu, cpu))", "step(Block(2, 2), Batch(meta, meta))"),
]


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"], ids=["evaluated", "postponed"])
@pytest.mark.parametrize(("right", "wrong"), CALLS)
def test_a_call(right, wrong, header, monkeypatch):
    monkeypatch.setitem(sys.modules, "modern", module := types.ModuleType("modern"))
    names = vars(module)
    names.update(cpu=torch.ones(2), meta=torch.ones(2, device="meta"))
    exec(header + SOURCE, names)
    for _ in range(2):
        eval(right, names)
        with pytest.raises(DeviceError):
            eval(wrong, names)
