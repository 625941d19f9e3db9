"""`torch.cuda` and `torch.accelerator`, and what is refused."""

import copy
import gc
import operator
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

import typeddev as td

needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="removed in torch 2.16")

pytestmark = pytest.mark.usefixtures("gpus")


def test_the_machine():
    assert torch.cuda.is_available() and torch.accelerator.is_available() and torch.cuda.is_bf16_supported()
    assert torch.accelerator.current_accelerator() == torch.device("cuda")
    assert torch.cuda.device_count() == torch.accelerator.device_count() == 2
    assert torch.get_device_module() is torch.cuda
    assert "simulated" in torch.cuda.get_device_name(1)


def test_the_current_device():
    with torch.cuda.device("cuda:1"):
        assert torch.accelerator.current_device_index() == torch.ones(1).cuda().get_device() == 1
    assert torch.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match=r"(?s)invalid device ordinal.*--gpus 3"):
        torch.cuda.set_device(2)


def test_streams_and_events():
    stream, (start, end) = torch.cuda.Stream(1), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream.wait_stream(torch.cuda.current_stream())
    start.record()
    for context in (torch.cuda.stream(stream), stream):
        with context:
            assert torch.cuda.current_stream() == torch.accelerator.current_stream() == stream
            torch.ones(1, device="cuda").record_stream(stream)
        assert torch.cuda.current_stream(1) == torch.cuda.default_stream(1) != stream
        assert torch.cuda.current_device() == 0
    end.record(stream)
    end.synchronize()
    assert start.elapsed_time(end) > 0
    assert isinstance(torch.Stream("cuda"), torch.Stream)
    assert torch.Stream().record_event(torch.Event()).query()
    with pytest.raises(ValueError, match="enable_timing"):
        stream.record_event().elapsed_time(end)


def test_memory_figures_follow_the_live_tensors():
    gc.collect()
    torch.cuda.reset_peak_memory_stats(1)
    before = torch.cuda.memory_allocated(1)
    x = torch.ones(1024, device="cuda:1")
    view, y = x[1:], x + 1
    del x, y
    assert torch.cuda.memory_allocated(1) - before == 4096
    if hasattr(torch.accelerator, "memory_allocated"):  # not in the oldest torch
        assert torch.accelerator.memory_allocated(1) - before == 4096
    assert torch.cuda.max_memory_allocated(1) - before == 8192
    free, total = torch.cuda.mem_get_info(1)
    assert total - free == before + 4096
    assert "Allocated memory" in torch.cuda.memory_summary()
    del view
    assert torch.cuda.memory_allocated(1) == before


def test_seeding_a_gpu_repeats_its_draws_and_leaves_the_cpu_alone():
    torch.manual_seed(0)
    state, draws = torch.get_rng_state(), []
    for _ in range(2):
        torch.cuda.manual_seed(1)
        draws.append(torch.nn.functional.dropout(torch.rand(8, device="cuda")))
    assert torch.equal(*draws)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.cuda.initial_seed() == 1


def test_a_gpus_random_state_can_be_restored():
    torch.manual_seed(0)
    state = torch.cuda.get_rng_state()
    first = torch.rand(4, device="cuda")
    torch.cuda.set_rng_state(state)
    assert torch.equal(first, torch.rand(4, device="cuda"))


def test_gpu_noise_does_not_repeat_cpu_data():
    torch.manual_seed(0)
    torch.cuda.manual_seed_all(0)
    assert not torch.equal(torch.randn(4).cuda(), torch.randn(4, device="cuda"))


def test_generators():
    generator = torch.Generator("cuda").manual_seed(3)
    twin = copy.deepcopy(generator)
    assert isinstance(twin, torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert torch.equal(*(torch.rand(2, device="cuda:1", generator=each) for each in (generator, twin)))
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator but found 'cuda'"):
        torch.nn.init.normal_(torch.ones(2), generator=generator)


def test_sync_debug_mode():
    x = torch.ones(2, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    with pytest.raises(RuntimeError, match="called a synchronizing CUDA operation"):
        x.sum().item()
    torch.cuda.set_sync_debug_mode("default")
    assert x.sum().item() == 2


@pytest.mark.parametrize("compiler", ["compile", pytest.param("jit.script", marks=needs_torchscript)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_code_runs_eagerly_and_is_checked(compiler):
    def shift(x):
        return x + torch.ones(2)

    with pytest.raises(RuntimeError, match="same device"):
        operator.attrgetter(compiler)(torch)(shift)(torch.ones(2, device="cuda"))


def test_torchscript_that_exists_only_compiled_is_flagged_as_unchecked():
    double = torch.jit.CompilationUnit("def double(x):\n    return x * 2\n").double
    with pytest.warns(td.UncheckedWarning, match="has not been checked"):
        assert double(torch.ones(1, device="cuda")).is_cuda


def test_cuda_graphs_and_raw_pointers_are_refused():
    with pytest.raises(td.SimulationError, match="A CUDA graph cannot be simulated"):
        torch.cuda.CUDAGraph()
    with pytest.raises(td.SimulationError, match="Handing GPU memory to another library"):
        torch.ones(1, device="cuda").__dlpack__()
    with pytest.raises(td.SimulationError, match="Handing GPU memory to another library"):
        np.from_dlpack(torch.to_dlpack(torch.ones(1, device="cuda")))


def test_dlpack_from_torch_to_torch_shares_memory():
    x = torch.zeros(1, device="cuda:1")
    for alias in torch.from_dlpack(x), torch.utils.dlpack.from_dlpack(torch.to_dlpack(x)):
        assert alias.add_(1).device == x.device
    assert x.item() == 2
    with pytest.raises((BufferError, RuntimeError), match="require gradient"):
        torch.from_dlpack(x.requires_grad_())


@needs_torchscript
def test_a_scripted_module_runs_but_cannot_be_saved(tmp_path):
    layer, x = torch.nn.Linear(2, 2).cuda().eval(), torch.ones(2, device="cuda")
    traced = torch.jit.freeze(torch.jit.trace(layer, x))
    assert torch.equal(traced(x), layer(x)) and not hasattr(layer, "save")
    with pytest.raises(td.SimulationError, match="Saving TorchScript"):
        traced.save(tmp_path / "layer.pt")


def test_a_module_on_a_gpu_cannot_be_exported():
    layer, x = torch.nn.Linear(2, 2).cuda(), torch.ones(2, device="cuda")
    with pytest.raises(td.SimulationError, match=r"torch\.export"):
        torch.export.export(layer, (x,), strict=False)


def test_settings_of_the_backends():
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        assert torch.backends.cudnn.benchmark
    torch.compiler.reset()


@pytest.mark.skipif(not hasattr(torch.accelerator, "random"), reason="new in torch 2.14")
def test_the_accelerators_generator_is_the_gpus():
    torch.cuda.manual_seed(5)
    assert torch.accelerator.random.initial_seed() == 5


def test_each_gpu_has_its_own_place_on_the_bus():
    assert len({torch.cuda.get_device_properties(index).pci_bus_id for index in range(2)}) == 2


def test_a_part_of_cuda_without_a_stand_in_is_refused():
    with pytest.raises(td.SimulationError, match="cannot be simulated"):
        torch.cuda.current_blas_handle()
    assert not hasattr(torch._C, "_cuda_noSuchThing")


def test_the_profiler_records_in_silence(capfd):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.ones(2, device="cuda").sin()
    assert "aten::sin" in profile.key_averages().table(sort_by="cuda_time_total")
    assert "Failed" not in capfd.readouterr().err


EXTENSION = """
#include <Python.h>
static PyObject *same(PyObject *module, PyObject *x) { return Py_NewRef(x); }
static PyMethodDef methods[] = {{"same", same, METH_O, "same(arg0: torch.Tensor) -> torch.Tensor"}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "direct_extension", 0, 0, methods};
PyMODINIT_FUNC PyInit_direct_extension(void) { return PyModuleDef_Init(&module); }
"""


def test_an_extension_that_bypasses_the_dispatcher_is_refused(tmp_path, monkeypatch):
    """It has the docstring that pybind11 would write. A real one takes half a minute to compile."""
    headers = Path(sysconfig.get_path("include"))
    if sys.platform != "linux" or not shutil.which("cc") or not (headers / "Python.h").exists():
        pytest.skip("needs Linux, a C compiler and Python's headers")
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", tmp_path / "direct_extension.so"]
    subprocess.run(command, input=EXTENSION, text=True, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    from direct_extension import same

    assert same(torch.ones(1)).item() == 1
    with pytest.raises(td.SimulationError, match=r'extension "direct_extension\.same" cannot be simulated'):
        same(torch.ones(1, device="cuda"))


def test_extensions_are_refused_or_flagged():
    with torch.library._scoped_library("simulated_test", "DEF") as library:
        for name in ("gpu_only", "portable"):
            library.define(f"{name}(Tensor x) -> Tensor")
        library.impl("portable", torch.clone, "CPU")
        with pytest.raises(td.SimulationError, match=r"simulated_test\.gpu_only.*cannot be simulated"):
            torch.ops.simulated_test.gpu_only(torch.ones(1, device="cuda"))
        with pytest.warns(td.UncheckedWarning, match="simulated_test.portable"):
            assert torch.ops.simulated_test.portable(torch.ones(1, device="cuda")).is_cuda
        library.impl("portable", lambda x: x.new_tensor(x.get_device()), "CUDA")
        assert torch.ops.simulated_test.portable(torch.ones(1, device="cuda:1", requires_grad=True)).item() == 1
        library.define("make(Device device) -> Tensor")
        library.impl("make", lambda device: torch.ones(1, device=device), "CompositeExplicitAutograd")
        with pytest.warns(td.UncheckedWarning, match="simulated_test.make"):
            assert torch.ops.simulated_test.make(torch.device("cuda:1")).get_device() == 1


def test_a_kernel_written_in_python_runs_on_the_gpu_and_is_checked():
    @torch.library.custom_op("simulated_custom::scale", mutates_args=(), device_types="cuda")
    def scale(x: torch.Tensor, by: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x * by

    scale.register_autograd(lambda context, gradient: (gradient * 7, None))
    x = torch.ones(2, device="cuda:1", requires_grad=True)
    torch.ops.simulated_custom.scale(x, x.detach() * 2).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == (x.device, [7, 7])
    with torch.inference_mode():
        assert scale(x, x + 1).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        scale(x, torch.ones(2))
    with pytest.raises(NotImplementedError):
        scale(torch.ones(2), torch.ones(2))


def test_libraries_are_told_not_to_fetch_compiled_kernels():
    assert os.environ["USE_HUB_KERNELS"] == "NO"


LAUNCH = """
import sys, typeddev as td
with td.simulate():
    sys.path.append(sys.argv[1])
    from triton.runtime.jit import KernelInterface
    KernelInterface()[(1,)]
"""


def test_a_triton_launch_is_refused(tmp_path):
    # In a process of its own, so that the stand-in, used where Triton is absent, reaches no other test.
    (tmp_path / "triton/runtime").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").touch()
    (tmp_path / "triton/runtime/jit.py").write_text("class KernelInterface:\n    def __getitem__(self, grid): ...")
    done = subprocess.run([sys.executable, "-c", LAUNCH, tmp_path], capture_output=True, text=True)
    assert "SimulationError: A Triton kernel cannot be simulated" in done.stderr
