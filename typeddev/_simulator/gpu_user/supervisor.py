"""Put what the tests make on the GPU, note where the library puts the rest, and collect what a GPU would refuse."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from typeddev._simulator.core.machine import machines, parse_device
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument, tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, Tag, is_gpu, is_wrapper, retag, tag_of
from typeddev._simulator.dispatch import catalog
from typeddev._simulator.gpu_user import appearances, blame, holdings
from typeddev._simulator.gpu_user.blame import Case, Refusal
from typeddev._simulator.gpu_user.calls import UNKNOWN, Call, Calls, Origin, arguments
from typeddev._simulator.gpu_user.models import Models
from typeddev._simulator.gpu_user.ownership import Owner, Ownership

__tracebackhide__ = True

_USERS = Origin(Owner.TESTS)
_MOVES = frozenset({"Tensor.to", "Tensor.type_as"})
_MOST_DEVICES = 256


@dataclass
class Tally:
    """What has happened since the last `GpuUser.take`."""

    operations: int = 0  # the library's
    on_gpu: int = 0
    cases: list[Case] = field(default_factory=list)


class _Thread(threading.local):
    is_moving = False


class GpuUser:
    def __init__(self, ownership: Ownership, *, tests_see_gpus: bool) -> None:
        self._ownership = ownership
        self._tests_see_gpus = tests_see_gpus
        self._calls = Calls(ownership, self._hand_over)
        self._models = Models(ownership, self._calls, self._move)
        self._thread = _Thread()
        self._device = CPU
        self._is_placing = False
        self._tally = Tally()
        self._reported: set[tuple[object, ...]] = set()
        self._judged: set[tuple[object, ...]] = set()  # in this test
        # Each `.device` that a CPU tensor gave lately, by identity, with that tensor's origin.
        self._devices_read: dict[int, tuple[torch.device, Origin]] = {}
        self.library_sought_gpu = False

    @contextlib.contextmanager
    def supervising(self, *, placing: bool = True) -> Iterator[None]:
        """Take over the running simulation. Without `placing`, only swallow its errors."""
        machine = machines[-1]
        self._device, self._is_placing = machine.gpu(machine.gpus - 1), placing
        with Patches() as patches:
            patches.set(machine, "supervisor", self)
            if placing:
                patches.enter_context(catalog.decorated(self._decorate))
                self._models.install(patches)
            appearances.install(patches, self._ownership, self._note_question, self._tests_see_gpus)
            yield

    def _note_question(self) -> None:
        self.library_sought_gpu = True

    def take(self) -> Tally:
        """Call it between tests."""
        self._models.move_finished(sys._getframe())
        self._calls.forget()
        self._judged.clear()
        tally, self._tally = self._tally, Tally()
        return tally

    @property
    def _is_active(self) -> bool:
        """A test may start a simulation of its own."""
        return self._is_placing and machines[-1].supervisor is self

    def _decorate(self, op: Op) -> Handler:
        handler, nearest = appearances.decorate(op, self._ownership), self._ownership.nearest
        is_question, is_device = op.is_silent, op.name == "Tensor.device"

        def supervised(op: Op, args: Args, kwargs: Kwargs) -> Any:
            if not self._is_active:
                return handler(op, args, kwargs)
            owner, frame = (Owner.TESTS, None) if self._thread.is_moving else nearest(sys._getframe(2))
            call = self._calls.around(frame) if frame and owner is Owner.LIBRARY else None
            if owner is Owner.TESTS and op.name == "Tensor.to" and self._stays_on_gpu(args, kwargs):
                args, kwargs = _redirected(args, kwargs, self._device)
            result = handler(op, args, kwargs)
            if is_question:
                if is_device and result.type == CPU:
                    self._remember(result, tag_of(args[0]))
                return result
            on_gpu = False
            for tensor in (result,) if type(result) is Tensor else _first_tensors(result):
                tag = tag_of(tensor)
                if tag.history.origin is None or tag.device == CPU:
                    tag = self._account(tensor, tag, op, args, kwargs, owner, frame, call)
                on_gpu = on_gpu or tag.device != CPU
            if call is not None:
                self._tally.operations += 1
                self._tally.on_gpu += on_gpu or any(is_gpu(tag_of(each).device) for each in tensors_in(args[:1]))
            return result

        return supervised

    def _stays_on_gpu(self, args: Args, kwargs: Kwargs) -> bool:
        """A test that says `.to(device)` would say so on a GPU too. One that means the CPU says `.cpu()`."""
        asked = argument(args, kwargs, 1, "device")
        is_cpu = isinstance(asked, str | torch.device) and parse_device(asked).type == CPU
        return is_cpu and not self._tests_see_gpus and tag_of(args[0]).device == self._device

    def _remember(self, device: torch.device, tag: Tag) -> None:
        if len(self._devices_read) >= _MOST_DEVICES:
            self._devices_read.pop(next(iter(self._devices_read)), None)
        self._devices_read[id(device)] = device, tag.history.origin or UNKNOWN

    def _account(
        self,
        tensor: Tensor,
        tag: Tag,
        op: Op,
        args: Args,
        kwargs: Kwargs,
        owner: Owner | None,
        frame: FrameType | None,
        call: Call | None,
    ) -> Tag:
        """Give a result its origin, and put it on the GPU if the tests made it."""
        history = tag.history
        site = history.move or history.birth
        is_new = history.origin is None and site is not None and tag.made is site and site[0] == op.name
        asked = argument(args, kwargs, 1, "device", kwargs.get("other")) if op.name in _MOVES else kwargs.get("device")
        names_device = isinstance(asked, str | int | torch.device)
        origin: Origin | None = None
        if owner is Owner.TESTS and is_new:
            origin = _USERS
            if history.move is None and not (names_device and self._tests_see_gpus):
                return self._place(tensor, origin)
        elif tag.device == CPU and (followed := self._followed(op, args, asked, is_new)) is not None:
            origin = followed
        elif is_new or (names_device and call is not None and op.name in _MOVES):
            place = (op.name, frame.f_code, frame.f_lasti) if frame else None
            origin = Origin(owner, place, call, not is_new or history.move is not None, names_device)
        elif tag.device == CPU and len(args) > 1:
            origin = _decisive(tensor, args)
        if origin is not None:
            tag.history = history._replace(origin=origin)
        return tag

    def _followed(self, op: Op, args: Args, asked: Any, is_new: bool) -> Origin | None:
        """The origin of the CPU tensor whose device a call takes. That one is at fault, if any is."""
        if id(asked) in self._devices_read:
            return self._devices_read[id(asked)][1]
        if isinstance(asked, Tensor):
            return blame.origin_of(asked)
        if asked is None and is_new and (op.base.startswith("sparse_") or op.name.startswith("Tensor.new")):
            return next(map(blame.origin_of, tensors_in(args)), None)
        return None

    def _place(self, tensor: Tensor, origin: Origin) -> Tag:
        tag = tag_of(tensor)
        tag.history = tag.history._replace(origin=origin)
        if tag.device == CPU and not tag.pinned and not is_wrapper(tensor) and not tensor.is_mkldnn:
            retag(tensor, self._device, tag.history)
        return tag_of(tensor)

    def _hand_over(self, call: Call, entry: FrameType) -> None:
        """A GPU user moves what one call returned before passing it to the next."""
        if not self._is_active or self._thread.is_moving:
            return
        with torch._C.DisableTorchFunction():
            for tensor in holdings.passed(arguments(entry).values()):
                origin = blame.origin_of(tensor)
                if origin.owner is Owner.TESTS:
                    is_handed_back = origin.call is not None
                else:
                    is_kept = origin.call and (origin.call.is_import or origin.call in self._calls.running(entry))
                    is_handed_back = tag_of(tensor).device == CPU and not is_kept
                if is_handed_back:
                    self._place(tensor, Origin(Owner.TESTS, call=call))

    def _move(self, model: nn.Module) -> None:
        if not self._is_active:
            return
        self._thread.is_moving = True
        try:
            # A model that refuses, such as one on "meta", stays where it is.
            with torch.inference_mode(False), contextlib.suppress(Exception):
                model.to(torch.device(self._device))
        finally:
            self._thread.is_moving = False

    def made(self, value: Tensor | torch.Generator) -> None:
        if not self._is_active:
            return
        owner, frame = self._ownership.nearest(sys._getframe(1))
        call = self._calls.around(frame) if frame and owner is Owner.LIBRARY else None
        origin = Origin(owner, ("", frame.f_code, frame.f_lasti), call) if frame else UNKNOWN
        if not isinstance(value, Tensor):
            with contextlib.suppress(AttributeError):  # torch's own class, for a device that is not simulated
                setattr(value, blame.ORIGIN, origin)
            return
        tag = tag_of(value)
        if tag.history.origin is None and tag.made is not None and tag.made is tag.history.birth:
            tag.history = tag.history._replace(origin=origin)
            if owner is Owner.TESTS:
                self._place(value, _USERS)

    def refused(self, headline: str, action: str, operands: list[tuple[str, Any]], error: type[Exception]) -> None:
        _, nearest = self._ownership.nearest(sys._getframe(1))
        if nearest is None or not self._is_active or self._thread.is_moving:
            return
        frames = self._ownership.library_frames(nearest)
        if not frames:
            return
        call = self._calls.around(frames[0])
        values = [value for _, value in operands if value is not None]
        running = self._calls.running(nearest)
        refusal = Refusal(headline, action, values, error, self._device, nearest, frames, running)
        with torch._C.DisableTorchFunction():
            origins = [blame.origin_of(stray) for stray in refusal.strays]
            if origins and all(origin.failed_in is call for origin in origins):
                return
            key = (refusal.site, *((origin.site, origin.call in running) for origin in origins))
            if key not in self._reported and (key, frames[-1].f_code) not in self._judged:
                self._judged.add((key, frames[-1].f_code))
                cases = list(blame.cases(refusal))
                self._tally.cases += cases
                if cases and not any(case.doubt for case in cases):
                    self._reported.add(key)
        for origin in origins if key in self._reported else ():
            origin.failed_in = call

    def stand_down(self) -> None:
        self._is_placing = False


def _first_tensors(result: Any) -> Iterator[Tensor]:
    """`tolist` gives long lists that hold no tensor."""
    is_sequence = isinstance(result, list | tuple) and result and isinstance(result[0], Tensor)
    return tensors_in(result if is_sequence or isinstance(result, Tensor) else None)


def _redirected(args: Args, kwargs: Kwargs, device: str) -> tuple[Args, Kwargs]:
    return ((args[0], device, *args[2:]), kwargs) if len(args) > 1 else (args, {**kwargs, "device": device})


def _decisive(result: Tensor, args: Args) -> Origin | None:
    """A 0-dim CPU tensor may meet a GPU's, so it is not why a result with dimensions is on the CPU."""
    first = args[0]
    if isinstance(first, Tensor) and not first.dim() and result.dim():
        return next((blame.origin_of(tensor) for tensor in tensors_in(args) if tensor.dim()), None)
    return None


def _after_fork() -> None:
    """A loader's workers use the CPU, and they inherit tensors that a GPU user would have kept there."""
    for machine in machines:
        if isinstance(machine.supervisor, GpuUser):
            machine.forked_after_use = False
            machine.supervisor.stand_down()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
