"""Letting `Module[Dev]` and `Parameter[Dev]` be evaluated, while the classes stay torch's own."""

from __future__ import annotations

from typing import Any

import torch


def allow_subscripts() -> None:
    """Subclasses would not do: quantizers, adapters and pickles all go by a layer's exact class."""
    for base in (torch.nn.Module, torch.nn.Parameter, torch.nn.Buffer):
        if "__class_getitem__" not in vars(base):
            _allow_subscript(base)


def _allow_subscript(base: Any) -> None:
    def __class_getitem__(cls: type, arguments: object) -> object:
        # In `class Block(Module, Generic[Dev])`, this method comes before Generic's, and must not hide it.
        inherited = getattr(super(base, cls), "__class_getitem__", None)
        return inherited(arguments) if inherited else cls

    base.__class_getitem__ = classmethod(__class_getitem__)
