from typing import Any, Generic

from torch import nn

from typeddev import Dev, Device

# A signature cannot say what these methods register, call and copy. The checker has rules of its own for that.
class Metric(nn.Module, Generic[Dev]):
    device: Device[Dev]
    def add_state(self, *args: Any, **kwargs: Any) -> None: ...
    def forward(self, *args: Any, **kwargs: Any) -> Any: ...
    def clone(self) -> Any: ...
