"""`On[T, X]`, beyond the rows of the table of annotations."""

import copy
import pickle
from collections import UserDict
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic, TypedDict, TypeVar, get_type_hints

import beartype
import pytest
import torch
from torch import nn
from torch.distributions import Independent, Normal, RelaxedBernoulli
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader, TensorDataset

import typeddev as td
from typeddev import Cpu, Dev, DeviceError, Meta, On, Tensor

cpu, meta = torch.ones(2), torch.ones(2, device="meta")
T = TypeVar("T")
Other = TypeVar("Other")


@td.checked
def take(anchor: Tensor[Dev], value: On[Any, Dev]): ...


@dataclass(slots=True)
class Slotted:
    data: Any


@dataclass
class Split(Generic[Dev, Other]):
    here: Tensor[Dev]
    there: On[list[torch.Tensor], Other]


@dataclass
class Single(Generic[Other]):
    data: Tensor[Other]


class Lengths(TypedDict):
    tokens: torch.Tensor
    lengths: Tensor[Cpu]


def ring(tensor):
    node = SimpleNamespace(items=[tensor])
    node.items.append(node)
    return node


@pytest.mark.parametrize(
    ("holding", "path"),
    [
        (lambda x: nn.Sequential(nn.Linear(1, 1, device="meta"), nn.ParameterList([x])), ".1.0"),
        (lambda x: {"net": nn.BatchNorm1d(1, affine=False, device=x.device)}, "['net'].running_mean"),
        (lambda x: UserDict(ids=meta, extra=[(1, x)]), "['extra'][0][1]"),
        (lambda x: Slotted(Slotted(x)), ".data.data"),
        (lambda x: Single(x), ".data"),
        (lambda x: Split(x, [cpu]), ".here"),
        (ring, ".items[0]"),
        (lambda x: Independent(Normal(x, 1.0, validate_args=False), 1, validate_args=False), ".base_dist.loc"),
        (lambda x: torch.optim.SGD([nn.Parameter(x)]), ".param_groups[0]['params'][0]"),
    ],
)
def test_the_stray_part_is_named(holding, path):
    take(meta, holding(meta))
    with pytest.raises(DeviceError) as caught:
        take(meta, holding(cpu))
    assert f'argument "value{path}" is on "cpu", but Dev is "meta" because of argument "anchor"' in str(caught.value)


def test_what_torch_keeps_on_the_cpu_passes():
    with td.simulate():
        gpu, layer = torch.ones(2, device="cuda"), nn.Linear(2, 2).cuda()
        optimizer = torch.optim.Adam(layer.parameters())
        layer(gpu).sum().backward()
        optimizer.step()
        layer.host_cache = cpu
        loader = DataLoader(TensorDataset(cpu))
        trainer = SimpleNamespace(loader=loader, shuffle=torch.Generator(), optimizer=optimizer)
        take(gpu, [layer, trainer, pack_sequence([gpu]), RelaxedBernoulli(torch.tensor(0.5), probs=gpu / 2)])
        optimizer.state[layer.bias]["exp_avg"] = cpu
        with pytest.raises(DeviceError, match=r"value\.state\[\.\.\.\]\['exp_avg'\]"):
            take(gpu, optimizer)


def test_parts_that_hold_no_tensors_pass():
    assert take(meta, [list[int], int | None, T, pytest, ring, torch.float32, iter([cpu])]) is None


def test_a_key_that_is_declared_elsewhere_is_held_to_that_alone():
    @td.checked
    def collated(batches: On[list[Lengths], Meta]): ...

    collated([{"tokens": meta, "lengths": cpu}])
    for wrong, key in [(cpu, "tokens"), (meta, "lengths")]:
        with pytest.raises(DeviceError, match=key):
            collated([{"tokens": wrong, "lengths": wrong}])


def test_results_and_yields():
    @td.checked
    def both(batch: On[dict, Dev], extra) -> On[dict, Dev]:
        return {**batch, "extra": extra}

    @td.checked
    def batches(*tensors) -> On[Iterator[dict], Cpu]:
        yield from ({"x": tensor} for tensor in tensors)

    both({}, cpu)
    with pytest.raises(DeviceError, match=r"\['extra'\].* of the result is on \"cpu\".*argument \"batch\['x'\]\""):
        both({"x": meta}, cpu)
    with pytest.raises(DeviceError, match="a yielded value"):
        list(batches(cpu, meta))


def test_to_other_readers_it_is_the_plain_type():
    def build(layer: On["nn.Linear", Dev], sizes: On[list[int], Cpu]): ...

    assert get_type_hints(build) == {"layer": nn.Linear, "sizes": list[int]}

    @beartype.beartype
    def run(layer: On[nn.Linear, Dev]): ...

    run(nn.Linear(1, 1))
    with pytest.raises(beartype.roar.BeartypeCallHintViolation):
        run(nn.ReLU())


def test_it_can_be_subscripted_again_and_pickled():
    some = On[list[T], Dev]
    assert some[int, Cpu] == On[list[int], Cpu] != On[list[int], Meta]
    assert list[some][int, Cpu] == list[On[list[int], Cpu]]
    assert copy.deepcopy(some) == some
    stored = pickle.dumps(On[nn.Linear, Cpu])
    assert pickle.loads(stored) == On[nn.Linear, Cpu] and b"typeddev._" not in stored


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: On[nn.Linear], "takes a type and a device type"),
        (lambda: On[Cpu, nn.Linear], '"Linear" is not a device type'),
        (lambda: On[nn.Linear, "cuda"], "Write Cuda"),
        (lambda: On(nn.Linear), "only an annotation"),
    ],
)
def test_misuse_says_what_to_write(use, message):
    with pytest.raises(TypeError, match=message):
        use()


@pytest.mark.filterwarnings("ignore")
def test_it_is_enforced_under_compile():
    @td.checked
    def loss(model: On[nn.Module, Dev], batch: On[dict, Dev]):
        return model(batch["x"])

    def defines_a_function(x):
        def raised(value: On[torch.Tensor, Dev]) -> Tensor[Dev]:
            return value + 1

        return raised(x)

    assert torch.compile(defines_a_function, backend="eager", fullgraph=True)(cpu).tolist() == [2, 2]
    with pytest.raises(DeviceError, match=r"batch\['y'\]"):
        torch.compile(loss, backend="eager")(nn.Linear(2, 2), {"x": cpu, "y": meta})
