from typing import Any

from typeddev import Cpu, Tensor

def load(*args: Any, **kwargs: Any) -> tuple[Tensor[Cpu], int]: ...
