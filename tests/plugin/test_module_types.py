"""The types of modules follow edits to another file, however mypy runs. `cases/modules.py` has the types themselves."""

import pytest

LAYERS = """
from torch import Tensor, nn

class Head(nn.Module):
    def forward(self, x: Tensor) -> {result}:
        raise NotImplementedError

class Other(nn.Module):
    def forward(self) -> Tensor:
        raise NotImplementedError
"""
MODEL = """
import torch
from torch import nn
from layers import Head, Other

class Base(nn.Module):
    def prepare(self) -> None:
        self.register_buffer("scale", {buffer})

class Net(Base):
    def __init__(self) -> None:
        super().__init__()
        self.head = Head()
        self.mlp = nn.Sequential(nn.ReLU(), Head())
        self.blocks = nn.ModuleList()
        self.blocks.append({member}())
"""
USE = """
from torch import Tensor
from model import Net
def called(net: Net, x: Tensor) -> Tensor: return net.head(x)
def chained(net: Net, x: Tensor) -> Tensor: return net.mlp(x)
def registered(net: Net) -> Tensor: return net.scale
def contained(net: Net, x: Tensor) -> None: net.blocks[0](x)
"""


def write(project):
    project.write("layers.py", LAYERS.format(result="Tensor"))
    project.write("model.py", MODEL.format(buffer="torch.ones(1)", member="Head"))
    project.write("use.py", USE)


@pytest.mark.parametrize("mode", ["cache", "workers", "daemon"])
def test_types_follow_edits(project, mypy_release, mode):
    if mode == "workers" and mypy_release < (2, 0):
        pytest.skip("this mypy has no workers")

    def errors():
        found = project.errors(*(["-n", "2"] if mode == "workers" else []), daemon=mode == "daemon")
        assert {file for file, _, _ in found} <= {"use.py"}
        return [(line, code) for _, line, code in found]

    project.configure(base="warn_return_any = True\n")
    write(project)
    assert errors() == []
    project.write("layers.py", LAYERS.format(result="int"))
    assert errors() == [(3, "return-value"), (4, "return-value")]
    project.write("layers.py", LAYERS.format(result="Tensor"))
    assert errors() == []
    project.write("model.py", MODEL.format(buffer="None", member="Other"))
    assert errors() == [(5, "return-value"), (6, "call-arg")]
    write(project)
    assert errors() == []
    if mode == "cache":
        project.configure("[typeddev]\nmodule-types = false\n", base="warn_return_any = True\n")
        assert errors() == [(3, "no-any-return"), (4, "no-any-return"), (5, "return-value")]
