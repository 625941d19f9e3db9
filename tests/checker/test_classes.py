BASE = """
from typing import Generic
import torch
from torch import nn
from typeddev import Dev, Tensor

class Base(nn.Module, Generic[Dev]):
    def bias(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return x
    def noise(self, x):
        return x
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return self.bias(x) + self.noise(x)
    def restore(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return x + torch.load("own gap")
"""


def test_a_file_without_annotations_inherits_proofs_and_none_of_their_gaps(report):
    source = """\
    import torch
    from base import Base
    class Overriding(Base):
        def bias(self, x):
            return torch.load("bias")
    class Changing(Base):
        def noise(self, x):
            return torch.load("noise")
    class Harmless(Base):
        def __init__(self):
            super().__init__()
    """
    found = [each for each in report(source, base=BASE).findings if each.code != "device-required"]
    assert [(each.span.line, each.code) for each in found] == [(5, "device-unproved"), (6, "device-unproved")]
    assert all(each.span.path.endswith("main.py") for each in found)
