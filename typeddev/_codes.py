"""Every error code, declared once."""

from __future__ import annotations

from typing import NamedTuple


class Code(NamedTuple):
    name: str
    summary: str
    default: bool  # reported unless switched off


PARENT = "device"
MISMATCH = Code("device-mismatch", "An operation mixes devices", True)
NEEDS_CPU = Code("device-needs-cpu", "A tensor that may be on a GPU is used where only the CPU will do", True)
UNUSED_MOVE = Code("device-unused-move", "The result of moving a tensor is dropped", True)
ANNOTATION = Code("device-annotation", "A device annotation is not valid", True)
REQUIRED = Code("device-required", "A tensor is made or loaded without naming its device", False)
ASSUMES_CPU = Code("device-assumes-cpu", "A function works only when its argument is on the CPU", False)
HARD_CODED = Code("device-hard-coded", "A GPU is named outright, so the code runs nowhere else", False)

CODES = {code.name: code for code in (MISMATCH, NEEDS_CPU, UNUSED_MOVE, ANNOTATION, REQUIRED, ASSUMES_CPU, HARD_CODED)}
