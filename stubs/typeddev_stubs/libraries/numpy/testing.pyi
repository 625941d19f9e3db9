from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from typeddev import Cpu, Tensor

_Host: TypeAlias = Tensor[Cpu] | ArrayLike

def assert_allclose(actual: _Host, desired: _Host, *args: Any, **kwargs: Any) -> None: ...
def assert_array_almost_equal(actual: _Host, desired: _Host, *args: Any, **kwargs: Any) -> None: ...
def assert_array_equal(actual: _Host, desired: _Host, *args: Any, **kwargs: Any) -> None: ...
