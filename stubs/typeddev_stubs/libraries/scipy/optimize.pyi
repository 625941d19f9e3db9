from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from typeddev import Cpu, Tensor

_Host: TypeAlias = Tensor[Cpu] | Sequence[Tensor[Cpu]] | ArrayLike

def linear_sum_assignment(x: _Host, /, *args: Any, **kwargs: Any) -> tuple[NDArray[Any], NDArray[Any]]: ...
