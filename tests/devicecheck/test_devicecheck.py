"""`td.devicecheck` on small modules. Each faulty one passes on the CPU."""

import random
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cpu, Dev, Tensor


class Sound(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.drop = nn.Dropout(0.5)
        self.table = None

    def forward(self, x, *, shift=None):
        if self.table is None or self.table.device != x.device:
            self.table = torch.arange(4.0, device=x.device)
        y = self.drop(self.norm(self.proj(x))) + self.table
        return {"y": y if shift is None else y + shift, "count": len(x)}


class PlainAttribute(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.mask = torch.ones(4)

    def forward(self, x):
        return super().forward(x) * self.mask


class OnlyInEval(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)

    def forward(self, x):
        return super().forward(x) if self.training else x - torch.zeros(4)


class ResultOnHost(nn.Module):
    def forward(self, x):
        out = torch.empty(x.shape)
        for index, row in enumerate(x):
            out[index] = row
        return out


class CurrentGpu(nn.Module):
    def forward(self, x):
        return x + torch.ones(4).type(x.type())


class FilledOnce(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.table = None

    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(4.0, device=x.device)
        return super().forward(x) + self.table


class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        inner = self.proj.forward
        self.proj.forward = lambda x: inner(x.relu())

    def forward(self, x):
        return self.proj(x)


def test_a_sound_module_passes_and_is_left_as_it_was():
    module, x = Sound(), torch.rand(3, 4)
    state = {name: value.clone() for name, value in module.state_dict().items()}
    drawn = torch.get_rng_state()
    td.devicecheck(module, (x,), {"shift": torch.ones(4)})
    assert module.training and module.table is None and module.proj.weight.grad is None
    assert all(torch.equal(value, state[name]) for name, value in module.state_dict().items())
    assert torch.equal(drawn, torch.get_rng_state()) and not torch.cuda.is_available()


@pytest.mark.parametrize(
    ("build", "scenario"),
    [
        (PlainAttribute, "moved"),
        (OnlyInEval, "moved"),
        (ResultOnHost, "moved"),
        (CurrentGpu, "second-gpu"),
        (FilledOnce, "used-before-move"),
        (Wrapped, "copied"),
    ],
)
def test_a_faulty_module_fails_in_its_scenario(build, scenario):
    with pytest.raises(td.DeviceError, match=scenario):
        td.devicecheck(build(), (torch.rand(3, 4),))


def test_a_function_is_checked_too():
    td.devicecheck(lambda x: x + torch.ones_like(x), (torch.rand(4),))
    with pytest.raises(td.DeviceError):
        td.devicecheck(lambda x: x + torch.ones(4), (torch.rand(4),))


def test_a_call_that_fails_on_the_cpu_is_no_device_error():
    with pytest.raises(RuntimeError) as caught:
        td.devicecheck(nn.Linear(4, 4), (torch.rand(3, 5),))
    assert not isinstance(caught.value, td.DeviceError)


def failure(*args, **kwargs):
    with pytest.raises(td.DeviceError) as caught:
        td.devicecheck(*args, **kwargs)
    return str(caught.value)


def test_each_cause_is_listed_once_with_its_place_and_cure():
    class Twice(PlainAttribute):
        def forward(self, x):
            follower = torch.ones(4, device=self.mask.device)
            y = super().forward(x) + follower
            return y + self.mask + torch.rand(4)

    message = failure(Twice(), (torch.rand(3, 4),))
    assert message.startswith('Found 2 device faults in "Twice"')
    line = PlainAttribute.__init__.__code__.co_firstlineno + 2
    assert f"test_devicecheck.py:{line}, but is not registered" in message
    assert 'register_buffer("mask"' in message and "It also fails at" in message


def test_a_closure_fails_only_when_copied_and_its_original_is_untouched():
    module = Wrapped()
    message = failure(module, (torch.rand(3, 4),))
    assert "Scenarios: copied\n" in message and "closes over" in message
    assert module.proj.weight.grad is None


def test_a_deepcopy_that_shares_state_does_not_reach_the_original():
    class Sharing(nn.BatchNorm1d):
        def __deepcopy__(self, memo):
            return self

    module = Sharing(4)
    td.devicecheck(module, (torch.rand(3, 4),))
    assert module.training and not module.num_batches_tracked


def test_state_that_loading_leaves_on_the_cpu():
    class Extra(nn.Module):
        scale = 1.0

        def get_extra_state(self):
            return torch.ones(4)

        def set_extra_state(self, state):
            self.scale = state

        def forward(self, x):
            return x * self.scale

    assert "Scenarios: saved\n" in failure(Extra(), (torch.rand(4),))


def test_the_backward_pass_is_checked():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient * torch.full((4,), 2.0)

    assert "Tensor.mul" in failure(Double.apply, (torch.rand(4),))


def test_a_recurrent_layer_needs_no_backward_pass_in_evaluation():
    td.devicecheck(nn.LSTM(4, 2), (torch.rand(3, 4),))


def test_annotations_are_enforced_and_then_left_alone(monkeypatch):
    class Leaky(nn.Module):
        def size(self, x: Tensor[Dev]) -> Tensor[Dev]:
            return torch.tensor(len(x))

        def forward(self, x):
            return x * self.size(x)

    def to_host(x: Tensor[Dev], shift: Tensor[Cpu]) -> Tensor[Cpu]:
        return x.cpu() + shift

    monkeypatch.setenv("TYPEDDEV_CHECKS", "off")
    size = Leaky.size
    assert "Leaky.size(): the result" in failure(Leaky(), (torch.rand(4),))
    assert Leaky.size is size
    td.devicecheck(to_host, (torch.rand(4), torch.rand(4)))


def test_arguments_are_moved_as_a_user_would():
    @dataclass
    class Batch:
        x: torch.Tensor
        extra: dict

    def run(model, batch, lengths, generator, device):
        packed = nn.utils.rnn.pack_padded_sequence(model(batch.x) + batch.extra["shift"][0], lengths)
        return packed, nn.utils.rnn.pad_packed_sequence(packed), torch.rand(2, generator=generator, device=device)

    batch = Batch(torch.rand(2, 1, 4), {"shift": [torch.ones(4)]})
    td.devicecheck(run, (nn.Linear(4, 4), batch, torch.tensor([2]), torch.Generator(), "cpu"))


def test_awkward_modules_are_copied():
    module = nn.utils.spectral_norm(nn.Linear(4, 4))
    module(torch.rand(4))
    module.lock, module.noise = threading.Lock(), lambda: random.random()
    module.register_forward_hook(lambda layer, _, y: y + layer.noise())
    state = random.getstate()
    with pytest.warns(td.UncheckedWarning, match='"copied" was left out'):
        td.devicecheck(module, torch.rand(4))
    td.devicecheck(nn.Sequential(nn.LazyLinear(2), nn.BatchNorm1d(2)).eval().forward, (torch.rand(1, 4),))
    assert random.getstate() == state


def test_an_error_of_the_targets_own_on_a_gpu():
    def picky(x):
        assert x.device.type == "cpu", "CPU only"
        return x

    assert "AssertionError: CPU only" in failure(picky, (torch.rand(4),))


def test_the_scenarios_on_request_and_a_mac():
    def baked(x):
        return x + torch.ones(4, device=x.device) * x.sum().item()

    x = torch.rand(4)
    td.devicecheck(baked, x)
    assert "makes the host wait" in failure(baked, (torch.rand(4),), scenarios=["no-sync"])
    assert "exported graph" in failure(lambda x: x + torch.ones(4, device=x.device), x, scenarios="exported")
    td.devicecheck(Sound().proj, x, scenarios=["exported", "no-sync"])
    assert "float64" in failure(lambda x: x.double(), x, backend="mps")
    td.devicecheck(Sound(), (torch.rand(3, 4),), backend="mps")


def test_a_target_on_a_simulated_gpu():
    with td.simulate():
        module = Sound().cuda()
        td.devicecheck(module, (torch.rand(3, 4, device="cuda"),))
        assert module.proj.weight.is_cuda


@pytest.mark.parametrize(
    ("target", "args", "options", "message"),
    [
        (nn.ReLU, (), {}, "Build it first"),
        (3, (), {}, "takes a module or a function"),
        (nn.ReLU(), {"input": 1}, {}, "must be a tuple"),
        (abs, (1,), {}, "no tensor or device"),
        (nn.ReLU(), (), {"scenarios": ["move"]}, "no scenario 'move'"),
        (nn.ReLU(), (), {"scenarios": []}, "is empty"),
        (nn.ReLU(), (), {"scenarios": ["second-gpu"], "backend": "mps"}, "only one device"),
        (nn.ReLU(), (), {"backend": "tpu"}, "tpu"),
    ],
)
def test_bad_input(target, args, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        td.devicecheck(target, args, **options)


def test_dynamo_is_loaded_only_for_a_target_that_needs_it():
    program = """if True:
        import sys, torch, typeddev as td
        td.devicecheck(torch.nn.Linear(2, 2), (torch.ones(2),))
        assert "torch._dynamo" not in sys.modules
        td.devicecheck(lambda x: torch.compile(torch.sin)(x) if x.is_cuda else x, (torch.ones(2),))
        assert "torch._dynamo" in sys.modules
        """
    subprocess.run([sys.executable, "-c", program], check=True)
