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


def test_an_override_that_moves_on_purpose_is_no_error_by_default(expect):
    source = """\
    import torch
    from base import Base
    class Serving(Base):
        def forward(self, x):
            return super().forward(x.to(self.weight.device)).cpu()
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(4))
    class Careless(Base):
        def bias(self, x):
            return torch.zeros(4)  # error
    print(Serving().cuda()(torch.ones(4)).numpy())
    """
    expect(source, base=BASE)


def test_a_layer_from_a_helper_of_the_constructor_is_no_error_unless_the_class_calls_that_later(expect):
    source = """
from torch import nn
from typeddev import Dev, Tensor
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.build(2)
    def build(self, width):
        self.out = nn.Linear(width, 2)  {mark}
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return self.out(x)
    def reset(self):
        {reset}
"""
    expect(source.format(mark="", reset="pass"))
    expect(source.format(mark="# error", reset="self.build(3)"))
