"""What a GPU user meets, and what only looks like it. Findings belong on the lines that end in "# error"."""

import pytest


@pytest.fixture
def check(project, run):
    def check(library, tests, *arguments, unsure=()):
        marked = project(library, tests)
        done = run("-v", *arguments)
        assert done.lines == marked
        assert done.result.ret == bool(marked)
        assert not {"failed", "errors"} & done.result.parseoutcomes().keys()
        done.result.stdout.no_fnmatch_line("*It failed as a GPU user*")
        for reason in unsure:
            done.result.stdout.fnmatch_lines([f"    {reason}*"])
        return done

    return check


def test_tensors_that_the_library_makes_or_moves(check):
    check(
        """
        TABLE = torch.arange(2)

        def fresh(x):
            return x + torch.ones(2)  # error

        def legacy(x):
            return x + torch.FloatTensor([1, 2])  # error

        def from_array(x):
            return x + torch.from_numpy(np.ones(2))  # error

        def imported(x):
            return x + TABLE  # error

        def default(x, weights=torch.ones(2)):
            return x * weights  # error

        def moved(x):
            return x.cpu() + x  # error

        def spelled(x):
            return x + torch.ones(2, device="cpu")  # error

        def as_array(x):
            return np.asarray(x)  # error

        def seeded(x):
            return torch.randn(2, device=x.device, generator=torch.Generator())  # error

        def packed(x):
            return nn.utils.rnn.pack_padded_sequence(x[:, None], (x > 0).sum()[None])  # error

        def right(x):
            return x + torch.ones(2, device=x.device) + TABLE.to(x) + torch.tensor(1.0) + x[torch.arange(2)]
        """,
        """
        @pytest.mark.parametrize("name", "fresh legacy from_array imported default moved spelled".split())
        def test_mixing(name):
            getattr(lib, name)(torch.ones(2))

        def test_others():
            for function in lib.as_array, lib.seeded, lib.packed, lib.right:
                function(torch.ones(2))
        """,
    )


def test_whatever_the_tests_make_is_on_the_gpu(check):
    check(
        """
        def where(x):
            return str(x.device)
        """,
        """
        AT_IMPORT = torch.ones(2)

        def test_makers(tmp_path):
            torch.save(AT_IMPORT, tmp_path / "x")
            made = [
                AT_IMPORT, torch.Tensor(2), torch.LongTensor([1]), torch.from_numpy(np.ones(2)), torch.tensor([1]),
                torch.ones(2, device="cpu"), torch.ones(2).to("cpu"), nn.Linear(1, 1).weight, torch.eye(2).to_sparse(),
                torch.distributions.Normal(0, 1).sample(), torch.load(tmp_path / "x"),
            ]
            assert [lib.where(x) for x in made] == ["cuda:0"] * len(made)
            assert lib.where(torch.ones(2).cpu()) == "cpu"

        def test_leaves_seeds_and_memory_are_kept():
            assert torch.ones(2, requires_grad=True).is_leaf
            torch.manual_seed(0)
            assert torch.rand(1).item() == pytest.approx(0.49625659)
            array = np.zeros(2)
            torch.from_numpy(array).numpy()[0] = 1
            assert array[0] == 1
        """,
    )


def test_state_that_a_move_leaves_behind(check):
    done = check(
        """
        class Plain(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = torch.ones(2)

            def score(self, x):
                return x * self.scale  # error

        class Listed(nn.Module):
            def __init__(self):
                first = nn.Linear(2, 2)
                super().__init__()
                self.layers = [first]
                self.layers.append(nn.Linear(2, 2))

            def forward(self, x):
                return sum(layer(x) for layer in self.layers)  # error

        class Stale(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("shift", torch.ones(2))
                self.apply_shift = functools.partial(torch.add, other=self.shift)

            def forward(self, x):
                return self.apply_shift(x)  # error

        class MovesItsOwn(Plain):
            def _apply(self, move):
                self.scale = move(self.scale)
                return super()._apply(move)

            def forward(self, x):
                return x * self.scale

        class Right(nn.Module):
            def __init__(self, start):
                super().__init__()
                self.register_buffer("shift", start + torch.ones(2))
                self.size = len(start.numpy())
                self.layer = nn.Linear(2, 2)
                self.layer.parents = [self]

            def forward(self, x):
                return self.layer(x) + self.shift

        def build():
            return nn.Sequential(Right(torch.ones(2)), MovesItsOwn())
        """,
        """
        import copy

        def test_wrong():
            lib.Plain().score(torch.ones(2))
            nn.Sequential(lib.Listed(), lib.Stale())(torch.ones(2))

        def test_right():
            for model in lib.Right(torch.ones(2)), lib.build(), copy.deepcopy(lib.build()), lib.build().to("cpu"):
                optimizer = torch.optim.Adam(model.parameters())
                model(torch.ones(2)).sum().backward()
                optimizer.step()
                assert all(each.is_cuda for each in model.state_dict().values())
        """,
    )
    done.result.stdout.fnmatch_lines(['*note: "Listed.layers" holds what is made at lib/__init__.py:*not registered*'])
    done.result.stdout.no_fnmatch_line("*nsure*")


def test_the_tensor_at_fault_is_blamed_once(check):
    done = check(
        """
        def ones():
            return torch.ones(2)

        def follows(x):
            wrong = ones()
            knock_on = torch.zeros(2, device=wrong.device) + wrong.new_tensor([1, 2]) + torch.arange(2).to(wrong)
            y = x + knock_on  # error
            return y * wrong

        def scaled(x):
            return x - torch.tensor(2.0) * ones()
        """,
        """
        def test_follows():
            lib.follows(torch.ones(2))

        def test_scaled():
            lib.scaled(torch.ones(2))
        """,
    )
    assert [note["message"] for note in done.findings[0]["notes"]] == [
        "The CPU side is made at lib/__init__.py:8",
        "It also fails at lib/__init__.py:17",
        "Shown by tests/test_lib.py::test_follows",
        "Give it the device of the tensor that it meets",
    ]


def test_a_dtype_without_a_kernel_is_one_cause(check):
    done = check(
        """
        def cube(x):
            square = x @ x  # error
            return square @ x
        """,
        "def test(): lib.cube(torch.ones(2, 2, dtype=torch.long))",
    )
    assert done.findings[0]["notes"][0]["message"] == "It also fails at lib/__init__.py:9"


def test_a_result_that_is_handed_back_is_moved_first(check):
    check(
        """
        def table():
            return torch.ones(2)

        def add(a, b):
            return a + b

        def shift(a):
            return a + torch.ones(2)  # error

        def step(x, count=None):
            count = torch.tensor(0) if count is None else count
            return x[torch.arange(1) + count], count + 1
        """,
        """
        def test_it():
            lib.step(torch.ones(2), lib.step(torch.ones(2))[1])
            lib.add(lib.table(), torch.ones(2))
            lib.shift(lib.table())
        """,
    )


def test_the_library_passes_a_cpu_tensor_to_the_users_model(check):
    check(
        """
        def sample(model):
            return model(torch.randn(2))  # error

        def report(callback):
            return callback(torch.randn(2))
        """,
        """
        class Model(nn.Linear):
            def forward(self, x):
                return super().forward(x)

        def test_it():
            lib.sample(Model(2, 2))
            lib.report(lambda x: x + torch.ones(2))
        """,
        unsure=["It fails in a function of the tests"],
    )


def test_what_a_gpu_user_would_do_differently_is_unsure(check):
    check(
        """
        MEAN = torch.ones(2)
        SETTINGS = {"device": "cpu"}

        class Estimator:
            def __init__(self, device="cpu"):
                self.device = device
                self.net = nn.Linear(2, 2).to(device)

            def predict(self, x):
                return self.net(x) + torch.ones(2, device=self.device)

        class Host:
            def __init__(self):
                self.net = nn.Linear(2, 2)

            def predict(self, array):
                return self.net(torch.from_numpy(array)).detach().numpy()

        class Noisy(torch.utils.data.TensorDataset):
            def __getitem__(self, index):
                return self.tensors[0][index] + torch.randn(2)

        class Boxed:
            def __init__(self, tensor):
                self.tensor = tensor

            def numpy(self):
                return self.tensor.numpy()

        def switched(x, use_cuda=False):
            noise = torch.ones(2)
            return x + (noise.cuda() if use_cuda else noise)

        def optional(x, device=None):
            return x + torch.ones(2, device=device)

        def configured(x):
            return x + torch.ones(2).to(SETTINGS["device"])

        def forgiving(x):
            try:
                return x.numpy()
            except TypeError:
                return x.cpu().numpy()

        def subtract(a, b):
            return a - b

        def pack(x, lengths):
            return nn.utils.rnn.pack_padded_sequence(x, lengths)

        def noise(x, generator):
            return torch.randn(x.shape, device=x.device, generator=generator)
        """,
        """
        def test_it():
            x = torch.ones(2)
            lib.Estimator().predict(x)
            lib.Host().predict(np.ones(2, "float32"))
            lib.Noisy(x[None])[0]
            lib.Boxed(x).numpy()
            lib.switched(x), lib.optional(x), lib.configured(x), lib.forgiving(x), lib.subtract(x, lib.MEAN)
            lib.pack(torch.ones(2, 1, 1), torch.tensor([2]))
            lib.noise(x, torch.Generator())
        """,
        unsure=[
            "An earlier call made it",
            "It is in a data set",
            '"use_cuda" is False',
            '"device" is None',
            "A variable names its device",
            "The library catches the error",
            "The test asked for an array",
            "The test passed it in",
            "The test passed the tensor in",
        ],
    )


def test_with_two_gpus_the_user_is_on_the_second(check):
    library = """
        def bare(x):
            return x + torch.ones(2).cuda()  # error

        def named(x):
            return x + torch.ones(2, device="cuda")  # error

        class Right(nn.Linear):
            def __init__(self):
                super().__init__(2, 2)

            def forward(self, x):
                assert (x.device.index, torch.cuda.current_device()) == (1, 0)
                return super().forward(x) + torch.ones(2, device=x.device)
        """
    tests = """
        def test_it():
            lib.Right()(lib.named(lib.bare(torch.ones(2))))
        """
    done = check(library, tests, "--simulated-gpus=2")
    assert done.findings[0]["message"] == '"Tensor.add" mixes "cuda:0" and "cuda:1"'


def test_a_model_that_the_library_splits_stays_split(check):
    library = """
        def split():
            return nn.ModuleList(nn.Linear(2, 2).cuda(index) for index in range(2))
        """
    tests = "def test(): assert [layer.weight.device.index for layer in lib.split()] == [0, 1]"
    check(library, tests, "--simulated-gpus=2")


def test_a_mac_user(check):
    done = check(
        """
        def precise(x):
            return x.double().sum().float()  # error

        def from_array(x):
            return x + torch.from_numpy(np.ones(2)).to(x.device)  # error

        def kernel(x):
            return torch.mode(x)  # error

        def mixed(x):
            return x + torch.ones(2)  # error

        class Table(nn.Module):
            def __init__(self, dtype):
                super().__init__()
                self.register_buffer("table", torch.from_numpy(np.ones(2)))  # error

        class Typed(nn.Module):
            def __init__(self, dtype):
                super().__init__()
                self.register_buffer("table", torch.ones(2, dtype=dtype))

            def forward(self, x):
                return x + torch.ones(2, dtype=self.table.dtype, device=x.device)

        def guarded(x):
            return x.float() if x.device.type == "mps" else x.double()
        """,
        """
        def test_it():
            for function in lib.precise, lib.from_array, lib.kernel, lib.mixed, lib.guarded:
                function(torch.ones(2))
            lib.Table(torch.float32).eval()
            lib.Typed(torch.float64)(torch.ones(2))
        """,
        "--simulated-backend=mps",
        unsure=["The test works in a dtype"],
    )
    assert [finding["code"] for finding in done.findings].count("device-unsupported") == 4


def test_a_mac_has_no_cuda(project, run):
    marked = project(
        """
        def shift(x):
            return x + (torch.ones(2) if x.is_cpu else torch.ones(2).cuda())  # error
        """,
        "def test(): lib.shift(torch.ones(2))",
    )
    done = run("--simulated-backend=mps")
    done.result.assert_outcomes(passed=1)
    assert (done.lines, done.findings[0]["code"]) == (marked, "device-unsupported")


def test_a_subclass_that_refuses_most_functions(check):
    library = """
        from torch.nn.utils._per_sample_grad import call_for_per_sample_grads

        def per_sample(model, x):
            call_for_per_sample_grads(model)(x).sum().backward()
            return model.weight.grad_sample
        """
    check(library, "def test(): assert lib.per_sample(nn.Linear(2, 2), torch.ones(3, 2)).shape == (3, 2, 2)")
