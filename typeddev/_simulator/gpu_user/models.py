"""Build each model on the CPU, and give it a real `.to()` when it is first used, as a GPU user does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import nn

from typeddev._simulator.core.patching import Patches
from typeddev._simulator.dispatch import mode
from typeddev._simulator.gpu_user import holdings
from typeddev._simulator.gpu_user.calls import Calls, LibraryCall, receiver
from typeddev._simulator.gpu_user.holdings import is_a
from typeddev._simulator.gpu_user.ownership import Owner, Ownership, stack

__tracebackhide__ = True


@dataclass(eq=False)
class _Building:
    """A running or finished function, with the modules that were made during it and have not been moved."""

    frame: FrameType
    maker: Any  # its `self`
    modules: list[nn.Module] = field(default_factory=list)
    calls: set[LibraryCall] = field(default_factory=set)

    @property
    def is_constructor(self) -> bool:
        return self.frame.f_code.co_name == "__init__" and is_a(self.maker, nn.Module)

    def roots(self) -> list[nn.Module]:
        """Return the modules that the user has in hand.

        A plain object that builds a model is in charge of its device.
        """
        taken: set[int] = set()
        if self.maker is not None and not is_a(self.maker, nn.Module):
            taken.update(map(id, holdings.reachable([self.maker], set())))
        children = {id(child) for module in self.modules for child in holdings.registered(module)}
        tops = [module for module in self.modules if id(module) not in children and id(module) not in taken]
        if len(tops) < 2:
            return tops
        holds = {id(top): set(map(id, holdings.reachable([top], set()))) - {id(top)} for top in tops}
        held = set().union(*holds.values())
        roots = []
        # Children may refer to their parent, and then the first to be made is the root.
        for top in sorted(tops, key=lambda top: id(top) in held):
            if id(top) not in taken:
                roots.append(top)
                taken |= holds[id(top)]
        return roots


class UserModules:
    def __init__(
        self, ownership: Ownership, calls: Calls, move: Callable[[nn.Module], None], is_placing: Callable[[], bool]
    ) -> None:
        self._is_placing = is_placing
        self._ownership, self._calls, self._move = ownership, calls, move
        self._buildings: dict[FrameType, _Building] = {}
        self._waiting: dict[int, _Building] = {}  # by the module's identity
        self._watch = Patches()

    def install(self, patches: Patches) -> None:
        for name in ("__init__", "__setstate__"):
            patches.wrap(nn.Module, name, self._made)
        patches.callback(self._watch.close)
        if self._waiting:
            self._watch_uses()

    def _watch_uses(self) -> None:
        """Hear of the first use of a waiting module. It slows every module down, so it lasts only while one waits."""
        waiting, look_up = self._waiting, object.__getattribute__

        # Any use starts with an attribute, be it a method or a buffer, so no stale tensor is in anyone's hand yet.
        def __getattribute__(module: nn.Module, name: str) -> Any:
            if id(module) in waiting:
                self._used(module, sys._getframe(1))
            return look_up(module, name)

        self._watch.set(nn.Module, "__getattribute__", __getattribute__)

    def _made(self, original: Callable[..., None], module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        if not (self._is_placing() and mode.is_watching()):
            return
        owner, frame = self._ownership.nearest(sys._getframe(1))
        if frame is None or id(module) in self._waiting:
            return
        call = self._calls.around(frame) if owner is Owner.LIBRARY else None
        builder = self._builder(frame, call)
        if builder is None or (call and call.is_import):
            return
        if builder not in self._buildings:
            self._buildings[builder] = _Building(builder, receiver(builder))
        if not self._waiting:
            self._watch_uses()
        building = self._waiting[id(module)] = self._buildings[builder]
        building.modules.append(module)
        if call:
            building.calls.add(call)

    def _builder(self, frame: FrameType, call: LibraryCall | None) -> FrameType | None:
        """Find the call into the library, or the constructor of the tests' own module around it."""
        builder = self._ownership.library_frames(frame)[-1] if call else None
        for outer in stack(builder or frame):
            is_constructor = outer.f_code.co_name == "__init__" and self._ownership.of(outer) is not None
            if is_constructor and (outer in self._buildings or is_a(receiver(outer), nn.Module)):
                builder = outer
        return builder

    def _used(self, module: nn.Module, frame: FrameType) -> None:
        own = self._waiting.get(id(module))
        outer: FrameType | None = frame
        while outer is not None:
            building = self._buildings.get(outer)
            if building is not None and (building is own or building.is_constructor):
                return
            outer = outer.f_back
        self.move_finished(frame)

    def move_finished(self, frame: FrameType) -> None:
        """Move what has been built by functions that have returned."""
        if not (self._is_placing() and mode.is_watching()) or torch._C._functorch.maybe_current_level() is not None:
            return
        running = set(stack(frame))
        finished = [self._buildings.pop(builder) for builder in list(self._buildings) if builder not in running]
        for building in finished:
            for module in building.modules:
                self._waiting.pop(id(module), None)
        if not self._waiting:
            self._watch.close()
        for building in reversed(finished):  # a parent's own `.to()` gets to move its children
            for root in building.roots():
                self._move(root)
                for call in building.calls:
                    call.built_a_model = True
