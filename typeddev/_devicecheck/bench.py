"""The steps of a scenario: copy the target, move it, and call it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from typeddev._devicecheck import copies
from typeddev._devicecheck.annotations import Annotations
from typeddev._devicecheck.subject import Name, Subject, Way, backward, module_of, split
from typeddev._devicecheck.witness import Witness
from typeddev._simulator import session
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, device_of, tag_of
from typeddev._simulator.dispatch import catalog
from typeddev._simulator.gpu_user import origins, source
from typeddev._simulator.gpu_user.origins import Provenance

__tracebackhide__ = True

Target = Callable[..., Any]


@dataclass
class Bench:
    subject: Subject
    annotations: Annotations | None  # without them, neither they nor the result's device is checked
    witness: Witness
    way: Way
    backend: str | None  # without one, each step is done on the CPU, which shows what fails for other reasons
    given: dict[Provenance, Name] = field(default_factory=dict)  # the argument that each tensor came in

    @contextlib.contextmanager
    def machine(self, gpus: int = 1) -> Iterator[str]:
        """Simulate a machine within the block, and give its last GPU."""
        if self.backend is None:
            yield CPU
            return
        with session.running(gpus, None, backend=self.backend, is_inherited=False), Patches() as patches:
            machine = machines[-1]
            patches.set(machine, "supervisor", self.witness)
            patches.set(self.witness, "machine", machine)
            patches.enter_context(catalog.decorated(self.witness.decorate))
            yield machine.gpu(gpus - 1)

    def build(self) -> Target:
        """Make a new target on the CPU."""
        target = copies.twin(self.subject.target)
        if self.way.is_flipped and (module := module_of(target)) is not None:
            module.train(not module.training)
        return target

    def move(self, target: Target, device: str) -> Target:
        self.witness.device = device
        if (module := module_of(target)) is not None:
            module.to(torch.device(device))
        self.note_state(target)
        return target

    def note_state(self, target: Target) -> None:
        """Take note of the tensors that the target holds on another device than the user's."""
        if self.witness.machine and (module := module_of(target)) is not None:
            self.witness.note_left_behind(module)

    def call(self, target: Target, device: str, around: Callable[[], Any] = contextlib.nullcontext) -> None:
        """Call the target with arguments on a device, within the block that `around` gives."""
        self.witness.device = device
        arguments = self.subject.arguments_on(device, self.way)
        self._label(arguments)
        args, kwargs = split(arguments)
        annotations = self.annotations
        checks = annotations.enforced(target) if annotations and device != CPU else contextlib.nullcontext(target)
        with checks as checked, around():
            result = checked(*args, **kwargs)
            if self.way.has_backward:
                backward(result)
        if self.witness.machine and annotations and not annotations.places_result:
            self._check_result(result, device)

    def _label(self, arguments: dict[Name, Any]) -> None:
        with torch._C.DisableTorchFunction():
            for name, value in arguments.items():
                self.given[origin := Provenance(None)] = name
                for tensor in copies.tensors(value):
                    origins.assign(tag_of(tensor), origin)

    def _check_result(self, result: Any, device: str) -> None:
        packed = [part.batch_sizes for part in copies.parts(result) if isinstance(part, PackedSequence)]
        for tensor in copies.tensors(result):
            found = device_of(tensor)
            with torch._C.DisableTorchFunction():
                if found != device and not any(tensor is each for each in packed) and not self._is_at_home(tensor):
                    message = f'The result is on "{found}", but the inputs are on "{device}"'
                    case = self.witness.stray(tensor, message, source.definition(self.subject.function))
                    self.witness.cases.append(case)

    def _is_at_home(self, tensor: Tensor) -> bool:
        """Tell whether a result follows from an argument that stays on the CPU, or is a count kept there."""
        made = tag_of(tensor).made
        is_lengths = made is not None and made[0].endswith(("_pad_packed_sequence", "_pack_padded_sequence"))
        return is_lengths or origins.of(tensor) in self.given
