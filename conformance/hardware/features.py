"""Compare the simulator with the GPU on the lines of features.txt."""

import re
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import HashStore

import typeddev as td
from conformance import probes
from conformance.hardware.pool import AGREES, Check
from tools.rules.trial import is_oracle

NO_NCCL = Check("skipped", "need the new NCCL backend of torch 2.15, which the oracle cannot start")


class Section(NamedTuple):
    title: str
    prelude: str
    lines: list[str]


def read_sections() -> dict[str, Section]:
    prelude, *texts = re.split(r"^== ", Path(__file__).with_suffix(".txt").read_text(), flags=re.MULTILINE)
    return {title: Section(title, prelude, lines) for title, *lines in (text.strip().splitlines() for text in texts)}


def _outcome(prelude: str, line: str) -> tuple[str, str]:
    """Return what must agree, and the error's message, which need not."""
    run = probes.compiled(prelude, line)
    try:
        value = run()
    except Exception as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ in ("builtins", "typeddev"))
        return kind.__name__, f" ({str(error).partition(chr(10))[0][:100]})"
    return f"{value.device} {value.dtype} {[*value.shape]}" if isinstance(value, torch.Tensor) else repr(value), ""


def _outcomes(section: Section) -> list[tuple[str, str]]:
    if section.title.startswith("NCCL"):
        dist.init_process_group("nccl", store=HashStore(), rank=0, world_size=1)
    return [_outcome(section.prelude, line) for line in section.lines]


def compare(section: Section) -> list[Check]:
    if section.title.startswith("NCCL") and is_oracle() and hasattr(dist, "ProcessGroupNCCL2"):
        return [NO_NCCL] * len(section.lines)
    with td.simulate():
        simulated = _outcomes(section)
        if dist.is_initialized():
            dist.destroy_process_group()
    real = _outcomes(section)  # its group ends with the process, since the oracle cannot destroy one
    return [
        AGREES
        if theirs[0] == ours[0]
        else Check("differs", f"{line}: {''.join(theirs)} on the GPU, {''.join(ours)} in the simulator")
        for line, theirs, ours in zip(section.lines, real, simulated, strict=True)
    ]
