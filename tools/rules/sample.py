"""A sample: the arguments of one call, with its tensors on the CPU."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from typeddev._rules.binding import TensorFacts


class Movable(NamedTuple):
    """Stands for an argument that is made anew for each placement."""

    kind: str  # "generator" or "device"


GENERATOR, DEVICE = Movable("generator"), Movable("device")
PLACED = (torch.Tensor, torch.nn.Module, Movable)


class Sample(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def map(self, change: Callable[[Any], Any]) -> "Sample":
        """Replace each argument that has a device, in a fixed order."""
        return Sample(_map(self.args, change), {key: _map(value, change) for key, value in self.kwargs.items()})

    def leaves(self) -> list[Any]:
        leaves: list[Any] = []
        self.map(leaves.append)
        return leaves

    def given(self, **kwargs: Any) -> "Sample":
        return Sample(self.args, self.kwargs | kwargs)

    def features(self) -> set[str]:
        """What might send this call down another path than the next one."""
        arguments = [*enumerate(self.args), *self.kwargs.items()]
        outlines = [f"{key}={_outline(value)}" for key, value in arguments]
        tensors = [leaf for leaf in self.leaves() if isinstance(leaf, torch.Tensor)]
        return {*outlines, str([tensor.dim() > 0 for tensor in tensors]), str([tensor.dim() for tensor in tensors])}


def describe(value: Any) -> TensorFacts | None:
    if isinstance(value, torch.Tensor):
        integral = not (value.is_floating_point() or value.is_complex() or value.dtype is torch.bool)
        return TensorFacts(str(value.device), value.dim(), integral)
    if isinstance(value, torch.Generator):
        return TensorFacts(str(value.device), generator=True)
    if isinstance(value, torch.nn.Module):
        state = [*value.parameters(), *value.buffers()]
        return TensorFacts(str(state[0].device)) if state else None
    return None


def most_varied(samples: Iterable[Sample], limit: int) -> list[Sample]:
    """Samples that each show something new, the most novel first."""
    candidates = [(sample, sample.features()) for sample in samples]
    chosen: list[Sample] = []
    seen: set[str] = set()
    while candidates and len(chosen) < limit:
        sample, features = max(candidates, key=lambda candidate: len(candidate[1] - seen))
        chosen.append(sample)
        seen |= features
        candidates = [candidate for candidate in candidates if candidate[1] - seen]
    return chosen


def _map(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, PLACED):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_map(member, change) for member in value)
    return value


def _outline(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}/{value.dim()}"
    if isinstance(value, torch.nn.Module):
        return str([name for name, _ in [*value.named_parameters(), *value.named_buffers()]] + [value.training])
    if isinstance(value, list | tuple):
        return str([_outline(member) for member in value[:3]])
    if type(value) is int and value < 0:
        return "negative"
    return str(value) if isinstance(value, str | bool | Movable) else type(value).__name__
