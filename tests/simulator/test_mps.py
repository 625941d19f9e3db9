"""The simulated Apple GPU. No test here can say what a Mac does: the rules come from torch's source."""

import copy
import io
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import typeddev as td
from typeddev._rules import backends

BACKEND = backends.get("mps", torch.__version__)
MPS = torch.device("mps:0")


@pytest.fixture(autouse=True)
def _mac(monkeypatch):
    monkeypatch.delenv("PYTORCH_ENABLE_MPS_FALLBACK", raising=False)
    with td.simulate(backend="mps"):
        yield


def ones(*size, **options):
    return torch.ones(size or (2,), device="mps", **options)


def test_torch_answers_as_on_a_mac():
    assert torch.backends.mps.is_available() and torch.backends.mps.is_built() and torch.mps.device_count() == 1
    assert torch.accelerator.is_available() and torch.accelerator.current_accelerator() == torch.device("mps")
    assert torch.get_device_module() is torch.mps
    assert not (torch.cuda.is_available() or torch.cuda.device_count() or torch.backends.cuda.is_built())
    assert torch.version.cuda is None
    assert torch.accelerator.current_stream().device == MPS


@pytest.mark.parametrize("device", ["mps", "mps:0", "mps:1", 0])
def test_there_is_one_device(device):
    x = torch.ones(1).to(device)
    assert (x.device, x.is_mps, x.is_cuda, x.is_cpu, x.type()) == (MPS, True, False, False, "torch.mps.FloatTensor")
    assert repr(x) == "tensor([1.], device='mps:0')"


@pytest.mark.parametrize(
    "use",
    [
        lambda: ones().cuda(),
        lambda: torch.ones(1).cuda(0),
        lambda: torch.ones(1, device="cuda:0"),
        lambda: torch.nn.Linear(1, 1).to("cuda"),
        lambda: ones().type("torch.cuda.FloatTensor"),
        torch.cuda.current_device,
        torch.cuda.synchronize,
    ],
)
def test_cuda_is_absent(use):
    with pytest.raises(AssertionError, match=r"^Torch not compiled with CUDA enabled"):
        use()


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.arange(4, dtype=torch.float64, device="mps"),
        lambda: ones().double(),
        lambda: ones().to(torch.complex128),
        lambda: ones().sum(dtype=torch.float64),
        lambda: ones().float_power(2),
        lambda: ones().new_zeros(2, dtype=float),
        lambda: torch.from_numpy(np.linspace(0, 1, 4)).to("mps"),
        lambda: torch.tensor(np.ones(2), device="mps"),
        lambda: torch.as_tensor(torch.ones(2).double(), device="mps"),
        lambda: torch.nn.Linear(1, 1).double().to("mps"),
    ],
)
def test_there_is_no_double_precision(make):
    with pytest.raises(TypeError, match=r"^Cannot convert a MPS Tensor to float64 dtype"):
        make()


def test_double_precision_can_stay_on_the_cpu():
    x, wide = ones(), torch.from_numpy(np.ones(2))
    results = x.cpu().double().cumsum(0).to(x), wide.to("mps", torch.float32), x * wide[0], x.clone().copy_(wide)
    assert {(result.device, result.dtype) for result in results} == {(MPS, torch.float32)}


def test_keeping_going_blames_only_the_line_that_made_the_double():
    with pytest.raises(RuntimeError, match="Found 1 distinct"), td.simulate(backend="mps", keep_going=True):
        (ones().double() * 2).cumsum(0)


def test_mixed_devices():
    with pytest.raises(RuntimeError, match=r"^Expected all tensors .* mps:0 and cpu!"):
        ones() + torch.ones(2)
    with pytest.raises(RuntimeError, match=r"^Placeholder storage has not been allocated on MPS device!"):
        F.embedding(torch.tensor([0]), ones(2, 2))
    with pytest.raises(TypeError, match=r"^can't convert mps:0 device type tensor to numpy"):
        ones().numpy()


def test_the_gaps_of_cuda_are_not_those_of_this_backend():
    assert torch.histogram(ones(), 2).hist.is_mps
    assert (ones(2, 2).long() @ ones(2, 2).long()).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("call", [torch.mode, torch.ops.aten.mode, torch.ops.aten.mode.default])
def test_a_missing_kernel_fails_however_it_is_reached(call):
    with pytest.raises(NotImplementedError, match=r"^The operator 'aten::mode' is not currently implemented"):
        call(ones(2, 2))
    call(torch.ones(2, 2))


@pytest.mark.filterwarnings("ignore:The operator")
def test_the_backward_pass_needs_its_kernels_too(monkeypatch):
    points = ones(2, 2, requires_grad=True)
    F.pdist(points.cpu()).to("mps").sum().backward()
    with monkeypatch.context() as patch:
        patch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
        loss = F.pdist(points).sum()
    with pytest.raises(NotImplementedError, match=r"^The operator 'aten::_pdist_backward"):
        loss.backward()


@pytest.mark.skipif(not BACKEND.pools_only_evenly, reason="This torch pools any sizes")
def test_adaptive_average_pooling_needs_sizes_that_divide():
    image = ones(1, 1, 6, 6)
    for size in 1, 3, 12:
        assert F.adaptive_avg_pool2d(image, size).is_mps
    with pytest.raises(RuntimeError, match=r"^Adaptive pool MPS: input sizes must be divisible by output sizes"):
        F.interpolate(image, size=4, mode="area")
    with pytest.raises(RuntimeError, match=r"^Adaptive pool MPS: output sizes must be divisible by input sizes"):
        F.adaptive_avg_pool1d(image[0], 7)
    with pytest.raises(RuntimeError, match="must both be greater"):
        F.adaptive_avg_pool2d(image, (3, 12))


@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.inference_mode])
def test_the_parts_of_a_composite_are_checked(grad_mode):
    with grad_mode():
        volume = ones(1, 1, 4, 4, 4)
        if BACKEND.pools_only_evenly:
            with pytest.raises(RuntimeError, match=r"^Adaptive pool MPS"):
                F.interpolate(volume[0], size=3, mode="area")
        with pytest.raises(NotImplementedError, match=r"^The operator 'aten::_pdist_forward'"):
            torch.ops.aten.pdist(volume[0, 0, 0])
        assert F.adaptive_avg_pool3d(volume, 1).item() == 1
        volume.reshape(-1)[0] = 2
        assert volume.max() == 2


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="MPS has the kernel")
@pytest.mark.parametrize("call", [torch.linalg.cond, lambda x: torch.linalg.norm(x, 2), lambda x: x.norm("nuc")])
def test_singular_values_alone_do_not_fall_back(call):
    with pytest.raises(NotImplementedError, match=r"^The operator 'aten::_linalg_svd"):
        call(ones(2, 2))


@pytest.mark.parametrize(("given", "summed"), [(torch.half, torch.half), (torch.int64, torch.int32)])
def test_weights_are_counted_without_double_precision(given, summed):
    counts = ones().long().bincount(weights=ones(dtype=given))
    assert (counts.tolist(), counts.dtype, counts.device) == ([0, 2], summed, MPS)


def test_the_fallback_runs_with_one_warning(monkeypatch):
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert torch.special.ndtri(torch.eye(2, device="mps")).device == MPS
    assert [("will fall back to run on the CPU" in str(each.message), each.filename) for each in caught] == [
        (True, __file__)
    ]


@pytest.mark.filterwarnings("ignore:The operator")
def test_some_operations_fall_back_unasked():
    assert torch.linalg.svd(ones(2, 2)).S.is_mps and torch.linalg.pinv(ones(2, 2)).is_mps
    assert F.embedding(ones().long(), ones(2, 2), max_norm=1).is_mps


def test_autocast_has_its_own_lists():
    x = ones(2, 2)
    with torch.autocast("mps"):
        assert ((x @ x).dtype, F.softmax(x @ x, 0).dtype, F.linear(x.cpu(), x.cpu()).dtype) == (
            torch.float16,
            torch.float32,
            torch.float32,
        )
        F.binary_cross_entropy(x, x)  # CUDA's autocast refuses it


def test_a_model_trains_as_it_does_on_the_cpu():
    def train(device):
        torch.manual_seed(0)
        layers = [torch.nn.Conv1d(2, 2, 1), torch.nn.TransformerEncoderLayer(4, 2, 8, 0), torch.nn.LSTM(4, 4)]
        model = torch.nn.Sequential(*layers).to(device)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            loss = checkpoint(model, torch.randn(3, 2, 4, device=device), use_reentrant=False)[0].square().mean()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert train("mps") == pytest.approx(train("cpu"), rel=1e-4)


def test_saving_and_copying():
    file = io.BytesIO()
    torch.save({"single": ones(), "double": torch.ones(1).double()}, file)
    assert torch.load(io.BytesIO(file.getvalue()))["single"].device == copy.deepcopy(ones()).device == MPS
    with pytest.raises(TypeError, match="float64"):
        torch.load(io.BytesIO(file.getvalue()), map_location="mps")


def test_seeds_memory_and_events():
    state, before = torch.mps.get_rng_state(), torch.mps.current_allocated_memory()
    first = torch.rand(256, device="mps")
    assert torch.mps.current_allocated_memory() - before == 1024
    torch.mps.set_rng_state(state)
    assert torch.equal(first, torch.rand(256, device="mps"))
    assert torch.rand(1, device="mps", generator=torch.Generator("mps")).is_mps
    with pytest.raises(RuntimeError, match=r"^Expected a 'mps' device type for generator but found 'cpu'"):
        torch.rand(1, device="mps", generator=torch.Generator())
    start, end = torch.mps.Event(enable_timing=True), torch.mps.Event(enable_timing=True)
    start.record(), end.record()
    assert start.elapsed_time(end) >= 0
    with pytest.raises(td.GuardError, match=r"torch\.mps\.synchronize"), td.guard():
        torch.mps.synchronize()


def test_a_loader_runs_with_pinning_asked_for():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (batch,) = DataLoader(torch.arange(2), batch_size=2, pin_memory=True)
    assert batch.to("mps", non_blocking=True).tolist() == [0, 1]


def test_backends_nest():
    with td.simulate(gpus=2):
        assert torch.cuda.device_count() == 2 and not torch.backends.mps.is_available()
        assert torch.ones(1, device=1).double().is_cuda
    assert torch.backends.mps.is_available() and not torch.cuda.is_available()


@pytest.mark.parametrize(
    ("options", "words"),
    [({"backend": "metal"}, "Choose from cuda, mps"), ({"backend": "mps", "gpus": 2}, "has only one device")],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        td.simulate(**options)


def test_the_command_and_its_child_processes(python):
    source = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import torch; print(torch.ones(1, device=0).device)"])
    """
    assert python("-m", "typeddev", "run", "--backend", "mps", "main.py", source=source).stdout == "mps:0\n"
