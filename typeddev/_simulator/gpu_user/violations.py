"""Turn a runtime check that fails on the user's GPU into a finding."""

from __future__ import annotations

from types import FrameType

from typeddev._codes import ANNOTATION
from typeddev._runtime.base.errors import GENERATED
from typeddev._simulator.gpu_user import source
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.ownership import Owner, Ownership, stack
from typeddev._simulator.gpu_user.source import Spot


def violation(message: str, place: Spot) -> Case:
    """Describe a failed check. Its cause is the same on whichever devices it fails."""
    headline, _, advice = message.partition("\n")
    return Case(headline.partition(" is on ")[0], ANNOTATION.name, headline, place, "", None, advice, "")


def checked_function(frames: list[FrameType]) -> Spot | None:
    """Find the function whose check is running, from frames that are innermost first."""
    for frame in frames:
        if frame.f_code.co_filename.startswith(GENERATED) and (state := frame.f_locals.get("_td")):
            return source.definition(state.function)
    return None


def of_library(message: str, frame: FrameType, ownership: Ownership) -> Case | None:
    """Describe a failed check if it is the library's fault, which an argument that a test passed is not."""
    owner, nearest = ownership.nearest(frame)
    frames = list(stack(frame))
    function = checked_function(frames[: frames.index(nearest)] if nearest else frames)
    if function is not None and not any(each.f_code.co_name == "enter" for each in frames[:1]):
        return violation(message, function) if ownership.is_library(function.path) else None
    if nearest is not None and owner is Owner.LIBRARY:
        return violation(message, source.spot(("", nearest.f_code, nearest.f_lasti)))
    return None
