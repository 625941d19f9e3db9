"""A trace: a file in Chrome's trace event format, which Perfetto opens, with one event to a line."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from typeddev._simulator.core import sites
from typeddev._simulator.core.events import Transfer

FORMAT, VERSION = "typeddev-trace", 1
HEADER = json.dumps({"otherData": {"format": FORMAT, "version": VERSION}})[:-1] + ', "traceEvents": [\n'
FOOTER = "]}\n"


class TracedOp(NamedTuple):
    name: str
    file: str
    line: int
    inputs: tuple[str, ...]  # devices
    outputs: tuple[str, ...]
    transfers: tuple[Transfer, ...]
    waits: bool


class LineTotals(NamedTuple):
    file: str
    line: int
    ops: int
    transfers: int
    nbytes: int
    waits: int


class Trace:
    """Every operation that ran under `record`, in order. Iterating reads them back from the file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file that `record` or `typeddev run --trace` wrote."""
        with open(path, encoding="utf-8", errors="replace") as file:
            first = file.readline(1000)
        try:
            about = json.loads(first + FOOTER)["otherData"]
            is_ours, version = about["format"] == FORMAT, int(about["version"])
        except (ValueError, KeyError, TypeError):
            is_ours = False
        if not is_ours:
            raise ValueError(f'"{path}" is not a trace as typeddev wrote it')
        if version > VERSION:
            raise ValueError(
                f'"{path}" is a version {version} trace, and this typeddev reads {VERSION}. Upgrade typeddev'
            )
        return cls(Path(path))

    def __iter__(self) -> Iterator[TracedOp]:
        with open(self.path, encoding="utf-8") as file:
            for text in file:
                # A run that was killed may end halfway through a line.
                if text.startswith(',{"ph":"X"') and text.endswith("\n"):
                    event = json.loads(text[1:])
                    about = event["args"]
                    devices = tuple(about["inputs"]), tuple(about["outputs"])
                    transfers = tuple(Transfer(*transfer) for transfer in about.get("transfers", ()))
                    yield TracedOp(event["name"], about["file"], about["line"], *devices, transfers, "waits" in about)

    def lines(self) -> list[LineTotals]:
        """Return each source line's totals, ranked by transfers, then bytes, then waits."""
        ops, transfers, nbytes, waits = (Counter[tuple[str, int]]() for _ in range(4))
        for op in self:
            place = op.file, op.line
            ops[place] += 1
            transfers[place] += len(op.transfers)
            nbytes[place] += sum(transfer.nbytes for transfer in op.transfers)
            waits[place] += op.waits
        totals = [LineTotals(*place, ops[place], transfers[place], nbytes[place], waits[place]) for place in ops]
        return sorted(totals, key=lambda line: (line.transfers, line.nbytes, line.waits), reverse=True)

    def summary(self, limit: int = 20) -> str:
        """Return a table of the lines that copy between devices or wait for one."""
        lines = self.lines()
        busy = [line for line in lines if line.transfers or line.waits]
        rows = [("Transfers", "Bytes", "Waits", "Line")] if busy else []
        for line in busy[:limit]:
            place = f"{sites.shorten(line.file)}:{line.line}"
            rows.append((f"{line.transfers:,}", f"{line.nbytes:,}", f"{line.waits:,}", place))
        width = max((len(row[1]) for row in rows), default=0)
        text = [f"{transfers:>9}  {nbytes:>{width}}  {waits:>7}  {place}" for transfers, nbytes, waits, place in rows]
        text += [f"and {_count(len(busy) - limit, 'more line')}"] if len(busy) > limit else []
        ops, transfers, nbytes, waits = (sum(int(line[column]) for line in lines) for column in range(2, 6))
        counts = _count(transfers, "transfer"), _count(nbytes, "byte"), _count(waits, "wait")
        return "\n".join([*text, "{}: {} of {} in all, {}".format(_count(ops, "operation"), *counts)])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
