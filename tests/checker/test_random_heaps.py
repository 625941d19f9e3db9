"""Random programs that pass a CPU tensor through lists, objects and closures. None that fails may be proved.

They run on a stand-in for torch, since all that matters is which tensor ends where.
"""

import contextlib
import random
import re
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

PROGRAMS = 150
STEPS = Path(__file__).with_name("heap_steps.txt").read_text().splitlines()[1:]
STRAYS = ["{0}.append(torch.ones(3))", "{0} = [torch.ones(3)]", "{0}[-1] = torch.ones(3)"]
AROUND = [
    "if len(k) > 2:\n    {}",
    "try:\n    {}\n    int(k)\n    a = [x]\nexcept ValueError:\n    pass",
    *["{}"] * 8,
]
# Each holder's definition, and the list of tensors that it ends with.
HOLDERS = {
    "m": ('m = {"z": [x]}', 'm["z"]'),
    "dd": ("dd = collections.defaultdict(list)", 'dd["z"]'),
    "dq": ("dq = collections.deque([x])", "dq"),
    "p": ("p = Box([x])", "p.v"),
    "q": ("q = Box([x])", "q.v"),
    "bs": ("bs = [Box([x])]", "bs[-1].v"),
    "r": ("r = Rec([x])", "r.v"),
    "nt": ("nt = Pair([x], [x])", "nt.u"),
    "g": ("g = make([x])", "g()"),
    "n": ("n = Net([x])", "n.v"),
    "s": ("s = [[x]]", "s[-1]"),
    "y": ("y = x", "[y]"),
    "store": ("def store(v):\n    nonlocal c\n    c = v", "c"),
}
HELPERS = """
import collections, contextlib, copy, dataclasses, functools, itertools, typing
class Box:
    def __init__(self, v):
        self.v = v
    def get(self):
        return self.v
    def put(self, v):
        self.v = v
    def push(self, t):
        self.v.append(t)
    @property
    def prop(self):
        return self.v
class Net(torch.nn.Module):
    def __init__(self, v):
        super().__init__()
        self.v = v
@dataclasses.dataclass
class Rec:
    v: list
class Pair(typing.NamedTuple):
    u: list
    w: list
def make(v):
    return lambda: v
def same(v):
    return v
def first(v, w):
    return v
def named(v):
    return v
def push(v, t):
    v.append(t)
def swap(v, w):
    v[-1], w[-1] = w[-1], v[-1]
def each(v):
    for t in v:
        yield t
@contextlib.contextmanager
def holding(o, v):
    old, o.v = o.v, v
    yield
    o.v = old
"""
KEYS = [["k" * length for length in lengths] for lengths in ([1], [4], [1, 4], [4, 1], [4, 4, 4], [2, 4, 1, 3, 4])]


class MixedError(Exception):
    pass


class Placed:
    def __init__(self, device):
        self.device = device

    def to(self, device):
        return Placed(device)


def cat(tensors):
    if len({tensor.device for tensor in tensors}) > 1:
        raise MixedError


def holders_in(step):
    return {name for name in HOLDERS if re.search(rf"(?<![.\w]){name}\b", step)}


def program(chance, stray):
    """Write a function that makes a stray tensor in one step of a loop, and uses one of its lists afterwards."""
    names = chance.sample(sorted(HOLDERS), 3)
    usable = [step for step in STEPS if holders_in(step) <= set(names)]
    usable += [step for step in usable if holders_in(step)] * 3
    steps = chance.choices(usable, k=chance.randint(2, 6))
    steps.insert(chance.randint(0, len(steps)), stray)
    body = "\n".join(chance.choice(AROUND).format(step.format(*chance.sample("abc", 3))) for step in steps)
    lines = [
        "a, b, c = [x], [x], [x]",
        *(HOLDERS[name][0] for name in names),
        "for k in ks:\n" + textwrap.indent(body, "    "),
        f"torch.cat([x, *{HOLDERS[chance.choice(names)][1]}])",
    ]
    return "def f(x: Tensor[Dev], ks: list[str]) -> None:\n" + textwrap.indent("\n".join(lines), "    ")


def fails(function, names):
    exec(function, names)
    try:
        for keys in KEYS:
            with contextlib.suppress(LookupError, StopIteration):
                names["f"](Placed("cuda"), keys)
    except MixedError:
        return True
    return False


def is_proved(function, report):
    findings = report(f"import torch\nfrom typeddev import Dev, Tensor\n{HELPERS}{function}\n").findings
    return not any(finding.code == "device-unproved" or not finding.opt_in for finding in findings)


@pytest.mark.parametrize("seed", range(2))
def test_no_program_that_fails_is_proved(seed, report):
    torch = SimpleNamespace(ones=lambda size: Placed("cpu"), cat=cat, nn=SimpleNamespace(Module=object))
    names = {"torch": torch, "Tensor": list, "Dev": int, "__name__": "builtins"}
    exec(HELPERS, names)
    chance, failing = random.Random(seed), 0
    while failing < PROGRAMS:
        function = program(chance, chance.choice(STRAYS))
        if fails(function, names):
            failing += 1
            assert not is_proved(function, report), function


def test_most_programs_without_a_stray_tensor_are_proved(report):
    chance = random.Random(0)
    assert sum(is_proved(program(chance, "pass"), report) for _ in range(40)) > 25
