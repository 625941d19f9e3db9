"""What TorchScript compiles in place of the assertions, since it has no `*args` and no types as values."""

from __future__ import annotations

import torch
from torch import Tensor

from typeddev._runtime.base.errors import mode


def assert_device(x: Tensor, device: Tensor | torch.device | str) -> Tensor:
    if isinstance(device, Tensor):
        wanted = device.device
    elif isinstance(device, str):  # TorchScript needs a branch for each type
        wanted = torch.empty(0, device=device).device
    else:
        wanted = torch.empty(0, device=device).device
    if _enforced() and x.device != wanted:
        raise RuntimeError(f"td.assert_device(): the value is on {x.device}, but it must be on {wanted}")
    return x


def assert_same_device(
    a: Tensor | None,
    b: Tensor | None,
    c: Tensor | None = None,
    d: Tensor | None = None,
    e: Tensor | None = None,
    f: Tensor | None = None,
) -> None:
    first: torch.device | None = None
    for value in [a, b, c, d, e, f]:
        if value is not None:
            if first is None:
                first = value.device
            elif _enforced() and value.device != first:
                raise RuntimeError(f"td.assert_same_device(): one tensor is on {first}, and another on {value.device}")


def _enforced() -> bool:
    return True


def _waived() -> bool:
    return False


# The switch is read when a function is compiled: a script cannot read the environment.
_enforced.__prepare_scriptable__ = lambda: _enforced if mode() == "error" else _waived  # type: ignore[attr-defined]
