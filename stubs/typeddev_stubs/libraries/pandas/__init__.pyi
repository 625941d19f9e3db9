from typing import Any

from numpy.typing import NDArray

from typeddev import Cpu, Tensor

# A tensor inside a list or a dict may be kept as an object, on any device.
class DataFrame:
    def __init__(self, data: Tensor[Cpu] | NDArray[Any] | None = ..., *args: Any, **kwargs: Any) -> None: ...

class Series:
    def __init__(self, data: Tensor[Cpu] | NDArray[Any] | None = ..., *args: Any, **kwargs: Any) -> None: ...
