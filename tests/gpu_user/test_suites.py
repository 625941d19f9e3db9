"""Suites of every shape run as they do on the CPU."""

import pytest
import torch

BUG = """
    def shift(x):
        return x + torch.ones(2)  # error
    """


def test_unittest_classes_and_fixtures_of_every_scope(project, run):
    marked = project(
        """
        class Scale(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = torch.ones(2)

            def forward(self, x):
                return x * self.scale  # error

        def shift(x):
            return x + torch.ones(2)  # error
        """,
        """
        import unittest

        @pytest.fixture(scope="session")
        def model():
            return lib.Scale()

        @pytest.fixture(scope="module")
        def x():
            return torch.ones(2)

        @pytest.fixture(scope="package")
        def of_package():
            return torch.ones(2)

        @pytest.fixture(scope="class")
        def of_class():
            yield torch.ones(2)

        @pytest.fixture
        def of_function():
            return torch.ones(2)

        def test_unused(model, x, of_package, of_class, of_function):
            assert x.is_cuda and of_package.is_cuda and of_class.is_cuda and of_function.is_cuda

        def test_used(model, x):
            model(x)

        class Tests(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.x = torch.ones(2)

            def test_it(self):
                with self.subTest():
                    lib.shift(self.x)
        """,
    )
    done = run()
    assert (done.lines, done.result.ret, done.result.parseoutcomes()["passed"]) == (marked, 1, 3)
    done.result.stdout.fnmatch_lines(["2 of 3 tests ran lib on the GPU, with 50% of 4 tensor operations"])
    done.result.stdout.no_fnmatch_line("Unsure*")


def test_several_packages(project, run, pytester):
    project(BUG, "import extras\ndef test(): extras.scale(lib.shift(torch.ones(2)))")
    pytester.makepyfile(extras="import torch\ndef scale(x): return x * torch.ones(2)")
    done = run(packages="lib,extras")
    assert [finding["path"] for finding in done.findings] == ["extras.py", "lib/__init__.py"]
    done.result.stdout.fnmatch_lines(["1 of 1 test ran lib and extras on the GPU*"])


def test_a_file_that_can_only_be_imported_on_the_cpu(project, run):
    marked = project(
        BUG,
        """
        EXAMPLE = torch.ones(2)
        assert EXAMPLE.is_cpu

        def test():
            lib.shift(torch.ones(2))
        """,
    )
    done = run("-v")
    done.result.assert_outcomes(passed=1)
    assert done.lines == marked
    done.result.stdout.fnmatch_lines(["tests/test_lib.py: unsure: It failed as a GPU user*"])


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_a_file_that_cannot_be_imported_at_all(project, run, mode):
    project(BUG, "raise KeyError('broken')")
    done = run(f"--import-mode={mode}")
    done.result.assert_outcomes(errors=1)
    done.result.stdout.fnmatch_lines(["*KeyError: 'broken'"])


def test_doctests_and_tests_inside_the_package(project, run, pytester):
    marked = project(
        '''
        def shift(x):
            """
            >>> shift(torch.ones(2))
            tensor([2., 2.])
            """
            return x + torch.ones(2)  # error

        def scale(x):
            return x * torch.ones(2)  # error

        def where(x):
            """
            >>> where(torch.ones(2))
            'cpu'
            """
            return x.device.type
        '''
    )
    pytester.makepyfile(
        **{
            "lib/testing": "import torch\ndef example(): return torch.ones(2) + torch.ones(2).cpu()",
            "lib/scale_test": "import lib.testing\ndef test(): lib.scale(lib.testing.example()).numpy()",
        }
    )
    done = run("--doctest-modules", "lib", "-v")
    done.result.assert_outcomes(passed=3)
    assert done.lines == marked
    done.result.stdout.fnmatch_lines(["*lib.where: unsure: It failed as a GPU user*", "Unsure of 1 more case"])


def test_tests_see_the_cpu_that_they_were_written_for(project, run):
    project(
        """
        def table():
            assert torch.cuda.is_available()
            return torch.ones(2)
        """,
        """
        @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        def test_skipped():
            raise AssertionError

        def test_it():
            x = torch.ones(2)
            assert isinstance(x, torch.FloatTensor) and repr(x) == "tensor([1., 1.])"
            torch.testing.assert_close(lib.table(), x)
            np.testing.assert_allclose(x, lib.table())
            assert torch.equal(x, lib.table())

        def test_workers():
            loader = torch.utils.data.DataLoader(torch.ones(4, 2), 2, shuffle=True, num_workers=1, pin_memory=True)
            assert sum(batch.sum() for batch in loader) == 8
        """,
    )
    done = run()
    done.result.assert_outcomes(passed=2, skipped=1)
    done.result.stdout.no_fnmatch_line("Unsure*")


def test_only_what_fails_on_the_cpu_fails(project, run):
    marked = project(
        BUG,
        """
        import unittest

        @pytest.fixture(scope="module")
        def on_cpu():
            assert torch.ones(1).is_cpu

        def test_assertion():
            assert lib.shift(torch.ones(2)).device.type == "cpu"

        def test_fixture(on_cpu):
            pass

        def test_what_cannot_be_simulated():
            torch.ones(2).__dlpack__()

        class Tests(unittest.TestCase):
            def test_subtest(self):
                with self.subTest():
                    self.assertFalse(torch.ones(1).is_cuda)

        def test_the_gpu_is_back():
            assert torch.ones(1).is_cuda

        def test_broken():
            assert torch.ones(1).item() == 2
        """,
    )
    done = run("-W", "ignore")
    done.result.assert_outcomes(passed=5, failed=1)
    done.result.stdout.fnmatch_lines(["Unsure of 4 more cases; -v lists them", "FAILED *test_broken*"])
    assert done.lines == marked


def test_a_library_that_remembers_the_gpu_keeps_it_when_a_test_runs_again(project, run):
    project(
        """
        DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

        def double(x):
            return (x.to(DEVICE) * 2).to(x.device)
        """,
        "def test(): assert lib.double(torch.ones(2)).is_cpu",
    )
    run().result.assert_outcomes(passed=1)


def test_a_test_that_fails_alike_without_the_simulator_runs_twice(project, run):
    project(
        "def shift(x): return x + torch.cuda.is_available()",
        """
        attempts = []

        def test_broken():
            attempts.append(lib.shift(torch.ones(2)))
            raise ValueError("on any device")

        def test_count():
            assert len(attempts) == 2
        """,
    )
    run().result.assert_outcomes(passed=1, failed=1)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="removed in torch 2.16")
def test_torchscript_that_is_not_valid_python_is_compiled_when_a_test_runs_again(project, run):
    project(
        """
        @torch.jit.script
        def flat(x):
            return x.reshape(x.shape[:1] + [-1])

        @torch.jit.script
        def doubled(x):
            return flat(x * 2)
        """,
        "def test(): assert lib.doubled(torch.ones(1, 2, 2)).tolist() == [[2] * 4]",
    )
    done = run("-v")
    done.result.assert_outcomes(passed=1)
    done.result.stdout.fnmatch_lines(["*It failed as a GPU user*"])


def test_with_simulate_gpu_the_gpu_tests_run_too(project, run):
    marked = project(
        BUG,
        """
        @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        def test_gpu():
            assert lib.shift(torch.ones(2, device="cuda")).to("cpu").is_cpu
        """,
    )
    done = run("--simulate-gpu")
    done.result.assert_outcomes(passed=1)
    assert done.lines == marked


def test_an_xdist_worker_sends_back_what_it_found(project, run):
    pytest.importorskip("xdist")
    marked = project(BUG, "@pytest.mark.parametrize('n', range(4))\ndef test(n): lib.shift(torch.ones(2))")
    done = run("-n1")
    assert (done.lines, done.result.ret) == (marked, 1)
    done.result.stdout.fnmatch_lines(["4 of 4 tests ran lib on the GPU, with 50% of 8 tensor operations"])


def test_an_xdist_worker_reports_an_unknown_package(project, run):
    pytest.importorskip("xdist")
    project(BUG, "def test(): pass")
    result = run("-n1", packages="lbi").result
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(['*There is no package "lbi"*'])


def test_a_property_of_a_unittest_class_can_run_again(project, run):
    pytest.importorskip("hypothesis")
    marked = project(
        BUG,
        """
        import unittest
        from hypothesis import given, settings, strategies

        class Tests(unittest.TestCase):
            @given(strategies.integers(0, 2))
            @settings(deadline=None)
            def test_it(self, n):
                assert lib.shift(torch.ones(2) * n).is_cpu
        """,
    )
    done = run()
    done.result.assert_outcomes(passed=1)
    assert done.lines == marked
