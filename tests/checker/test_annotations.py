import sys

import pytest

HEAD = """
from dataclasses import dataclass
from typing import Callable, Generic, Literal, Optional, TypeVar
import torch, typeddev as td
from jaxtyping import Float
from torch import nn
from typeddev import Cpu, Cuda, Dev, Device, DeviceLike, Scalar, Tensor
gpu, host = td.ones(3, device=td.cuda(0)), td.ones(3, device=td.cpu())
"""

PROGRAMS = {
    "concrete": """
def show(x: Tensor[Cpu]) -> Tensor[Cuda]:
    return x + 1  # error
show(host)
show(gpu)  # error
""",
    "one variable binds one device": """
def add(a: Tensor[Dev], b: Tensor[Dev]) -> Tensor[Dev]:
    return a + b
add(gpu, gpu) + gpu
add(host, host) + gpu  # error
add(gpu, host)  # error
""",
    "a generic body may not assume a device": """
Other = TypeVar("Other")
def f(a: Tensor[Dev], b: Tensor[Other], d: Device[Dev]):
    a + td.zeros(3, device=d)
    a + b.to(a.device)
    a + b  # error
    a + torch.zeros(3)  # error
    a.numpy()  # error
""",
    "indices": """
def first(x: Tensor[Cuda[Literal[0]]], any_gpu: Tensor[Cuda]):
    x + any_gpu
    x + td.ones(3, device=td.cuda(1))  # error
""",
    "unions": """
def f(x: Tensor[Cpu | Cuda], y: Tensor[td.Mps]):
    x + x.relu()
    x + host  # error
    x + y  # error
""",
    "scalars": """
def f(x: Tensor[Cuda], scale: Scalar[Cpu], vector: Tensor[Cpu]):
    x * scale
    x * vector.sum()
    x * vector  # error
""",
    "aliases, strings and jaxtyping": """
Batch = Tensor[Cuda]
Image = Float[Tensor[Cuda], "c h w"]
def f(a: Batch, b: "Tensor[Cpu]", c: Image, d: Float[Tensor[Cpu], ""]):
    a + c + d
    c + b  # error
""",
    "containers and optionals": """
def f(parts: list[Tensor[Dev]], pair: tuple[Tensor[Dev], int], extra: Optional[Tensor[Dev]] = None): ...
f([gpu, gpu], (gpu, 1))
f([gpu, host], (gpu, 1))  # error
f([gpu], (gpu, 1), extra=host)  # error
""",
    "dataclasses": """
@dataclass
class Pair(Generic[Dev]):
    x: Tensor[Dev]
    y: Tensor[Dev]
Pair(gpu, host)  # error
def f(pair: Pair[Cuda]):
    return pair.x + host  # error
""",
    "annotated containers hold their later items": """
rows: list[Tensor[Cuda]] = []
rows.append(gpu)
rows.append(host)  # error
named: dict[str, Tensor[Cpu]] = {}
named["k"] = gpu  # error
torch.cat(rows)
""",
    "attributes that the constructor annotates": """
class Holder:
    def __init__(self, x: Tensor[Cuda]):
        self.copy: Tensor[Cpu] = x.cpu()
def f(holder: Holder):
    return holder.copy + gpu  # error
""",
    "callables": """
def run(step: Callable[[Tensor[Cuda]], Tensor[Cuda]]):
    step(host)  # error
def on_cpu(x: Tensor[Cpu]) -> Tensor[Cpu]:
    return x
run(on_cpu)  # error
""",
    "generic modules": """
class Block(nn.Module, Generic[Dev]):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return self.fc(x)
td.init(Block, device=td.cuda(0))()(gpu)
Block().cuda()(host)  # error
""",
    "device-likes": """
def make(device: DeviceLike[Dev]) -> Tensor[Dev]:
    return td.zeros(3, device=device)
make("cuda:0") + make(0) + td.zeros(3, device=gpu)
make("cpu") + gpu  # error
""",
    "assertions and moves": """
def f(x):
    y = td.assert_device(x, Cuda)
    y + td.move_like(host, y)
    y + host  # error
""",
    "a factory needs a device": """
td.zeros(3)  # error
td.zeros(3, device=None)  # error
""",
    "an unknown device fits anywhere": """
from somewhere import thing
def f(x: Tensor[Cuda], y: Tensor[object]):
    return x + thing() + y
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_annotations_are_contracts(name, expect):
    expect(HEAD + PROGRAMS[name])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="The syntax is Python 3.12's")
def test_type_parameters(expect):
    program = """
type Rows[D] = list[Tensor[D]]
def f[A, B](a: Rows[A], b: Tensor[B]) -> Tensor[A]:
    return a[0] + b  # error
"""
    expect(HEAD + program)


@pytest.mark.parametrize(
    "annotation",
    [
        "Tensor[int]",
        "Tensor['cuda']",
        "Tensor[Literal['cuda']]",
        "Tensor[Cuda[0]]",
        "Tensor[Cuda[str]]",
        "Tensor[Cpu, Cuda]",
    ],
)
def test_an_invalid_annotation_gets_one_message(annotation, expect):
    (finding,) = expect(f"{HEAD}\ndef f(x: {annotation}):  # error\n    return x + gpu + gpu\n")
    assert finding.code == "device-annotation"


def test_reveal_type_spells_the_device(report):
    result = report(
        HEAD + "reveal_type(gpu)\ndef f(x: Tensor[Dev], y: torch.Tensor):\n    reveal_type(x), reveal_type(y)\n"
    )
    assert sorted(hint.text for hint in result.reveals) == [
        "Tensor[Cuda[Literal[0]]]",
        "Tensor[Dev]",
        "Tensor[y.device]",
    ]


@pytest.mark.parametrize(
    ("written", "shown"),
    [("torch.nn.LayerNorm", "LayerNorm"), ("torch.nn.Module", "Module"), ("dict[str, torch.Tensor]", "dict")],
)
def test_reveal_type_spells_what_is_placed_whole(written, shown, report):
    result = report(f"{HEAD}from typeddev import On\ndef f(x: On[{written}, Dev]):\n    reveal_type(x)\n")
    assert [hint.text for hint in result.reveals] == [f"On[{shown}, Dev]"]


def test_a_message_never_sets_a_variable_against_itself(expect):
    (finding,) = expect(HEAD + "def f(a: Tensor[Dev], b: Tensor[Dev]):\n    f(a, host)  # error\n")
    assert finding.message == 'Argument "b" of "f" is on "cpu", but must be on "Dev"'


def test_each_clash_between_stated_devices_is_shown(expect):
    expect(HEAD + "plain = torch.ones(3)\ngpu + plain  # error\ntorch.cat([gpu, plain])  # error\n")
