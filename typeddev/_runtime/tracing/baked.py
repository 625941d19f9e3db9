"""`td.baked_devices`: the devices that a traced or exported graph is tied to."""

from __future__ import annotations

import linecache
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import torch

from typeddev._runtime.base.versions import relying_on_torch
from typeddev._runtime.tracing import graphs
from typeddev._runtime.tracing.graphs import Step

_MOVES = ("type_as", "to", "_to_copy", "cuda", "cpu")


@dataclass(frozen=True)
class BakedDevice:
    """One finding of `td.baked_devices`."""

    device: torch.device
    operation: str
    """The operator that names the device, or "constant" for a tensor that is stored in the graph."""
    file: str | None
    line: int | None
    source: str
    """The text of that line, if the file can be read."""
    fix: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file else ""
        what = "a constant tensor" if self.operation == "constant" else f'"{self.operation}"'
        return f'{place}{what} is fixed to "{self.device}". {self.fix}' + (self.source and f"\n    {self.source}")


@relying_on_torch("td.baked_devices()")
def baked_devices(graph: object) -> list[BakedDevice]:
    """List the places where a traced, scripted or exported model names a device, in the order that they run.

    A tensor made on the host, and then moved to follow another before it meets any input, ties nothing down.
    """
    found: dict[Hashable, BakedDevice] = {}
    for steps in graphs.read(graph):
        for step, device, place in _baked(steps):
            file, line = place or (None, None)
            operation = "constant" if step.named is None else step.operation
            moved = step.named is None or step.operation in _MOVES
            fix = "Use td.move_like(value, x)" if moved else "Use a td factory with device=x, where x is a tensor"
            source = linecache.getline(file, line).strip() if file and line else ""
            # A loop, or a layer used many times, records one line over and over.
            found.setdefault((place or id(step), device), BakedDevice(device, operation, file, line, source, fix))
    return list(found.values())


def _baked(steps: list[Step]) -> Iterator[tuple[Step, torch.device, tuple[str, int] | None]]:
    following: set[Hashable] = set()  # values whose device comes from the inputs or the weights
    fixed: dict[Hashable, set[int]] = {}  # for other values, the steps that fixed their device, harmlessly so far
    scalars: set[Hashable] = set()  # 0-dim constants on the host, which mix with any device
    harmful: set[int] = set()
    places = [step.place for step in steps]
    for index, step in enumerate(steps):
        follows = any(value in following for value in step.inputs)
        origins = {origin for value in step.inputs for origin in fixed.get(value, ())}
        for origin in origins:
            places[origin] = places[origin] or step.place  # a stored tensor has no line but that of its first use
        if step.constant is not None:
            if step.constant.ndim == 0 and step.constant.device.type == "cpu":
                scalars.update(step.outputs)
            else:
                origins = {index}
        elif step.named is not None:
            scalar = step.scalar or (step.operation in _MOVES and step.inputs[0] in scalars)
            origins = set() if scalar else {index}
            if follows or step.named.type != "cpu":
                harmful.add(index)
        elif step.operation == "type_as" and step.inputs[-1] in following:
            origins = set()
        elif follows or step.operation == "output":
            harmful |= origins
            origins = set()
        if follows or (step.operation == "input" and step.constant is None):
            following.update(step.outputs)
        fixed.update(dict.fromkeys(step.outputs, origins))
    for index in sorted(harmful):
        step = steps[index]
        yield (
            step,
            step.constant.device if step.constant is not None else step.named or torch.device("cpu"),
            places[index],
        )
