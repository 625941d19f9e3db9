"""The test of claims, on a small library: it finds no hole in the checker, and each kind of hole in a damaged one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="mutants run in forked children")

LIBRARY = '''
from typing import Generic, cast

import torch
from torch import nn

from typeddev import Cpu, Dev, Tensor


def positions(x: Tensor[Dev]) -> Tensor[Dev]:
    """The docstring stays where it is."""
    return torch.arange(x.shape[-1], device=x.device) + torch.zeros_like(x)


def blend(parts: list[Tensor[Dev]], weights: Tensor[Cpu], mask: Tensor[Dev] | None = None) -> Tensor[Dev]:
    total = torch.stack([part * part.sum() for part in parts], -1) @ weights.to(parts[0].device)
    if mask is not None:
        total[mask] = 0
    return total


def unproved(x: Tensor[Dev]) -> Tensor[Dev]:
    return x + torch.ones(4)


class Block(nn.Module, Generic[Dev]):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.scale = nn.Parameter(torch.ones(4))
        self.register_buffer("shift", torch.ones(4))

    def forward(self, x: Tensor[Dev]) -> tuple[Tensor[Dev], int]:
        y = self.linear(x) * self.scale + self.shift
        y += positions(y)
        return blend([y, x], torch.ones(2), x > 0), y.dim()


class Fixed(Block[Dev]):
    def __init__(self) -> None:
        super().__init__()
        del self.scale
        self.scale = 2.0
'''

SUITE = """
import torch

import small


def test_block():
    small.Block()(torch.randn(3, 4))
    small.Fixed()(torch.randn(3, 4))


def test_unproved():
    small.unproved(torch.randn(4))


def test_caller_that_breaks_the_signature():
    small.blend([torch.randn(4)], torch.ones(1))  # the weights go to the GPU too
"""

BLIND = (
    "from unittest.mock import Mock; from typeddev._checker.pytorch import operations;"
    "operations.require = Mock(common_device=lambda run, node, what, operands: operands[0].tensor)"
)


def run_claims(folder, library=LIBRARY, suite=SUITE, damage="pass", mutants=0):
    (folder / "small.py").write_text(library)
    (folder / "test_small.py").write_text(suite)
    program = f"import runpy; {damage}; runpy.run_module('conformance.claims', run_name='__main__')"
    command = [sys.executable, "-c", program, "small", "--mutants", str(mutants)]
    path = os.pathsep.join(map(str, (ROOT, ROOT / "stubs", folder)))
    return subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)


def test_no_run_contradicts_the_checker(tmp_path):
    done = run_claims(tmp_path, mutants=8)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 passed" in done.stdout
    assert "Functions: 4 annotated, 3 proved, 3 run on the GPU" in done.stdout
    assert int(re.search(r"(\d+) of those with a device", done.stdout)[1]) >= 30
    failing = re.search(r"Mutants: .*", done.stdout)[0]
    for kind in ("drop device=", "drop a move", "add .cpu()", "add .cuda()", "unregister", "use a plain factory"):
        assert kind in failing


def test_a_checker_that_records_no_obligation_is_caught(tmp_path):
    done = run_claims(tmp_path, damage=BLIND, mutants=2)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "small.py:12:12: operation without an obligation" in done.stdout
    assert "small.py:23:12: device error" in done.stdout
    assert "mutant that fails and is proved" in done.stdout


def test_a_false_claim_is_caught(tmp_path):
    # A cast is trusted, so a wrong one makes the checker claim what is false.
    library = LIBRARY + "\n\ndef lying(x: Tensor[Dev]) -> None:\n    cast(Tensor[Dev], x.cpu())\n"
    done = run_claims(tmp_path, library, SUITE + "    small.lying(torch.randn(4))\n")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "contradicted claim: Tensor[Dev] is Tensor[cpu], with {'Dev': 'cuda:1'}" in done.stdout
    assert "Holes: 1 " in done.stdout
