"""Compare the checker's verdict on each call with how the call ended on the oracle."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.project import Project
from typeddev._checker.report import Finding

_FILE = "/examples/calls.py"
_PER_FILE = 200
_PRELUDE = """\
import accelerate, diffusers, einops, einx, lightning, matplotlib, numpy, pandas, peft, safetensors, scipy, sklearn
import tensordict, timm, torch, torchaudio, torchmetrics, torchvision, transformers
from typeddev import Cpu, Dev, Device, Scalar, Tensor
def checkpoint(name): return "folder"
def diffusion_checkpoint(name): return "folder"
def adapter(): return "folder"
def speech_checkpoint(): return "folder"
def weights_file(): return "file"
def contents(name): return b""
def picture(name=""): return "picture"
def process_group(): return torch.distributed.new_group(backend="gloo")
"""


class Call(NamedTuple):
    """One run of an example. In its annotations, `Dev` stands for the GPU."""

    text: str
    parameters: dict[str, str]  # the annotation of each name that was placed
    result: str | None  # the annotation that the result fits, if it is a tensor
    error: str | None
    may_be_reported: bool = False  # it runs, but it makes an object that fails in other calls

    @property
    def label(self) -> str:
        on_gpu = [name for name, annotation in self.parameters.items() if "Dev]" in annotation]
        return f"{self.text} [on the GPU: {', '.join(on_gpu) or 'nothing'}]"


class Verdict(NamedTuple):
    call: Call
    errors: list[Finding]
    gaps: list[Finding]

    @property
    def is_proved(self) -> bool:
        return not self.errors and not self.gaps

    @property
    def fault(self) -> str | None:
        """Say how the checker contradicts the run, if it does."""
        if self.call.error:
            return f"it is proved, but fails: {self.call.error}" if self.is_proved else None
        return (
            f"it runs, but is reported: {self.errors[0].message}"
            if self.errors and not self.call.may_be_reported
            else None
        )


def of(calls: Sequence[Call]) -> Iterator[Verdict]:
    """Check each call in an annotated function of its own."""
    project, first_line = Project(), _PRELUDE.count("\n") + 1
    for start in range(0, len(calls), _PER_FILE):
        batch = calls[start : start + _PER_FILE]
        project.overlay(_FILE, _PRELUDE + "\n".join(itertools.starmap(_function, enumerate(batch))))
        report = project.check(_FILE)
        if report.unreadable:
            raise ValueError(report.unreadable)
        for line, call in enumerate(batch, first_line):
            found = [each for each in report.findings if each.span.line == line]
            errors = [each for each in found if not each.opt_in]
            yield Verdict(call, errors, [each for each in found if each.code == _codes.UNPROVED.name])


def _function(number: int, call: Call) -> str:
    parameters = ", ".join(f"{name}: {each}" for name, each in {**call.parameters, "_": "Tensor[Dev]"}.items())
    example = ast.unparse(ast.parse(call.text))
    body = f"return {example}" if call.result else f"result = {example}"
    return f"def call{number}({parameters}) -> {call.result}: {body}"
