"""Device errors: torch's own words, then the story of each tensor. Raised at once, or collected to keep going."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from typeddev._simulator.core import sites
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.tags import GRADIENT, Tag, tag_of

__tracebackhide__ = True

_MOST_OPERANDS = 8


@dataclass
class Mismatch:
    key: str  # the line, the operation and the complaint: what makes it distinct
    message: str
    count: int = 1


class Mismatches:
    """The distinct errors of a run. Child processes hand theirs over through files in `folder`."""

    def __init__(self, folder: Path, owner: int) -> None:
        self.folder = folder
        self.owner = owner  # the process that reports at the end
        self._found: dict[str, Mismatch] = {}

    def _add(self, mismatch: Mismatch) -> None:
        known = self._found.setdefault(mismatch.key, mismatch)
        if known is not mismatch:
            known.count += mismatch.count

    def repeat(self, key: str) -> bool:
        """Count one more of a known mismatch, or return False."""
        known = self._found.get(key)
        if known is not None:
            known.count += 1
        return known is not None

    def note(self, mismatch: Mismatch) -> None:
        self._add(mismatch)
        # A child writes at once, since workers end by `os._exit` or a signal.
        if os.getpid() != self.owner and self.folder.is_dir():
            with open(self.folder / f"{os.getpid()}.jsonl", "a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(mismatch)) + "\n")

    def take(self) -> list[Mismatch]:
        """Return everything found since the last call."""
        for path in sorted(self.folder.glob("*.jsonl")):
            for line in path.read_text(encoding="utf-8").splitlines():
                self._add(Mismatch(**json.loads(line)))
            path.unlink()
        found, self._found = list(self._found.values()), {}
        return found

    @contextlib.contextmanager
    def raised_afterwards(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if found := self.take():
                error.add_note(summarise(found))
            raise
        if found := self.take():
            raise RuntimeError(summarise(found))


def summarise(found: list[Mismatch]) -> str:
    entries = [
        f"[{number}] {mismatch.message}" + (f"\nSeen {mismatch.count} times" if mismatch.count > 1 else "")
        for number, mismatch in enumerate(found, 1)
    ]
    return "\n\n".join([f"Found {len(found)} distinct device mismatch{'es' * (len(found) != 1)}", *entries])


def report(
    headline: str, action: str, operands: Iterable[tuple[str, Any]], error: type[Exception] = RuntimeError
) -> None:
    """Raise the error that a GPU would. In keep-going mode, note it and return."""
    if (supervisor := machines[-1].supervisor) is not None:
        supervisor.refused(headline, action, list(operands), error)
        return
    collected = machines[-1].mismatches
    key = f"{_place(action)} {action} {headline}"
    if collected is not None and collected.repeat(key):
        return
    message = explain(headline, action, operands)
    if collected is None:
        raise error(message)
    collected.note(Mismatch(key, f"{error.__name__}: {message}"))


def explain(headline: str, action: str, operands: Iterable[tuple[str, Any]]) -> str:
    with torch._C.DisableTorchFunction():
        stories = _stories(list(operands))
    return "\n".join([headline, f"{action} at {_place(action)}, on the simulated GPU", *stories])


def _place(action: str) -> str:
    site = sites.here(action)
    return sites.where(site, sites.caller_of(site))


def _stories(operands: list[tuple[str, Any]]) -> list[str]:
    shown = operands
    if len(operands) > _MOST_OPERANDS:  # a long list is told by the first member on each device
        first: dict[str, tuple[str, Any]] = {}
        for name, value in operands:
            first.setdefault(_device(value), (name, value))
        shown = list(first.values())
    lines = [line for name, value in shown for line in _story(name, value)]
    return lines if shown is operands else [*lines, f"  and {len(operands) - len(shown)} more"]


def _device(value: Any) -> str:
    return tag_of(value).device if isinstance(value, torch.Tensor) else str(value.device)


def _story(name: str, value: Any) -> list[str]:
    if not isinstance(value, torch.Tensor):
        return [f"  {name}: {_device(value)}"]
    shape = "nested" if value.is_nested else f"shape {tuple(value.shape)}"
    kind = "parameter, " if isinstance(value, torch.nn.Parameter) else ""
    dtype = str(value.dtype).removeprefix("torch.")
    return [f"  {name}: {_device(value)}, {kind}{dtype}, {shape}", *(f"    {line}" for line in _past(tag_of(value)))]


def _past(tag: Tag) -> list[str]:
    history = tag.history
    lines = []
    if tag.made is GRADIENT:
        lines.append("the gradient of a tensor")
    elif tag.made is not None and tag.made not in (history.birth, history.move):
        lines.append(f"computed by {tag.made[0]} at {sites.where(tag.made)}, from a tensor")
    if history.birth is None:
        lines.append("made out of sight: before the simulation began, in another process or by compiled code")
    else:
        lines.append(f"made by {history.birth[0]} at {sites.where(history.birth, history.birth_caller)}")
    if history.move is None:
        return [*lines[:-1], f"{lines[-1]}, and never moved"]
    place = sites.where(history.move, history.move_caller)
    return [*lines, f"last moved from {history.moved_from} by {history.move[0]} at {place}"]
