"""The calls of a suite are replayed in the scenarios of `td.devicecheck`."""

import pytest

LIBRARY = """
    class FilledOnce(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.ones(2, device=x.device)
            return x + self.table  # error

    class OnlyInEval(nn.Module):
        def score(self, x, *, scale):
            return x * scale if self.training else x + torch.ones(2)  # error

    def wrapper(self, x):
        return self.forward(x)

    class CurrentGpu(nn.Module):
        __call__ = wrapper

        def forward(self, x):
            return x + torch.ones(2).type(x.type())  # error

    class Given(nn.Module):
        def __init__(self, weights, device):
            super().__init__()
            self.weights, self.shift = weights * 2, torch.ones(2, device=device)

        def forward(self, x):
            return x * self.weights + self.shift

    class Calling(nn.Module):
        def forward(self, x, function):
            return function(x + 1) + x
    """
TESTS = """
    def test_it():
        x = torch.ones(2)
        lib.FilledOnce()(x), lib.OnlyInEval().score(x, scale=2), lib.CurrentGpu()(x)
        lib.Given(x, x.device)(x), lib.Calling()(x, lambda y: torch.tensor(y.numpy()))
    """


def test_bugs_that_need_an_order_of_events(project, run):
    marked = project(LIBRARY, TESTS)
    done = run()
    assert done.lines == marked
    done.result.assert_outcomes(passed=1)
    done.result.stdout.fnmatch_lines(
        [f'*in the scenario "{name}"' for name in ("used-before-move", "moved", "second-gpu")]
    )
    done.result.stdout.fnmatch_lines(["4 of 5 module classes went through the scenarios; 1 could not be replayed"])


def test_state_that_a_constructor_makes_beside_its_argument(project, run):
    marked = project(
        """
        class Follows(nn.Module):
            def __init__(self, data):
                super().__init__()
                self.register_buffer("data", data)
                self.scale = torch.ones(2).to(data)
                self.shift = torch.ones(2, device=self.scale.device)

            def forward(self, x):
                return x * self.scale  # error

            def shifted(self, x):
                return x + self.shift  # error

        class Told(nn.Module):
            def __init__(self, data, device):
                super().__init__()
                assert data.device == device
                self.scale = torch.ones(2, device=device)
                self.shift = torch.ones(2).to(self.scale)

            def forward(self, x):
                return x * self.scale + self.shift
        """,
        """
        def test_it():
            x = torch.ones(2)
            lib.Follows(x)(x), lib.Follows(x).shifted(x), lib.Told(x, x.device)(x)
        """,
    )
    assert run().lines == marked


def test_a_slow_call_is_given_up_at_once(project, run):
    project(
        """
        import time

        class Slow(nn.Module):
            calls = 0

            def forward(self, x):
                y, start = x + 1, time.process_time()
                Slow.calls += 1
                while time.process_time() < start + 0.1:
                    pass
                return y
        """,
        """
        def test_it(): lib.Slow()(torch.ones(2))
        def test_it_was_tried_once(): assert lib.Slow.calls == 2
        """,
    )
    done = run("--gpu-user-budget=0.9")
    done.result.assert_outcomes(passed=2)
    done.result.stdout.fnmatch_lines(["0 of 1 module class*; 1 ran out of time*"])


def test_the_budget(project, run):
    project(LIBRARY, TESTS)
    assert run("--gpu-user-budget=0").result.ret == 0
    run("--gpu-user-budget=1e-9").result.stdout.fnmatch_lines(["0 of 5 module classes*; 5 ran out of time*"])
    assert run("--gpu-user-budget=-1").result.ret == pytest.ExitCode.USAGE_ERROR


def test_a_replay_settles_unsure_cases(project, run):
    marked = project(
        """
        class Reset(nn.Module):
            def reset(self):
                self.state = torch.zeros(2)

            def forward(self, x):
                return x + self.state  # error

        class Packing(nn.Module):
            def forward(self, x, lengths):
                return nn.utils.rnn.pack_padded_sequence(x, lengths)

        class Told(nn.Module):
            def forward(self, x, device=None):
                return x + torch.ones(2, device=device)
        """,
        """
        def test_it():
            model = lib.Reset()
            model.reset()
            model(torch.ones(2)), lib.Packing()(torch.ones(2, 1, 1), torch.tensor([2])), lib.Told()(torch.ones(2))
        """,
    )
    run("--gpu-user-budget=0").result.stdout.fnmatch_lines(["Unsure of 3 more cases*"])
    done = run()
    assert done.lines == marked
    done.result.stdout.no_fnmatch_line("Unsure*")


@pytest.mark.parametrize(
    ("tests", "reason"),
    [
        ("def test(): lib.total([1])", "No test reached the GPU*lib ran 2 tensor operations, all on the CPU*"),
        ("def test(): pass", "No test ran a tensor operation in lib*"),
        ("def test(): pytest.skip()", "Every test was skipped*"),
    ],
)
def test_a_run_that_never_reaches_the_gpu_fails(project, run, tests, reason):
    project("def total(values): return torch.tensor(values).sum()", tests)
    result = run().result
    assert result.ret == 1
    result.stdout.fnmatch_lines([reason])


ANNOTATED = """
    import typeddev as td
    from typeddev import Cpu, Dev, Tensor

    def blank(x: Tensor[Dev]) -> Tensor[Dev]:  # error
        return torch.zeros((x + 1).shape)

    def on_host(x: Tensor[Cpu]):
        return x + 1

    def careless(x):
        return on_host(x)  # error
    """


def test_runtime_checks_fail_as_findings(project, run):
    tests = """
        def test_wrong(): lib.blank(torch.ones(2)), lib.careless(torch.ones(2))
        def test_right(): lib.on_host(torch.ones(2))
        """
    marked = project(ANNOTATED, tests)
    done = run("--typeddev-packages=lib")
    done.result.assert_outcomes(passed=2)
    assert done.lines == marked
    assert {finding["code"] for finding in done.findings} == {"device-annotation"}
    done.result.stdout.no_fnmatch_line("*only ever saw the CPU*")


def test_runtime_checks_that_only_saw_the_cpu_say_so(project, pytester):
    project(ANNOTATED, "def test(): lib.blank(torch.ones(2))")
    result = pytester.runpytest_subprocess("--typeddev-packages=lib")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*only ever saw the CPU. Add --as-gpu-user=lib*"])


def test_devicecheck_works_in_such_a_run(project, run):
    tests = """
        import typeddev as td

        def test_it():
            td.devicecheck(nn.Linear(2, 2), (torch.ones(2),))
            with pytest.raises(td.DeviceError, match="used-before-move"):
                td.devicecheck(lib.FilledOnce(), (torch.ones(2),))
        """
    project(LIBRARY, tests)
    done = run("-v")
    done.result.assert_outcomes(passed=1)
    assert not done.findings
    done.result.stdout.no_fnmatch_line("*nsure*")
