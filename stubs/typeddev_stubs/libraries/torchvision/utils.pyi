from collections.abc import Sequence
from typing import Any

from typeddev import Dev, Tensor

def make_grid(tensor: Tensor[Dev] | Sequence[Tensor[Dev]], *args: Any, **kwargs: Any) -> Tensor[Dev]: ...
