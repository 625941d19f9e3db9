"""Annotated and checked code under the rest of PyTorch."""

import copy
import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier
from typing import Generic, NamedTuple, Optional, Sequence  # noqa: UP035  (all that torch 2.6's custom_op reads)

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import typeddev as td
from typeddev import Cpu, Dev, Device, DeviceError, DeviceLike, Tensor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
x = torch.ones(2, 3)


def fresh_model():
    """Its checks have never run, so the tool under test meets their first call."""

    @td.checked
    def positions(n: int, device: Device[Dev]) -> Tensor[Dev]:
        return td.arange(n, device=device)

    @td.checked
    def total(parts: list[Tensor[Dev]], bias: Optional[Tensor[Dev]] = None) -> tuple[Tensor[Dev], int]:  # noqa: UP045
        return torch.stack(parts).sum(0), 2

    @td.checked
    class Net(nn.Module, Generic[Dev]):
        def __init__(self) -> None:
            super().__init__()
            self.proj = nn.Linear(3, 3)

        def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
            td.assert_same_device(x, self.proj.weight)
            hidden = total([self.proj(x), x])[0] + positions(x.shape[1], x.device)
            return td.assert_device(hidden, x.device) + td.move_like(td.ones(3, device=x.device), x)

    return Net()


def compiled(module):
    return torch.compile(module, fullgraph=True, backend="eager")


TOOLS = {
    "compile": compiled,
    "export": lambda module: torch.export.export(module, (x,)).module(),
    "strict export": lambda module: torch.export.export(module, (x,), strict=True).module(),
    "script": lambda module: torch.jit.script(module),
    "trace": lambda module: torch.jit.trace(module, x),
    "fx": torch.fx.symbolic_trace,
    "deepcopy": copy.deepcopy,
}
if not hasattr(torch.jit, "script"):
    del TOOLS["script"], TOOLS["trace"]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_checked_model_gives_the_same_result(tool):
    model = fresh_model()
    cold = TOOLS[tool](model)(x)
    expected = model(x)
    torch.testing.assert_close(cold, expected)
    torch.testing.assert_close(TOOLS[tool](model)(x), expected)


def test_a_custom_operator_reads_the_plain_types():
    @torch.library.custom_op("typeddev_tests::total", mutates_args=())
    @td.checked
    def total(parts: Sequence[Tensor[Dev]], bias: Tensor[Cpu] | None, device: Device[Dev]) -> Tensor[Dev]:
        return parts[0] + parts[1]

    schema = torch.ops.typeddev_tests.total.default._schema
    assert str(schema).endswith("(Tensor[] parts, Tensor? bias, Device device) -> Tensor")
    torch.testing.assert_close(total([x, x], None, td.cpu()), x * 2)
    with pytest.raises(DeviceError):
        total([x, x], None, td.meta())


@pytest.mark.torchscript
def test_assertions_still_fail_when_scripted():
    @torch.jit.script
    def same(a: Tensor[Dev], b: Tensor[Dev], host: DeviceLike[Cpu]):
        td.assert_same_device(a, None, b)
        return td.assert_device(a, host)

    same(x, x, "cpu")
    for a, b in [(x, x.to("meta")), (x.to("meta"), x.to("meta"))]:
        with pytest.raises(torch.jit.Error, match="is on"):
            same(a, b, "cpu")


def test_two_classes_from_one_definition_compile_apart():
    def make(gain):
        @td.checked
        class Scale(nn.Module):
            def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
                return x * gain

        return Scale()

    for gain in (2, 3):
        torch.testing.assert_close(compiled(make(gain).forward)(x), x * gain)


def test_isinstance_gives_the_same_answers_when_compiled():
    def answers(x):
        return x + 1, [isinstance(x, kind) for kind in (Tensor, on_host, on_any, scalar)]

    on_host, on_any, scalar = Tensor[Cpu], Tensor[Dev], td.Scalar[Cpu]
    # From 2.14, Dynamo breaks the graph at any class that has its own `__instancecheck__`.
    run = torch.compile(answers, backend="eager", fullgraph=torch.__version__ < "2.14")
    for value in (x, x.to("meta"), x.sum()):
        assert run(value)[1] == answers(value)[1]


def test_checks_survive_a_graph_break():
    @td.checked
    def broken(xs: list[Tensor[Dev]]) -> Tensor[Dev]:
        torch._dynamo.graph_break()
        return x + 1

    run = torch.compile(broken, backend="eager")
    torch.testing.assert_close(run([x]), x + 1)
    with pytest.raises(DeviceError, match="the result"):
        run([x.to("meta")])


def test_checks_still_fail_when_compiled():
    @td.checked
    def double(x: Tensor[Cpu]) -> Tensor[Cpu]:
        return x * 2

    run = torch.compile(lambda x: double(x) + 1, backend="eager")
    run(x)
    with pytest.raises(DeviceError):
        run(x.to("meta"))


def test_richer_signatures_compile_without_a_break():
    @td.checked
    @dataclass
    class Batch(Generic[Dev]):
        tokens: Tensor[Dev]

        def halves(self, scale: Tensor[Cpu]) -> tuple[Tensor[Cpu], Tensor[Cpu]]:
            return self.tokens * scale, scale

    @td.checked
    class Pair(NamedTuple):
        label: Tensor[Cpu]

    @td.checked
    def rows(x: Tensor[Dev]) -> Iterator[Tensor[Dev]]:
        yield x[0]
        yield x[1]

    @td.checked
    @torch.no_grad()
    def mix(
        batch: Batch[Dev], named: dict[str, Tensor[Dev] | float], pair: Pair, device: DeviceLike[Dev]
    ) -> Tensor[Dev]:
        return batch.halves(x)[0] * named["a"] + pair.label + sum(rows(batch.tokens))

    def step(x):
        td.assert_device(x, Cpu | td.Cuda if torch.__version__ >= "2.13" else Cpu)  # older Dynamo cannot make a union
        return td.assert_device(mix(Batch(x), {"a": x, "b": 1.0}, Pair(x), "cpu"), Cpu) + td.zeros(3, device=x)

    for _ in ("before the checks' first run", "after it"):
        torch.compiler.reset()
        torch.testing.assert_close(compiled(step)(x), step(x))


def test_fx_keeps_a_factory_that_follows_a_tensor():
    class Net(nn.Module):
        @td.checked
        def forward(self, x: Tensor[Dev], *, scale: float = 2.0, **extras) -> Tensor[Dev]:
            return td.ones(3, device=x) * scale

    graph = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(Net())))
    assert graph(x.to("meta")).is_meta


@td.checked
class Rows(nn.Module, Generic[Dev]):
    def __init__(self, device):
        super().__init__()
        self.register_buffer("data", torch.ones(2, 3, device=device))

    def __len__(self):
        return 2

    def __getitem__(self, index: int) -> Tensor[Cpu]:
        return self.data[index]


@td.checked
def collate(rows: list[Tensor[Dev]]) -> Tensor[Dev]:
    return torch.stack(rows)


def test_pickle_keeps_the_checks():
    assert pickle.loads(pickle.dumps(collate)) is collate
    with pytest.raises(DeviceError) as caught:
        pickle.loads(pickle.dumps(Rows("meta")))[0]
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_dataloader_workers_check_and_report():
    assert next(iter(DataLoader(Rows("cpu"), 2, num_workers=1, collate_fn=collate))).shape == (2, 3)
    with pytest.raises(DeviceError, match="__getitem__"):
        next(iter(DataLoader(Rows("meta"), 2, num_workers=1, collate_fn=collate)))


def test_threads_bind_apart_even_in_a_first_call():
    barrier = Barrier(4, timeout=30)

    @td.checked
    def hold(x: Tensor[Dev]) -> Tensor[Dev]:
        barrier.wait()
        return x

    tensors = [x, x.to("meta")] * 4
    with ThreadPoolExecutor(4) as pool:
        assert all(got is given for got, given in zip(pool.map(hold, tensors), tensors, strict=True))
