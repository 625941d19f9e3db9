"""Building a module directly on a device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from typeddev._runtime.base.devices import Placement, as_device, exact, missing_device, require_present

_P = ParamSpec("_P")
_M = TypeVar("_M")


def init(module: Callable[_P, _M], /, *, device: Placement) -> Callable[_P, _M]:
    """`td.init(Net, device=d)(*args)` is `Net(*args)`, built directly on `d`."""
    if isinstance(module, nn.Module) or not callable(module):
        raise TypeError(
            f'td.init() takes a class or a function that builds a module, not a "{type(module).__name__}" object. '
            "Write td.init(Net, device=device)(arguments), or move a built module with .to(device)"
        )
    if device is None:
        raise missing_device("init", f"{getattr(module, '__name__', 'Net')}, ", "(...)")
    target = as_device(device)

    @functools.wraps(module, updated=())
    def build(*args: _P.args, **kwargs: _P.kwargs) -> _M:
        require_present(target)
        with target:
            built = module(*args, **kwargs)
        # `torch.Tensor(3)`, `from_numpy` and modules passed in ignore the default device. A move to meta
        # would discard the weights of those that were passed in, so then nothing is moved.
        lent = target.type == "meta" and any(isinstance(leaf, nn.Module) for leaf in tree_leaves((args, kwargs)))
        if isinstance(built, nn.Module) and not lent and _has_strays(built, target):
            built.to(target)
        return built

    return build


def _has_strays(module: nn.Module, target: torch.device) -> bool:
    wanted = exact(target)
    return any(tensor.device != wanted for tensor in (*module.parameters(), *module.buffers()))


if not TYPE_CHECKING:
    # Type checkers see a required argument. At run time its absence gets our message, which shows the fix.
    init.__kwdefaults__ = {"device": None}
