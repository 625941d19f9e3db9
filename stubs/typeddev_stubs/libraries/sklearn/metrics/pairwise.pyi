from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from typeddev import Cpu, Tensor

_Host: TypeAlias = Tensor[Cpu] | Sequence[Tensor[Cpu]] | ArrayLike

def cosine_similarity(X: _Host, Y: _Host = ..., *args: Any, **kwargs: Any) -> NDArray[Any]: ...
def euclidean_distances(X: _Host, Y: _Host = ..., *args: Any, **kwargs: Any) -> NDArray[Any]: ...
def rbf_kernel(X: _Host, Y: _Host = ..., *args: Any, **kwargs: Any) -> NDArray[Any]: ...
