"""Watch one scenario on a simulated machine, and trace each call that a GPU would refuse to its cause."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from typeddev._codes import MISMATCH
from typeddev._devicecheck import copies
from typeddev._runtime.auditing.audit import LeftBehind
from typeddev._simulator.core import sites
from typeddev._simulator.core.machine import Machine, machines
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import CPU, PLAIN, tag_of
from typeddev._simulator.gpu_user import blame, holdings, origins, source
from typeddev._simulator.gpu_user.blame import Case, Refusal
from typeddev._simulator.gpu_user.calls import LibraryCall
from typeddev._simulator.gpu_user.origins import Provenance
from typeddev._simulator.gpu_user.ownership import Owner, stack
from typeddev._simulator.gpu_user.source import Spot

__tracebackhide__ = True

# No recurrent layer has a backward pass in evaluation on CUDA. It is the check that asked for one, and not the target.
_RNN_IN_EVALUATION = "cudnn RNN backward can only be called in training mode"
_CACHE_ADVICE = "Make it again when its device is not the input's, or register it as a non-persistent buffer"


class OutOfTime(BaseException):
    """The check has used up its time. It is no `Exception`, so that no handler of the target's takes it."""


class Holder(NamedTuple):
    """The plain attribute in which a module keeps a tensor."""

    kind: type
    name: str
    path: str  # from the target, as `td.audit` gives it
    is_cache: bool  # a call filled it, and not the constructor


@dataclass
class Witness:
    is_own: Callable[[FrameType], bool]  # whether a frame is of the code that is checked
    deadline: float = math.inf  # of `time.process_time`
    machine: Machine | None = None
    device: str = CPU  # the user's, at present
    is_doubting: bool = False  # whether to say what a GPU user might do differently
    audited: list[LeftBehind] = field(default_factory=list)  # what `td.audit` says of the target
    cases: list[Case] = field(default_factory=list)
    host_only: list[Provenance] = field(default_factory=list)  # of the GPU tensors that a call needed on the CPU
    met_given: bool = False  # whether a stray tensor was one that the module's user gave it
    _holders: dict[Provenance, Holder] = field(default_factory=dict)
    _follower: origins.Follower = field(default_factory=origins.Follower)

    def decorate(self, op: Op) -> Handler:
        """Have each result remember who decided its device."""
        handler = op.handler

        def watched(op: Op, args: Args, kwargs: Kwargs) -> Any:
            result = handler(op, args, kwargs)
            if machines[-1] is not self.machine:
                return result
            if op.name == "Tensor.device" and result.type == CPU:
                self._follower.note(result, args[0])
            elif not op.is_silent:
                if time.process_time() > self.deadline:
                    raise OutOfTime
                for tensor in tensors_in(result):
                    self._account(tensor, op, args, origins.asked_for(op, args, kwargs))
            return result

        return watched

    def _account(self, tensor: Tensor, op: Op, args: Args, asked: Any) -> None:
        tag = tag_of(tensor)
        if tag.made is None:  # an alias of what was there before
            return
        if followed := self._follower.followed(tensor, tag, op, args, asked):
            origins.assign(tag, followed)
        elif origins.is_new(tag, op):
            is_move = tag.history.move is not None
            origins.assign(tag, Provenance(None, tag.made, is_move=is_move, names_device=asked is not None))

    def made(self, value: Tensor | torch.Generator) -> None:
        origin = Provenance(None, sites.here(""))
        if isinstance(value, Tensor):
            if (tag := tag_of(value)).history.origin is None and tag.made is not None:
                origins.assign(tag, origin)
        elif hasattr(value, "__dict__"):
            setattr(value, origins.ATTRIBUTE, origin)

    def note_left_behind(self, root: nn.Module) -> None:
        """Give each tensor in a plain attribute an origin of its own, so that what follows from it names it."""
        with torch._C.DisableTorchFunction():
            seen: copies.Memo = {id(each): each for each in (*root.modules(), *root.parameters(), *root.buffers())}
            for prefix, module in root.named_modules():
                for name, value in holdings.unregistered(module):
                    for held in copies.parts(value, seen=seen):
                        if type(held) in PLAIN and (tag := tag_of(held)).device != self.device:
                            before, is_cache = origins.of(held), tag.made is not None
                            if before not in self._holders or is_cache:
                                origin = Provenance(None, tag.made) if is_cache else _renewed(before)
                                self._holders[origin] = Holder(
                                    type(module), name, f"{prefix}.{name}".lstrip("."), is_cache
                                )
                                origins.assign(tag, origin)

    def refused(self, headline: str, action: str, operands: list[tuple[str, Any]], error: type[Exception]) -> None:
        assert self.machine is not None
        if headline.startswith(_RNN_IN_EVALUATION):
            return
        frames = self.own_frames(stack(sys._getframe(1)))
        values = [value for _, value in operands if value is not None]
        refusal = Refusal(
            headline, action, values, error, self.machine.backend, self.device, frames[0], frames, [LibraryCall(False)]
        )
        with torch._C.DisableTorchFunction():
            if refusal.strays:
                for stray in refusal.strays:
                    message = blame.mixing(refusal, stray)
                    case = self.stray(stray, message, source.spot(refusal.site))
                    doubt = case.doubt or (blame.circumstances(refusal) if self.is_doubting else "")
                    self.cases.append(case._replace(doubt=doubt))
            else:
                self.cases.append(blame.unaccepted(refusal))
                if not refusal.is_unsupported:
                    self.host_only += (origins.of(value) for value in values if blame.is_count(value))

    def own_frames(self, frames: list[FrameType]) -> list[FrameType]:
        """Pick the frames of the checked code, innermost first. If the target is torch's own, those are torch's."""
        package = f"{__name__.partition('.')[0]}."
        inside: list[FrameType] = []
        for frame in frames:
            module = str(frame.f_globals.get("__name__"))
            if module == f"{__package__}.bench":
                break
            if not module.startswith(package) and not frame.f_code.co_filename.startswith("<typeddev"):
                inside.append(frame)
        return [frame for frame in inside if self.is_own(frame)] or inside or frames[:1]

    def stray(self, value: Tensor | torch.Generator, message: str, failure: Spot) -> Case:
        """Say where a value that is not on the user's device came from, and how to cure that."""
        origin, found = origins.of(value), blame.device_of(value)
        self.met_given |= origin.owner is Owner.TESTS
        made = source.spot(origin.site) if origin.site and origin.site[1] else None
        cause = f"{(made or failure).path}:{(made or failure).line}"
        story, advice, doubt = blame.story_of(value, origin) if made else "", blame.FOLLOW_IT, ""
        if holder := self._holders.get(origin):
            kind, name = holder.kind, holder.name
            made = made or source.assignment(kind, name)
            cause = blame.attribute_cause(kind, name)
            story = blame.left_behind(kind, name, found, is_placed=made is not None)
            audited = next((each for each in self.audited if _is_within(each.path, holder.path)), None)
            advice = audited.fix if audited else _CACHE_ADVICE if holder.is_cache else blame.REGISTER_IT
            if audited and audited.kind == "closure":
                story = f'"{audited.path}" {audited.problem}'
        elif made is None:
            story = "The stray tensor is older than the call, and no move reaches it"
            advice = "Move it to the device of the tensor that it meets, or pass it as an argument"
            doubt = blame.OUT_OF_SIGHT
        if made and origin.names_device and not source.spells_device(made):
            doubt = blame.NAMED_BY_VARIABLE
        return Case(cause, MISMATCH.name, message, failure, story, made, advice, doubt)


def _is_within(path: str, attribute: str) -> bool:
    return path == attribute or path.startswith((f"{attribute}.", f"{attribute}["))


def _renewed(origin: Provenance) -> Provenance:
    return Provenance(origin.owner, origin.site, names_device=origin.names_device)
