"""`pytest --simulate-gpu`, its markers and its fixture."""

import pytest


def test_it_imports_no_torch_until_asked(pytester):
    pytester.makepyfile("import sys\ndef test(): assert 'torch' not in sys.modules")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_option_starts_before_conftest_and_reaches_xdist_workers(pytester):
    pytest.importorskip("xdist")
    pytester.makeconftest("import torch\nassert torch.cuda.device_count() == 2")
    pytester.makepyfile(
        """
        import pytest, torch

        @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        def test_right(simulated_gpu):
            assert torch.ones(1, device="cuda:1").is_cuda

        def test_wrong():
            torch.ones(2).cuda() + torch.ones(2)
        """
    )
    result = pytester.runpytest_subprocess("--simulate-gpu", "--simulated-gpus=2", "-n1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["typeddev: simulating 2 GPUs", "*Expected all tensors to be on the same device*"])
    result.stdout.fnmatch_lines(["typeddev: 2 of 2 tests put a tensor on a simulated GPU"])
    result.stdout.no_fnmatch_line("*_simulator/*")


def test_markers_and_the_fixture_cover_one_test_each(pytester):
    pytester.makepyfile(
        """
        import pytest, torch

        @pytest.fixture
        def x():
            return torch.ones(2, device="cuda")

        @pytest.mark.simulate_gpu(gpus=3)
        def test_marker(x):
            assert torch.cuda.device_count() == 3

        def test_fixture(simulated_gpu):
            assert torch.ones(1).to(simulated_gpu).is_cuda

        def test_neither():
            assert torch._C._len_torch_function_stack() == 0

        @pytest.mark.simulate_gpu
        @pytest.mark.device_guard(syncs="error")
        def test_guarded(x):
            x.sum().item()

        @pytest.mark.simulate_gpu(gpus=0)
        def test_bad_marker():
            pass
        """
    )
    result = pytester.runpytest("--strict-markers")
    result.assert_outcomes(passed=3, failed=1, errors=1)
    result.stdout.fnmatch_lines(["*GuardError: Tensor.item at *makes the host wait*"])


def test_keep_going_fails_each_test_with_all_of_its_mismatches(pytester):
    pytester.makepyfile(
        """
        import torch

        def test_two():
            (torch.ones(2).cuda() + torch.ones(2)).numpy()

        def test_none():
            torch.ones(2).cuda()
        """
    )
    result = pytester.runpytest("--simulate-gpu", "--simulate-keep-going")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*Found 2 distinct device mismatches*"])


def test_a_session_that_never_asks_for_a_gpu_is_told_so(pytester):
    pytester.makepyfile("import torch\ndef test(): assert torch.ones(1).is_cpu")
    pytester.runpytest("--simulate-gpu").stdout.fnmatch_lines(["typeddev: 0 of 1 test put a tensor*. Only code that*"])


def test_a_bad_number_of_gpus_is_a_usage_error(pytester):
    assert pytester.runpytest("--simulate-gpu", "--simulated-gpus=0").ret == pytest.ExitCode.USAGE_ERROR


def test_another_backend(pytester):
    pytester.makepyfile(
        """
        import pytest, torch

        @pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no Mac")
        def test_right(simulated_gpu):
            assert torch.ones(1, device=simulated_gpu).is_mps and not torch.cuda.is_available()

        def test_wrong():
            torch.ones(1, dtype=torch.float64, device="mps")

        @pytest.mark.simulate_gpu(backend="cuda")
        def test_marker(simulated_gpu):
            assert torch.ones(1, device=simulated_gpu).is_cuda
        """
    )
    result = pytester.runpytest("--simulated-backend=mps")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["typeddev: simulating 1 GPU (mps)", "*TypeError*float64*"])


@pytest.mark.parametrize("arguments", [["--simulated-backend=tpu"], ["--simulated-backend=mps", "--simulated-gpus=2"]])
def test_a_machine_that_does_not_exist_is_a_usage_error(pytester, arguments):
    pytester.runpytest(*arguments).stderr.fnmatch_lines(["ERROR: --simulated-backend: *mps*"])
