import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IMPORTS = """\
from typing import Any, Generic
import torch
from torch import nn
from typeddev import Cpu, Cuda, Dev, Device, Tensor
"""


def test_no_random_program_that_is_proved_fails_on_the_cuda_build(oracle):
    done = oracle("-m", "conformance.proofs", "--proved", "300", cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    proved, unsound, returned, refused, failed = map(int, re.findall(r"\d+", done.stdout))
    assert (proved, unsound) == (300, 0)
    assert returned > 0.9 * proved
    assert 3 * proved >= proved + refused
    assert 3 * failed >= refused


@pytest.mark.parametrize(
    ("parameters", "body", "what", "why", "cure"),
    [
        (
            "mask: torch.Tensor",
            "x * mask",
            '"*" may mix "Dev" and the device of "mask"',
            'parameter "mask"',
            'Annotate the parameter "mask" where it is defined, as in "Tensor[Dev]", or write "mask.to(x.device)"',
        ),
        ("path: str", "x @ torch.load(path)", '"@" may mix', 'result of "torch.load"', "td.assert_device"),
        ("a: Tensor[Cuda], b: Tensor[Cuda]", "a + b", '"+" may mix', "may be two devices", "td.assert_same_device"),
        ("host: Tensor[Cpu]", "x * host[0]", '"*" may mix', "its shape is not known", "Move one to the other"),
        ("other: Any", "other.numpy()", "needs a CPU tensor", 'parameter "other"', "other.to('cpu')"),
        ("g: torch.Generator", "x.normal_(generator=g)", "with a generator", 'parameter "g"', "generator's"),
    ],
)
def test_a_gap_says_what_is_unknown_why_and_how_to_close_it(report, parameters, body, what, why, cure):
    findings = report(f"{IMPORTS}def f(x: Tensor[Dev], {parameters}):\n    {body}\n").findings
    [finding] = [each for each in findings if each.code == "device-unproved"]
    assert what in finding.message
    assert any(why in note.text for note in finding.notes[:-1])
    assert cure in finding.notes[-1].text


def test_a_gap_names_the_statement_that_lost_the_device(report):
    source = f"""{IMPORTS}
def f(x: Tensor[Dev], options):
    first = torch.ones(3, **options)
    second = first.relu()
    return x + second
"""
    [gap] = [each for each in report(source).findings if each.code == "device-unproved"]
    assert gap.message == 'Not proved: "+" may mix "Dev" and the unknown device of "second"'
    assert (gap.notes[0].place.line, gap.span.line) == (7, 9)
    assert gap.notes[-1].text.startswith('Write "second.to(x.device)"')


def test_a_stub_beside_its_module_binds_its_callers(expect, tmp_path):
    (tmp_path / "layers.pyi").write_text(
        IMPORTS
        + "TABLE: Tensor[Cpu]\n"
        + "def attend(scores: Tensor[Dev], mask: Tensor[Dev] = ...) -> Tensor[Dev]: ...\n"
        + "class Block(nn.Module, Generic[Dev]):\n"
        + "    cache: Tensor[Dev]\n"
        + "    def __init__(self, device: Device[Dev]) -> None: ...\n"
        + "    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]: ...\n"
    )
    source = """
import layers
from layers import Block
def use(x: Tensor[Dev]) -> None:
    layers.attend(x) + Block(x.device)(x)
    layers.attend(x, torch.ones(3))  # error
    x + layers.TABLE  # error
    Block(x.device)(torch.ones(3))  # error
    Block(x.device).cache = torch.ones(3)  # error
"""
    expect(IMPORTS + source, layers="def attend(scores, mask=None):\n    return scores\n")
