import ast
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._device import _device_constructors

import typeddev as td
from typeddev._runtime.creation import factories

pytestmark = pytest.mark.filterwarnings("ignore")

# Each call is written once, for `td` and for `torch`. `n` is a size that varies between runs of a graph.
PORTABLE = [
    "zeros(n, 2)",
    "zeros(size=(n,), dtype=torch.bool, requires_grad=False)",
    "ones([n], dtype=None)",
    "empty(n, 2).fill_(1)",
    "empty((n, 2, 2, 2), memory_format=torch.channels_last).fill_(1)",
    "empty_strided((n, 2), (2, 1)).fill_(1)",
    "empty_permuted((n, 2, 3), (2, 0, 1)).fill_(1)",
    "full((n,), 2)",
    "full((n,), fill_value=2.5)",
    "full((2,), True)",
    "full((2,), n)",
    "eye(n)",
    "eye(n, 2)",
    "scalar_tensor(3)",
    "arange(n)",
    "arange(n).add_(1)",
    "arange(1, n, 2, dtype=torch.int32)",
    "arange(0.5, n)",
    "arange(end=n)",
    "range(0, 3)",
    "linspace(0, 1, 5)",
    "logspace(0, 1, steps=5, base=2.0)",
    "fftfreq(8)",
    "rfftfreq(8, d=0.5)",
    "tril_indices(4, 3)",
    "triu_indices(4, 3, offset=1)",
    "hann_window(6, periodic=False)",
    "hamming_window(6, True, 0.5)",
    "blackman_window(6)",
    "bartlett_window(6)",
    "kaiser_window(6, beta=3.0, periodic=True)",
    "rand(n, 2)",
    "randn((n,), dtype=torch.float64)",
    "randint(9, (n,))",
    "randint(2, 9, size=(n,))",
    "randperm(5)",
    "normal(1.0, 2.0, (n,))",
    "zeros_like(x)",
    "ones_like(x, dtype=torch.long)",
    "empty_like(x).fill_(1)",
    "full_like(x, 2)",
    "rand_like(x)",
    "randn_like(x)",
    "randint_like(x, 2, 9)",
    "tensor(2.5)",
    "tensor([[1, 2], [3, 4]]).add_(1)",
    "tensor([[n, 2]])",
    "tensor([n, 0.5])",
    "tensor(x)",
    "as_tensor([1, 2], dtype=torch.float64)",
    "as_tensor(x, dtype=torch.float64)",
    "asarray([True])",
    "from_numpy(np.arange(3))",
    "randperm(n).sort()[0]",
]
OTHERS = [
    "from_dlpack(x)",
    "frombuffer(bytearray(8), dtype=torch.int32)",
    "sparse_coo_tensor(torch.tensor([[0]]), [1.0], (2,)).to_dense()",
    "sparse_csr_tensor([0, 1], [0], [1.0], (1, 2)).to_dense()",
    "nested_tensor([x, x]).to_padded_tensor(0)",
]


def ours(call, device="x"):
    """The call on `td`, with a device added to its first pair of parentheses."""
    tree = ast.parse(f"td.{call}", mode="eval")
    first = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node).startswith("td.")][-1]
    first.keywords.append(ast.keyword("device", ast.parse(device, mode="eval").body))
    return ast.unparse(tree)


def theirs(call):
    space = "torch.fft" if "fftfreq" in call else "torch.nested" if call.startswith("nested") else "torch"
    return f"{space}.{call}"


def model(*expressions):
    names = {"td": td, "torch": torch, "np": np}
    exec(f"def forward(self, x):\n    n = x.shape[0]\n    return {', '.join(expressions)},", names)
    return type("Model", (nn.Module,), {"forward": names["forward"]})()


def seeded(module, x):
    torch.manual_seed(0)
    return module(x)


@pytest.mark.parametrize("call", PORTABLE + OTHERS)
def test_a_factory_is_torchs(call):
    x = torch.ones(3)
    torch.testing.assert_close(seeded(model(ours(call)), x), seeded(model(theirs(call)), x), rtol=0, atol=0)


def test_factories_follow_a_tensor():
    results = model(*map(ours, PORTABLE))(torch.ones(3, device="meta"))
    assert [call for call, result in zip(PORTABLE, results, strict=True) if not result.is_meta] == []


def record_with_trace(module, x):
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, x, check_trace=False), buffer)
    buffer.seek(0)
    return (graph := torch.jit.load(buffer)), graph


def record_with_export(module, x, strict=False):
    program = torch.export.export(module, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=strict)
    return program, program.module()


def record_with_strict_export(module, x):
    return record_with_export(module, x, strict=True)


@pytest.mark.parametrize(
    "record",
    [pytest.param(record_with_trace, marks=pytest.mark.torchscript), record_with_export, record_with_strict_export],
)
def test_a_graph_of_every_factory_names_no_device_and_keeps_sizes_open(record):
    # Dynamo records NumPy's own work, which is on the host.
    calls = [call for call in PORTABLE if not (record is record_with_strict_export and "np." in call)]
    graph, run = record(model(*map(ours, calls)), torch.ones(4))
    assert td.baked_devices(graph) == []
    assert "device(" not in (graph.code if hasattr(graph, "code") else graph.graph_module.code)
    x = torch.ones(7)
    for _ in range(3):  # TorchScript optimises after the first runs
        for call, got, wanted in zip(calls, seeded(run, x), seeded(model(*map(theirs, calls)), x), strict=True):
            torch.testing.assert_close(got, wanted, msg=call)
    results = run(x.to("meta"))
    assert [call for call, result in zip(calls, results, strict=True) if not result.is_meta] == []


@pytest.mark.torchscript
def test_a_traced_window_keeps_its_length_open():
    _, run = record_with_trace(model(ours("hann_window(n)"), ours("tril_indices(n, n)")), torch.ones(4))
    torch.testing.assert_close(run(torch.ones(6)), (torch.hann_window(6), torch.tril_indices(6, 6)))


def test_every_torch_constructor_is_wrapped_and_typed():
    stub = ast.parse(Path(factories.__file__).with_suffix(".pyi").read_text())
    typed = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
    wrapped = {name for name, value in vars(factories).items() if getattr(value, "__module__", "") == "typeddev"}
    assert typed == wrapped
    assert wrapped <= {*td.__all__, "range"}
    constructors = {function.__name__.removeprefix("fft_") for function in _device_constructors()}
    assert constructors - {"fill", "vander"} <= wrapped  # torch 2.6 lists those two, though they take no device


@pytest.mark.parametrize("extra", [{}, {"device": None}])
def test_a_missing_device_shows_the_fix(extra):
    with pytest.raises(TypeError, match=r"td\.zeros\(2, 3, dtype=torch\.int64, device=x\)"):
        td.zeros(2, 3, dtype=torch.long, **extra)
    with pytest.raises(TypeError, match=r"td\.init\(Linear, device=x\)"):
        td.init(nn.Linear, **extra)
    with pytest.raises(TypeError, match=r"td\.load\('weights\.pt', device=x\)"):
        td.load("weights.pt", **extra)


def test_a_default_device_does_not_excuse_a_missing_one():
    with torch.device("meta"):
        assert td.ones(1, device="cpu").is_cpu
        with pytest.raises(TypeError):
            td.ones(1)


@pytest.mark.parametrize(
    ("device", "error", "message"),
    [
        ("gpu", ValueError, '"gpu" is not a device'),
        (-1, ValueError, "cannot be negative"),
        (td.Cuda, TypeError, r"The device itself is td\.cuda\(\)"),
        (1.5, TypeError, 'not "float"'),
        ("cuda:99", td.DeviceError, '"cuda:99" is absent'),
    ],
)
def test_a_bad_device_is_named(device, error, message):
    with pytest.raises(error, match=message):
        td.zeros(1, device=device)


def test_torchs_own_errors_pass_through():
    with pytest.raises(RuntimeError, match="negative"):
        td.zeros(-1, device="cpu")


def test_from_numpy_shares_memory_on_the_host():
    array = np.zeros(2)
    td.from_numpy(array, device="cpu").add_(1)
    assert array.tolist() == [1, 1]


def test_factories_pickle_by_name():
    assert pickle.loads(pickle.dumps(td.zeros)) is td.zeros


def test_devices_are_plain():
    made = [td.cpu(), td.cuda(), td.cuda(1), td.mps(), td.xpu(0), td.meta()]
    assert made == [torch.device(name) for name in ("cpu", "cuda", "cuda:1", "mps", "xpu:0", "meta")]


def test_move_like_keeps_the_dtype_and_the_gradient():
    x = torch.ones(2, requires_grad=True)
    moved = td.move_like(x, torch.ones(1, dtype=torch.long, device="meta"))
    assert (moved.is_meta, moved.dtype, moved.requires_grad) == (True, torch.float32, True)
    assert td.move_like(x, torch.ones(1)) is x
    with pytest.raises(TypeError, match=r"two tensors.*use \.to\(device\)"):
        td.move_like(x, "cpu")


class Legacy(nn.Module):
    def __init__(self, width, backbone=None):
        super().__init__()
        self.layer, self.backbone = nn.Linear(width, width), backbone
        self.born_on = self.layer.weight.device
        self.register_buffer("table", torch.from_numpy(np.ones(width)))


def test_init_builds_on_the_device_and_brings_strays_along():
    net = td.init(Legacy, device=torch.ones(1, device="meta"))(width=3)
    assert net.born_on == net.table.device == td.meta()
    assert torch.ones(1).is_cpu


def test_init_on_meta_keeps_the_weights_of_a_module_passed_in():
    backbone = nn.Linear(2, 2)
    assert td.init(Legacy, device="meta")(3, backbone).layer.weight.is_meta
    assert backbone.weight.is_cpu


def test_init_refuses_a_built_module_and_an_absent_device():
    with pytest.raises(TypeError, match=r"move a built module with \.to"):
        td.init(nn.Linear(1, 1), device="cpu")
    with pytest.raises(td.DeviceError, match="absent"):
        td.init(nn.Linear, device="cuda:99")(1, 1)
