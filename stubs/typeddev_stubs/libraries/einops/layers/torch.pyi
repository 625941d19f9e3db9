from typing import Generic

from torch import nn

from typeddev import Dev, Scalar, Tensor

# The first two hold no tensors, so they work on any device, wherever they were moved.
class Rearrange(nn.Module):
    def forward(self, input: Tensor[Dev]) -> Tensor[Dev]: ...

class Reduce(nn.Module):
    def forward(self, input: Tensor[Dev]) -> Tensor[Dev] | Scalar[Dev]: ...

class EinMix(nn.Module, Generic[Dev]):
    def forward(self, input: Tensor[Dev]) -> Tensor[Dev]: ...
