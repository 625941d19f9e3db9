"""Entering our annotations in the tables where torch looks a type up by identity.

The tables are private to torch. If one has gone, that tool refuses the annotation, and nothing else is affected.
"""

from __future__ import annotations

import contextlib
import sys
import typing
from collections.abc import Sequence
from typing import Any

import torch


def register(annotation: Any) -> None:
    """Have TorchScript and `torch.library.custom_op` read the annotation as the plain type that it describes."""
    is_tensor = torch.Tensor in annotation.__mro__
    if not is_tensor:  # TorchScript knows a tensor's subclasses, but `torch.device` can have none
        with contextlib.suppress(AttributeError):
            classes: dict[Any, Any] = torch.jit._state._script_classes
            classes[annotation] = torch._C.DeviceObjType.get()
    schemas = sys.modules.get("torch._library.infer_schema")
    plain = _spellings(torch.Tensor if is_tensor else torch.device)
    for name in ("SUPPORTED_PARAM_TYPES", "SUPPORTED_RETURN_TYPES"):
        table = getattr(schemas, name, {})
        table.update({new: table[old] for old, new in zip(plain, _spellings(annotation), strict=True) if old in table})


def _spellings(item: Any) -> list[Any]:
    sequences: tuple[Any, ...] = (list, Sequence, typing.List, typing.Sequence)  # noqa: UP006
    return [item, item | None, *(sequence[member] for sequence in sequences for member in (item, item | None))]
