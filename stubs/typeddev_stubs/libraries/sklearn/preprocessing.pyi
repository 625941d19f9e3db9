from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike
from sklearn._estimators import Estimator

from typeddev import Cpu, Tensor

_Host: TypeAlias = Tensor[Cpu] | Sequence[Tensor[Cpu]] | ArrayLike

def normalize(X: _Host, *args: Any, **kwargs: Any) -> Any: ...
def scale(X: _Host, *args: Any, **kwargs: Any) -> Any: ...

class MinMaxScaler(Estimator): ...
class StandardScaler(Estimator): ...
