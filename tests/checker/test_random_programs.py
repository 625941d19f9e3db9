"""Random programs, run on the simulator as they grow: the checker never crashes, nor flags one that runs clean."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import typeddev as td
from typeddev._checker.project import Project

HEAD = """\
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
        self.register_buffer("shift", torch.ones(3))
    def forward(self, x):
        return self.fc(x) + self.shift

def like(x, other):
    return x.to(other.device)

def either(x, y, first):
    if first:
        return x
    return y

flag, other_flag = (bool(bit) for bit in bytes([{0}, {1}]))
device = "cuda" if flag else "cpu"
a, b, c = torch.ones(3, 3), torch.ones(3, 3, device="cuda"), torch.ones(3, 3, device=device)
net, rows, named = Net(), [a], {{"k": b}}
"""
EXPRESSIONS = [
    *("{x} + {y}", "{x} @ {y}", "{x} * {y}.sum()", "{x}.cpu()", "{x}.to({d})", "{x}.type_as({y})", "like({x}, {y})"),
    *("either({x}, {y}, {f})", "{x} if {f} else {y}", "torch.ones(3, 3)", "torch.ones(3, 3, device={d})", "net({x})"),
    *("torch.where({x} > 0, {y}, {x})", "{x}[torch.arange(3)]", "{x}.new_ones(3, 3)", "torch.stack(rows).sum(0)"),
    *("rows[-1]", "named['k']", "torch.from_numpy({x}.detach().cpu().numpy())", "F.linear({x}, {y})"),
]
STATEMENTS = [
    "net.to({d})",
    "net = Net().to({d})",
    "rows.append({x})",
    "rows = [r.to({d}) for r in rows]",
    "named['k'] = {x}",
]
WRAPPERS = [
    "{0}",
    "{0}",
    "if {f}:\n    {0}",
    "if {f}:\n    {0}\nelse:\n    {1}",
    "for _ in range(2):\n    {0}\n    {1}",
]
tensors = st.sampled_from("abc")
flags = st.sampled_from(["flag", "not flag", "other_flag", "a.is_cuda", "device == 'cpu'"])
devices = st.sampled_from(["device", "'cuda'", "'cpu'", "a.device", "'cuda:1'"])


@st.composite
def steps(draw):
    def simple():
        form = draw(st.sampled_from([*(f"{draw(tensors)} = {e}" for e in EXPRESSIONS), *STATEMENTS]))
        return form.format(x=draw(tensors), y=draw(tensors), d=draw(devices), f=draw(flags))

    return draw(st.sampled_from(WRAPPERS)).format(simple(), simple(), f=draw(flags)) + "\n"


def runs_clean(body):
    """On every path that the flags allow."""
    try:
        for bits in ((0, 0), (0, 1), (1, 0), (1, 1)):
            exec(HEAD.format(*bits) + body, {})
    except RuntimeError:
        return False
    return True


def findings(body):
    project = Project()
    project.overlay("/random/main.py", HEAD.format(1, 1) + body)
    result = project.check("/random/main.py")
    assert not result.internal_errors and not result.unreadable
    return [finding.message for finding in result.findings if not finding.opt_in]


@pytest.fixture(scope="module")
def simulated():
    with td.simulate(gpus=2):
        yield


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(steps(), min_size=3, max_size=10))
def test_no_crash_and_no_finding_on_a_clean_program(simulated, candidates):
    findings("".join(candidates))
    body = ""
    for step in candidates:
        body += step if runs_clean(body + step) else ""
    assert findings(body) == [], body


def test_the_programs_can_fail(simulated):
    assert not runs_clean("a + b\n")
    assert findings("a + b\n")
