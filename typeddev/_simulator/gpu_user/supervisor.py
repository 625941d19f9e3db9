"""Put what the tests make on the GPU, note where the library puts the rest, and collect what a GPU would refuse."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from typeddev._runtime.base import errors
from typeddev._simulator.core.machine import Machine, machines
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument, tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, is_gpu, is_wrapper, retag, tag_of
from typeddev._simulator.dispatch import catalog
from typeddev._simulator.gpu_user import appearances, blame, holdings, origins, violations
from typeddev._simulator.gpu_user.blame import Case, Refusal
from typeddev._simulator.gpu_user.calls import Calls, LibraryCall, arguments
from typeddev._simulator.gpu_user.holdings import is_a
from typeddev._simulator.gpu_user.models import UserModules
from typeddev._simulator.gpu_user.origins import Provenance
from typeddev._simulator.gpu_user.ownership import Owner, Ownership

__tracebackhide__ = True

_LIBRARY, _TESTS = Owner.LIBRARY, Owner.TESTS
_DEVICE_POSITIONS = {"Tensor.to": 1, "torch._C._nn._parse_to": 0}  # the latter is how `Module.to` reads it


@dataclass(slots=True)
class Activity:
    """What has happened since the last `GpuUser.take`."""

    operations: int = 0  # the library's
    on_gpu: int = 0
    saw_gpu: bool = False  # whether the library read the device of a tensor on the GPU
    cases: list[Case] = field(default_factory=list)


class GpuUser:
    def __init__(
        self,
        ownership: Ownership,
        on_call: Callable[[LibraryCall, list[FrameType]], None] | None = None,
        *,
        tests_see_gpus: bool,
    ) -> None:
        self._on_call = on_call
        self._ownership = ownership
        self._tests_see_gpus = tests_see_gpus
        self._calls = Calls(ownership, self._hand_over)
        self._models = UserModules(ownership, self._calls, self._move, lambda: machines[-1] is self._machine)
        self._follower = origins.Follower()
        self._machine: Machine | None = None  # on which it places tensors; a test may start a simulation of its own
        self._device = CPU
        self._movers: set[int] = set()  # the threads that are moving a model
        self._tally = Activity()
        self._reported: set[tuple[object, ...]] = set()
        self._judged: set[tuple[object, ...]] = set()  # in this test
        self._has_refused = False  # in this test
        self.library_sought_gpu = False

    @contextlib.contextmanager
    def supervising(self, *, placing: bool = True) -> Iterator[None]:
        """Take over the running simulation. Without `placing`, only swallow its errors."""
        machine = machines[-1]
        self._device = machine.gpu(machine.gpus - 1)
        with Patches() as patches:
            patches.set(machine, "supervisor", self)
            if placing:
                patches.set(self, "_machine", machine)
                patches.enter_context(catalog.decorated(self._decorate))
                self._models.install(patches)
                errors.takers.append(self._take_violation)
                patches.callback(errors.takers.remove, self._take_violation)
            appearances.install(patches, self._ownership, self._note_question, self._tests_see_gpus)
            yield

    def stand_down(self) -> None:
        self._machine = None

    def _note_question(self) -> None:
        self.library_sought_gpu = True

    def take(self) -> Activity:
        """Call it between tests."""
        self._models.move_finished(sys._getframe())
        self._calls.forget()
        self._judged.clear()
        self._has_refused = False
        tally, self._tally = self._tally, Activity()
        return tally

    @property
    def _is_moving(self) -> bool:
        return threading.get_ident() in self._movers

    def _decorate(self, op: Op) -> Handler:
        handler = appearances.decorate(op, self._ownership)
        if op.base.endswith("="):
            return handler
        if op.name in _DEVICE_POSITIONS and not self._tests_see_gpus:
            handler = self._staying_on_gpu(handler, _DEVICE_POSITIONS[op.name])
        if self._machine is not None and self._machine.kind != "cuda":
            handler = self._noticing_cuda(handler, self._machine.backend.messages["cuda"].text)
        nearest, around, movers = self._ownership.nearest, self._calls.around, self._movers
        is_question, is_device = op.is_silent, op.name == "Tensor.device"
        may_follow = op.name in origins.MOVES or op.base in ("as_tensor", "asarray", "tensor")

        def supervised(op: Op, args: Args, kwargs: Kwargs) -> Any:
            if machines[-1] is not self._machine:
                return handler(op, args, kwargs)
            owner, frame = (_TESTS, None) if movers and self._is_moving else nearest(sys._getframe(2))
            call = around(frame) if frame is not None and owner is _LIBRARY else None
            result = handler(op, args, kwargs)
            if is_question:
                if is_device and result.type == CPU:
                    self._follower.note(result, args[0])
                elif is_device and call is not None:
                    self._tally.saw_gpu |= is_gpu(str(result))
                    if call.is_constructor:
                        self._follower.note(result := torch.device(result), args[0])
                return result
            on_gpu = False
            for tensor in (result,) if type(result) is Tensor else _tensors(result):
                tag = tag_of(tensor)
                if tag.history.origin is None or (tag.device == CPU and (may_follow or _starts_with_scalar(args))):
                    self._account(tensor, op, args, kwargs, owner, frame, call)
                on_gpu = on_gpu or tag.device != CPU
            if call is not None:
                tally = self._tally
                tally.operations += 1
                if on_gpu or (args and isinstance(args[0], Tensor) and is_gpu(tag_of(args[0]).device)):
                    tally.on_gpu += 1
            return result

        return supervised

    def _staying_on_gpu(self, handler: Handler, position: int) -> Handler:
        """Wrap a move so that a test's tensor stays on the GPU.

        A test that says `.to(device)` would say so on a GPU too. One that means the CPU says `.cpu()`.
        """

        def staying(op: Op, args: Args, kwargs: Kwargs) -> Any:
            asked = argument(args, kwargs, position, "device")
            if (
                isinstance(asked, str | torch.device)
                and str(asked) == CPU
                and machines[-1] is self._machine
                and (not position or tag_of(args[0]).device == self._device)
                and self._ownership.nearest(sys._getframe(1))[0] is _TESTS
            ):
                if len(args) > position:
                    args = (*args[:position], self._device, *args[position + 1 :])
                else:
                    kwargs = {**kwargs, "device": self._device}
            return handler(op, args, kwargs)

        return staying

    def _noticing_cuda(self, handler: Handler, complaint: str) -> Handler:
        """Wrap a handler so that it reports a request for CUDA.

        On a machine without CUDA, a call that asks for it cannot go on. It is a finding all the same.
        """

        def noticing(op: Op, args: Args, kwargs: Kwargs) -> Any:
            try:
                return handler(op, args, kwargs)
            except Exception as error:
                if error.args == (complaint,):
                    self.refused(complaint, op.name, [], type(error))
                raise

        return noticing

    def _account(
        self,
        tensor: Tensor,
        op: Op,
        args: Args,
        kwargs: Kwargs,
        owner: Owner | None,
        frame: FrameType | None,
        call: LibraryCall | None,
    ) -> None:
        """Give a result its origin, and put it on the GPU if the tests made it."""
        tag, asked = tag_of(tensor), origins.asked_for(op, args, kwargs)
        is_new = origins.is_new(tag, op)
        if owner is _TESTS and is_new:
            origins.assign(tag, origins.TESTS)
            if tag.history.move is None and not (asked is not None and self._tests_see_gpus):
                self._place(tensor)
        elif followed := self._follower.followed(tensor, tag, op, args, asked):
            origins.assign(tag, followed)
        elif is_new or (call is not None and asked is not None):
            site = (op.name, frame.f_code, frame.f_lasti) if frame else None
            is_move = not is_new or tag.history.move is not None
            source = self._follower.source(asked) if call and call.is_constructor else None
            is_borrowed = source is not None and (source.owner is _TESTS or source.is_borrowed)
            names_device = asked is not None and not is_borrowed
            origins.assign(tag, Provenance(owner, site, call, is_move, names_device, is_borrowed))

    def _place(self, tensor: Tensor) -> None:
        tag = tag_of(tensor)
        if tag.device == CPU and not tag.pinned and not is_wrapper(tensor) and not tensor.is_mkldnn:
            retag(tensor, self._device, tag.history)

    def _hand_over(self, call: LibraryCall, frames: list[FrameType]) -> None:
        """Move a call's arguments to the GPU.

        A GPU user moves what one call returned before passing it to the next, but has no cause to move a 0-dim tensor.
        """
        if machines[-1] is not self._machine or (self._movers and self._is_moving):
            return
        entry = frames[-1]
        values = list(arguments(entry).values())
        with torch._C.DisableTorchFunction():
            if missing := self._machine.backend.missing_dtypes:
                call.has_missing_dtype = not missing.isdisjoint(_dtypes(values))
            for tensor in holdings.passed(values):
                origin = origins.of(tensor)
                if origin.owner is _TESTS:
                    is_handed_back = origin.call is not None
                elif is_handed_back := tag_of(tensor).device == CPU and tensor.dim() > 0:
                    maker = origin.call
                    is_handed_back = not (maker and (maker.is_import or maker is call or maker in call.outer))
                if is_handed_back:
                    origins.assign(tag_of(tensor), Provenance(_TESTS, call=call))
                    self._place(tensor)
            if self._on_call is not None and not call.is_import:
                self._on_call(call, frames)

    def _take_violation(self, message: str) -> bool:
        """Report a failed runtime check that involves the GPU, and let the test go on."""
        if machines[-1] is not self._machine or f'"{self._machine.kind}:' not in message:
            return False
        case = violations.of_library(message, sys._getframe(3), self._ownership)
        if case is not None and not self._has_refused:  # else a mismatch has told of the same cause
            self._tally.cases.append(case)
        return case is not None

    def _move(self, model: nn.Module) -> None:
        if machines[-1] is not self._machine or _is_split(model):
            return
        self._movers.add(threading.get_ident())
        try:
            # A model that refuses, such as one on "meta", stays where it is.
            with torch.inference_mode(False), contextlib.suppress(Exception):
                model.to(torch.device(self._device))
        finally:
            self._movers.discard(threading.get_ident())

    def made(self, value: Tensor | torch.Generator) -> None:
        if machines[-1] is not self._machine:
            return
        tag = tag_of(value) if isinstance(value, Tensor) else None
        if tag and (tag.history.origin is not None or tag.made is None or tag.made is not tag.history.birth):
            return  # an alias, such as a parameter
        owner, frame = self._ownership.nearest(sys._getframe(1))
        origin = origins.TESTS if owner is _TESTS else origins.UNKNOWN
        if frame is not None and owner is _LIBRARY:
            origin = Provenance(owner, ("", frame.f_code, frame.f_lasti), self._calls.around(frame))
        if isinstance(value, Tensor):
            origins.assign(tag_of(value), origin)
            if owner is _TESTS:
                self._place(value)
        else:
            with contextlib.suppress(AttributeError):  # torch's own class, for a device that is not simulated
                setattr(value, origins.ATTRIBUTE, origin)

    def refused(self, headline: str, action: str, operands: list[tuple[str, Any]], error: type[Exception]) -> None:
        if machines[-1] is not self._machine:
            return
        values = [value for _, value in operands if value is not None]
        with torch._C.DisableTorchFunction():
            if self._is_moving:
                self._tally.cases += blame.unmovable(headline, values, self._machine.backend)
                return
            _, nearest = self._ownership.nearest(sys._getframe(1))
            frames = self._ownership.library_frames(nearest)
            if nearest is not None and frames:
                call = self._calls.around(frames[0])
                running = [call, *call.outer]
                backend = self._machine.backend
                self._judge(
                    Refusal(headline, action, values, error, backend, self._device, nearest, frames, running), call
                )

    def _judge(self, refusal: Refusal, call: LibraryCall) -> None:
        suspects = [origins.of(stray) for stray in refusal.strays]
        if suspects and all(origin.failed_in is call for origin in suspects):
            return
        key = (refusal.site, *((origin.site, origin.call in refusal.running) for origin in suspects))
        if key not in self._reported and (key, refusal.frames[-1].f_code) not in self._judged:
            self._judged.add((key, refusal.frames[-1].f_code))
            cases = list(blame.cases(refusal))
            self._tally.cases += cases
            call.doubts += (case for case in cases if case.doubt)
            if cases and not any(case.doubt for case in cases):
                self._reported.add(key)
        self._has_refused |= key in self._reported
        for origin in suspects if key in self._reported else ():
            origin.failed_in = call


def _tensors(result: Any) -> Iterable[Tensor]:
    """Give the tensors in a call's result. `tolist` gives long lists that hold no tensor."""
    if isinstance(result, (list, tuple)):
        return tensors_in(result) if result and isinstance(result[0], Tensor) else ()
    return (result,) if is_a(result, Tensor) else ()


def _is_split(model: nn.Module) -> bool:
    """Tell whether the library has spread it over GPUs, which a user would not undo."""
    with torch._C.DisableTorchFunction():
        state = holdings.passed(holdings.reachable([model], set(), depth=0), depth=0)
        return len({device for tensor in state if is_gpu(device := tag_of(tensor).device)}) > 1


def _starts_with_scalar(args: Args) -> bool:
    return len(args) > 1 and isinstance(args[0], Tensor) and not args[0].dim()


def _dtypes(values: list[Any]) -> Iterator[str]:
    """Yield the dtypes that the tests chose for a call: the default one, and those of its arguments and their state."""
    for value in (torch.get_default_dtype(), *holdings.reachable(values, set(), depth=2)):
        if is_a(value, (Tensor, torch.dtype)):
            yield str(getattr(value, "dtype", value)).removeprefix("torch.")


def _after_fork() -> None:
    """Put a forked process back on the CPU.

    A loader's workers use the CPU, and they inherit tensors that a GPU user would have kept there.
    """
    for machine in machines:
        if isinstance(machine.supervisor, GpuUser):
            machine.forked_after_use = False
            machine.supervisor.stand_down()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
