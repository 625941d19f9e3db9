"""Reading and changing the devices of the tensors in a TorchScript archive's pickles, without unpickling them."""

from __future__ import annotations

import pickletools
from collections.abc import Callable
from typing import NamedTuple


class Stored(NamedTuple):
    device: str
    scalar: bool


class ScriptPickle:
    def __init__(self, data: bytes) -> None:
        operations = list(pickletools.genops(data))
        ends = [position for _, _, position in operations[1:]] + [len(data)]
        self._chunks = [data[start:end] for (_, _, start), end in zip(operations, ends, strict=True)]
        # A string is written once and then referred to. Spell each out, so that one use can change alone.
        texts: dict[int, str] = {}
        memo: dict[int, str | None] = {}
        for index, (code, argument, _) in enumerate(operations):
            if code.name == "BINUNICODE":
                texts[index] = str(argument)
            elif code.name.endswith("BINPUT"):
                memo[int(argument or 0)] = texts.get(index - 1)
            elif code.name.endswith("BINGET") and (text := memo.get(int(argument or 0))) is not None:
                texts[index], self._chunks[index] = text, _string(text)
        # A tensor reads: ... device, element count, TUPLE, BINPERSID, offset, MARK, its sizes, TUPLE ...
        steps = [(index, code.name) for index, (code, _, _) in enumerate(operations) if "PUT" not in code.name]
        self._tensors = {
            steps[at - 3][0]: Stored(texts[steps[at - 3][0]], steps[at + 3][1] == "TUPLE")
            for at, (_, name) in enumerate(steps)
            if name == "BINPERSID"
        }

    def devices(self) -> set[str]:
        return {tensor.device for tensor in self._tensors.values()}

    def moved(self, device: str, stays: Callable[[Stored], bool]) -> bytes:
        changed = {index: _string(device) for index, tensor in self._tensors.items() if not stays(tensor)}
        return b"".join(changed.get(index, chunk) for index, chunk in enumerate(self._chunks))


def _string(text: str) -> bytes:
    encoded = text.encode()
    return b"X" + len(encoded).to_bytes(4, "little") + encoded
