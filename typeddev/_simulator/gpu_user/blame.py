"""Decide whether a refused call is the library's bug, and what its cause is."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from typeddev._codes import BUFFER_HAZARDS, MISMATCH, NEEDS_CPU, UNSUPPORTED
from typeddev._rules.backends import Backend
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.sites import Site
from typeddev._simulator.core.tags import CPU, tag_of
from typeddev._simulator.gpu_user import holdings, origins, source
from typeddev._simulator.gpu_user.calls import LibraryCall, arguments, receiver
from typeddev._simulator.gpu_user.holdings import is_a
from typeddev._simulator.gpu_user.origins import Provenance
from typeddev._simulator.gpu_user.ownership import Owner, stack
from typeddev._simulator.gpu_user.source import Spot

_DEVICE_OPTION = re.compile(r"(.*_)?(device|dev|map_location)")
_CONVERSIONS = ("numpy", "__array__")  # the methods of a class that stands in for a tensor
_LACKED_DTYPE = re.compile(r"not implemented for '(\w+)'")
_GPU_SWITCH = re.compile(r"(.*_)?(cuda|gpu)")

FOLLOW_IT = "Give it the device of the tensor that it meets"
REGISTER_IT = (
    "Keep layers in nn.ModuleList or nn.ModuleDict, and tensors in buffers that are read when used"
    f"; but {BUFFER_HAZARDS}"
)
OUT_OF_SIGHT = "The library did not make the tensor, or made it out of sight"
NAMED_BY_VARIABLE = "A variable names its device, and a GPU user might set that"


class Case(NamedTuple):
    """One cause, and one place where it fails."""

    cause: str  # cases with the same cause are one finding
    code: str
    message: str
    failure: Spot
    story: str  # where the tensor came from; "{place}" stands for `made`
    made: Spot | None
    advice: str
    doubt: str  # why a GPU user may never meet it; empty for a finding
    scenario: str = ""  # of `td.devicecheck`, if it showed only when a call was replayed


@dataclass
class Refusal:
    """A call that a GPU would refuse, made while the library was running."""

    headline: str
    action: str
    operands: list[Tensor | torch.Generator]
    error: type[Exception]
    backend: Backend
    device: str  # the user's
    nearest: FrameType  # the tests', if the library has called them back
    frames: list[FrameType]  # the library's, innermost first
    running: list[LibraryCall]  # innermost first

    @property
    def site(self) -> Site:
        return self.action, self.frames[0].f_code, self.frames[0].f_lasti

    @property
    def is_unsupported(self) -> bool:
        """Tell whether the backend lacks something that CUDA has."""
        is_listed = any(self.headline == message.text for message in self.backend.messages.values())
        return self.backend.name != "cuda" and (is_listed or self.error is NotImplementedError)

    @functools.cached_property
    def strays(self) -> list[Tensor | torch.Generator]:
        """The operands to blame, if it mixes devices. A 0-dim CPU tensor is harmless beside another suspect."""
        if self.is_unsupported:
            return []
        if len({device_of(value) for value in self.operands}) < 2 and not any(map(_is_generator, self.operands)):
            return []
        away = [value for value in self.operands if device_of(value) != self.device]
        return [value for value in away if not _is_cpu_scalar(value)] or away


def device_of(value: Tensor | torch.Generator) -> str:
    """Name the device of a tensor or a generator. A generator serves every GPU of its kind."""
    if isinstance(value, Tensor):
        return tag_of(value).device
    return CPU if value.device.type == CPU else machines[-1].gpu(machines[-1].gpus - 1)


def _is_generator(value: object) -> bool:
    return not isinstance(value, Tensor)


def _is_cpu_scalar(value: Tensor | torch.Generator) -> bool:
    return isinstance(value, Tensor) and not value.dim() and device_of(value) == CPU


def cases(refusal: Refusal) -> Iterator[Case]:
    # A user builds a model on the CPU, from CPU arguments, and moves it afterwards.
    if any(frame.f_code.co_name == "__init__" and _is_module(frame) for frame in refusal.frames):
        return
    if strays := refusal.strays:
        yield from filter(None, (_mixed(refusal, stray) for stray in strays))
    elif refusal.nearest is refusal.frames[0]:
        yield unaccepted(refusal)


def unaccepted(refusal: Refusal) -> Case:
    """Describe a call that the GPU refuses though its operands are on one device."""
    return _unsupported(refusal) if refusal.is_unsupported else _needs_cpu(refusal)


def is_count(value: object) -> bool:
    """Tell whether a value looks like lengths or sizes, which are at home on the CPU."""
    return isinstance(value, Tensor) and value.dim() <= 1 and not value.is_floating_point()


def mixing(refusal: Refusal, stray: Tensor | torch.Generator) -> str:
    """Word the mixing of a stray value with the other operands."""
    found = device_of(stray)
    other = next((device for device in map(device_of, refusal.operands) if device != found), refusal.device)
    return f'"{refusal.action}" mixes "{found}" and "{other}"'


def story_of(stray: Tensor | torch.Generator, origin: Provenance) -> str:
    """Say where a stray value came from."""
    found = device_of(stray)
    side = "The generator" if _is_generator(stray) else "The CPU side" if found == CPU else f'The side on "{found}"'
    return f"{side} is {'moved there' if origin.is_move else 'made'} at {{place}}"


def left_behind(kind: type, name: str, found: str, *, is_placed: bool = True) -> str:
    """Say that a plain attribute holds a stray value, and where that is made if it `is_placed`."""
    return (
        f'"{kind.__name__}.{name}" {"holds what is made at {place}, but " * is_placed}is not registered with the '
        f'module, so ".to()" leaves it on {"the CPU" if found == CPU else found}'
    )


def attribute_cause(kind: type, name: str) -> str:
    return f"{kind.__module__}.{kind.__qualname__}.{name}"


def unmovable(headline: str, operands: list[Any], backend: Backend) -> Iterator[Case]:
    """Yield the cases for a model's state that the GPU refuses as the model is moved."""
    for origin in map(origins.of, operands):
        if backend.missing_dtypes and origin.site and origin.call and not origin.call.has_missing_dtype:
            made = source.spot(origin.site)
            message = f'A model that holds this tensor cannot move to "{backend.name}": {_sentence(headline)}'
            yield Case(f"{made.path}:{made.line}", UNSUPPORTED.name, message, made, "", None, "Use float32", "")


def _sentence(headline: str) -> str:
    """Return the first sentence of torch's error, which says what is wrong."""
    return re.split(r"\.\s|\n", headline)[0]


def _is_module(frame: FrameType) -> bool:
    return is_a(receiver(frame), nn.Module)


def _mixed(refusal: Refusal, stray: Tensor | torch.Generator) -> Case | None:
    origin, found = origins.of(stray), device_of(stray)
    if origin.owner is Owner.TESTS:
        return None
    failure = source.spot(refusal.site)
    made = source.spot(origin.site) if origin.site else None
    story = story_of(stray, origin) if made else ""
    cause = f"{(made or failure).path}:{(made or failure).line}"
    advice, doubt = FOLLOW_IT, ""
    if origin.call is None or made is None:
        doubt = OUT_OF_SIGHT
    elif origin.call.is_import:
        story += ", as the module is imported"
        advice = "Move it to the device of the tensor that it meets"
        if _was_passed_in(origin, made, refusal.frames[-1]):
            doubt = "The test passed it in, and a GPU user might move it first"
    elif origin.call not in refusal.running:
        holder = _holder(origin, refusal.frames) if origin.call.built_a_model else None
        if holder is None:
            doubt = "An earlier call made it, and a GPU user might have a way to move it"
        else:
            cause, story, advice = attribute_cause(*holder), left_behind(*holder, found), REGISTER_IT
    if not doubt and made and found == CPU and origin.names_device and not source.spells_device(made):
        doubt = NAMED_BY_VARIABLE
    if not doubt and refusal.nearest is not refusal.frames[0] and not _is_module(refusal.nearest):
        doubt = "It fails in a function of the tests, which may be meant to take CPU tensors"
    return Case(
        cause, MISMATCH.name, mixing(refusal, stray), failure, story, made, advice, doubt or circumstances(refusal)
    )


def _needs_cpu(refusal: Refusal) -> Case:
    found, doubt = next(map(device_of, refusal.operands), refusal.device), ""
    if refusal.action == "Tensor.numpy":
        message = f'"{refusal.action}" needs a CPU tensor, but this one is on "{found}"'
        entry = refusal.frames[-1]
        if entry.f_code.co_name in _CONVERSIONS and receiver(entry) is not None:
            doubt = "The test asked for an array, and a GPU user would move the object first, as with a tensor"
    else:
        message = f'"{refusal.action}" fails on "{found}": {_sentence(refusal.headline)}'
        # Lengths and sizes are at home on the CPU, and so is what is to be pinned.
        given = holdings.passed(arguments(refusal.frames[-1]).values())
        counts = [tag_of(tensor).history for tensor in given if is_count(tensor)]
        histories = [tag_of(value).history for value in refusal.operands if isinstance(value, Tensor)]
        if refusal.action == "Tensor.pin_memory" or any(each is other for each in histories for other in counts):
            doubt = "The test passed the tensor in, and a GPU user might keep it on the CPU"
    case = _at_failure(refusal, NEEDS_CPU.name, message, 'Call ".cpu()" on it first', doubt)
    if lacked := _LACKED_DTYPE.search(refusal.headline):  # one conversion cures each such line of the call
        called = refusal.frames[-1].f_code
        cause = f"{called.co_filename}:{called.co_firstlineno} {lacked[1]}"
        return case._replace(cause=cause, advice="Convert it to a dtype that has a kernel, or do this step on the CPU")
    return case


def _unsupported(refusal: Refusal) -> Case:
    message = f'"{refusal.action}" fails on "{refusal.backend.name}": {_sentence(refusal.headline)}'
    advice, doubt = "Do this step on the CPU, and move its result", ""
    if refusal.headline == refusal.backend.messages["cuda"].text:
        advice = "Take the device from a tensor at hand"
    elif refusal.headline == refusal.backend.messages["dtype"].text:
        advice = "Use float32, or do this step on the CPU"
        if refusal.running[0].has_missing_dtype:
            doubt = "The test works in a dtype that a user of this GPU cannot have"
    return _at_failure(refusal, UNSUPPORTED.name, message, advice, doubt)


def _at_failure(refusal: Refusal, code: str, message: str, advice: str, doubt: str) -> Case:
    failure = source.spot(refusal.site)
    return Case(
        f"{failure.path}:{failure.line}", code, message, failure, "", None, advice, doubt or circumstances(refusal)
    )


def _was_passed_in(origin: Provenance, made: Spot, entry: FrameType) -> bool:
    code = entry.f_code
    if made.path == code.co_filename and code.co_firstlineno <= made.line <= entry.f_lineno:
        return False  # a parameter's default
    values = arguments(entry).values()
    state = holdings.reachable([value for value in values if is_a(value, nn.Module)], set(), depth=0)
    return any(origins.of(tensor) is origin for tensor in holdings.passed([*values, *state]))


def _holder(origin: Provenance, frames: list[FrameType]) -> tuple[type, str] | None:
    """Return the class and the plain attribute in which a module that is in use keeps a tensor of this origin."""
    in_use = [value for frame in frames for value in frame.f_locals.values() if is_a(value, nn.Module)]
    modules = [value for value in holdings.reachable(in_use, set(), depth=0) if is_a(value, nn.Module)]
    for module in modules:
        for name, value in holdings.unregistered(module):
            for held in holdings.reachable([value], {id(module)}):
                if is_a(held, (Tensor, torch._C.Generator)) and origins.of(held) is origin:
                    return type(module), name
    return None


def circumstances(refusal: Refusal) -> str:
    """Return what in the circumstances suggests that a GPU user would not get here."""
    frames = refusal.frames
    is_loading = any(frame.f_globals.get("__name__", "").startswith("torch.utils.data.") for frame in stack(frames[0]))
    if is_loading or any(is_a(receiver(frame), Dataset) for frame in frames):
        return "It is in a data set or its loader, whose tensors usually stay on the CPU"
    for name, value in _options(frames):
        if _keeps_off(name, value, refusal.device):
            return f'"{name}" is {value!r} here, and a GPU user would set that'
    if any(source.catches(source.spot(("", frame.f_code, frame.f_lasti)), refusal.error) for frame in frames):
        return "The library catches the error"
    on_gpu = [origins.of(value) for value in refusal.operands if device_of(value) == refusal.device]
    if on_gpu and all(each.owner is Owner.TESTS and each.call and each.call not in refusal.running for each in on_gpu):
        return "The GPU side is state that the library made on the CPU, and that a test once passed back to it"
    return ""


def _options(frames: list[FrameType]) -> Iterator[tuple[str, Any]]:
    """Return the settings of the objects at work, and the arguments of the function that the test called."""
    for frame in frames:
        yield from holdings.attributes(receiver(frame)).items()
    for frame in reversed(frames):
        yield from arguments(frame).items()
        if not frame.f_code.co_flags & inspect.CO_VARARGS:  # else it may be a decorator's wrapper
            break


def _keeps_off(name: str, value: Any, device: str) -> bool:
    if _DEVICE_OPTION.fullmatch(name):
        return value is None or (is_a(value, (str, torch.device)) and not _is_same(str(value), device))
    return value is False and _GPU_SWITCH.fullmatch(name) is not None


def _is_same(named: str, device: str) -> bool:
    return device in (named, f"{named}:0")
