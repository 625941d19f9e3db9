"""Who decided the device of each result, so that a mismatch is blamed on its cause and not on what followed it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.op import Args, Kwargs, Op, argument, tensors_in
from typeddev._simulator.core.sites import Site
from typeddev._simulator.core.tags import CPU, History, Tag, tag_of
from typeddev._simulator.gpu_user.calls import LibraryCall
from typeddev._simulator.gpu_user.ownership import Owner

ATTRIBUTE = "_typeddev_origin"  # of a generator
MOVES = frozenset({"Tensor.to", "Tensor.type_as"})
_MOST_DEVICES = 256


@dataclass(eq=False, slots=True)
class Provenance:
    """Who made a tensor, and where. Results share the origin of the operand whose device they take."""

    owner: Owner | None
    site: Site | None = None
    call: LibraryCall | None = None  # in which the library made the tensor, or was handed it back
    is_move: bool = False
    names_device: bool = False
    is_borrowed: bool = False  # a constructor put it on the GPU only because a tensor of the tests' was there
    failed_in: LibraryCall | None = None  # where a GPU would have stopped, so that later errors there are no news


UNKNOWN = Provenance(None)
TESTS = Provenance(Owner.TESTS)


def of(value: Tensor | torch.Generator) -> Provenance:
    origin = tag_of(value).history.origin if isinstance(value, Tensor) else getattr(value, ATTRIBUTE, None)
    return origin or UNKNOWN


def assign(tag: Tag, origin: Provenance) -> None:
    tag.history = History(*tag.history[:-1], origin)


def is_new(tag: Tag, op: Op) -> bool:
    """Tell whether the operation that has just run made or moved the tensor."""
    history = tag.history
    site = history.move or history.birth
    return history.origin is None and site is not None and tag.made is site and site[0] == op.name


def asked_for(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Return the device that a call names, or the tensor whose device it takes, or None."""
    asked = argument(args, kwargs, 1, "device", kwargs.get("other")) if op.name in MOVES else kwargs.get("device")
    return asked if isinstance(asked, str | int | torch.device | Tensor) else None


class Follower:
    """A CPU result that only followed another CPU tensor has that one's origin."""

    def __init__(self) -> None:
        # Each `.device` that was noted lately. Every read makes a new object, so its identity tells its source.
        self._read: dict[int, tuple[torch.device, Provenance]] = {}

    def note(self, device: torch.device, tensor: Tensor) -> None:
        if len(self._read) >= _MOST_DEVICES:
            self._read.pop(next(iter(self._read)), None)
        self._read[id(device)] = device, of(tensor)

    def source(self, asked: Any) -> Provenance | None:
        """Return the origin of the tensor whose device a call asks for, if it takes it from one."""
        return of(asked) if isinstance(asked, Tensor) else self._read.get(id(asked), (None, None))[1]

    def followed(self, result: Tensor, tag: Tag, op: Op, args: Args, asked: Any) -> Provenance | None:
        if tag.device != CPU:
            return None
        if asked is not None:
            return self.source(asked)
        if is_new(tag, op):
            takes_after = op.name.startswith("Tensor.new") or op.base.startswith("sparse_")
            return next(map(of, tensors_in(args)), None) if takes_after else None
        # A 0-dim CPU tensor may meet a GPU's, so it is not why a result with dimensions is on the CPU.
        if len(args) > 1 and isinstance(args[0], Tensor) and not args[0].dim() and result.dim():
            return next((of(tensor) for tensor in tensors_in(args) if tensor.dim()), None)
        return None
