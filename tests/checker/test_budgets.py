"""Annotated code is followed as far as its proofs need, and otherwise as far as plain code."""

import pytest

from typeddev._checker.engine.run import LIBRARY_FUEL, Run

HEAD = (
    """\
import torch
from torch import nn
from typeddev import Dev, On, Tensor
def chore(n):
"""
    + "    n = n + 1\n" * LIBRARY_FUEL
)
CHORES = "    chore(1)\n" * 20


@pytest.mark.parametrize(
    "caller",
    [
        "def caller(x):\n    double(x)\n" + CHORES,
        "def callee(x: Tensor[Dev]) -> None:\n" + CHORES + "def caller(x): callee(x)\n",
    ],
)
def test_calls_that_no_proof_needs_are_followed_briefly(report, monkeypatch, caller):
    block, followed = Run.block, []

    def counted(run, body):
        followed.extend(body if run.frame.depth and (run.frame.is_proved_apart or not run.is_annotated) else ())
        return block(run, body)

    monkeypatch.setattr(Run, "block", counted)
    report(HEAD + "def double(x: Tensor[Dev]) -> Tensor[Dev]: return x * 2\n" + caller)
    assert len(followed) < 5 * LIBRARY_FUEL


def test_an_annotated_function_follows_its_helpers_however_late(report):
    source = HEAD + "def double(x): return x * 2\ndef f(x: Tensor[Dev]) -> Tensor[Dev]:\n" + CHORES
    assert not report(source + "    return double(x)\n").findings


def test_a_typed_object_is_built_however_late(expect):
    holder = """\
class Rows(torch.utils.data.Dataset[Tensor[Dev]]):
    def __init__(self, data: Tensor[Dev]) -> None:
        self.data = data
    def __getitem__(self, i: int) -> Tensor[Dev]:
        return self.data[i]
def f(x: Tensor[Dev]) -> None:
"""
    expect(HEAD + holder + CHORES + "    x @ Rows(torch.ones(3, 3))[0]  # error\n")


def test_a_call_that_gives_an_optimizer_its_state_is_followed_however_late(expect):
    training = """\
def fit(opt: On[torch.optim.Optimizer, Dev], x: Tensor[Dev]) -> None:
    opt.step()
def main(x: Tensor[Dev]) -> None:
    model = nn.Linear(4, 4)
    opt = torch.optim.Adam(model.parameters())
"""
    moved = "    fit(opt, torch.ones(4))\n    model.to(x.device)\n    fit(opt, x)  # error\n"
    expect(HEAD + training + CHORES + moved)


def test_a_list_of_cpu_indices_keeps_its_device_however_late(report):
    picking = """\
from typeddev import Cpu
def busy(x: Tensor[Dev]) -> None:
    chore(1)
def pick(x: Tensor[Dev], rows: list[Tensor[Cpu]]) -> Tensor[Dev]:
    return x[rows[0]]
def f(x: Tensor[Dev], rows: list[Tensor[Cpu]]) -> Tensor[Dev]:
"""
    assert not report(HEAD + picking + "    busy(x)\n" * 3 + "    return pick(pick(x, rows), rows)\n").findings
