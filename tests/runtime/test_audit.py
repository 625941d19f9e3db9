import copy
import functools
import threading
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from torch.distributions import LogNormal, Normal
from torch.nn.utils import parametrizations, prune

import typeddev as td

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def holding(**attributes):
    module = nn.Linear(2, 2)
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def found(module):
    return {finding.path: finding.kind for finding in td.audit(module)}


@dataclass(slots=True)
class Stats:
    mean: torch.Tensor


class Helper:
    def __init__(self, content):
        self.content = content


def test_a_finding_has_a_path_and_a_fix():
    [finding] = td.audit(nn.Sequential(nn.ReLU(), holding(scale=torch.ones(2))))
    assert str(finding) == (
        '"1.scale" is not a registered parameter or buffer, so ".to()" leaves it on "cpu". '
        'Use self.register_buffer("scale", ..., persistent=False). '
        'Beware that ".half()" and ".to(dtype)" round a buffer, '
        "and from_pretrained in transformers 5 leaves a non-persistent buffer uninitialised. "
        "Moving it with .to(x.device) where it is used has no such hazard"
    )


def test_every_suggestion_of_a_buffer_names_its_hazards():
    table = torch.ones(1)
    module = holding(steps=torch.arange(2), tables=[torch.ones(1)], prior=LogNormal(0.0, 1.0), look=lambda: table)
    fixes = {finding.path: finding.fix for finding in td.audit(module)}
    assert [path for path, fix in fixes.items() if "uninitialised" in fix] == ["steps", "tables[0]", "prior", "look"]
    assert [path for path, fix in fixes.items() if ".half()" in fix] == ["tables[0]", "prior", "look"]


def test_what_is_left_behind():
    module = holding(
        tables={"a": [torch.ones(1)]},
        stats=Stats(torch.ones(1)),
        helper=Helper(torch.ones(1)),
        gains=[nn.Parameter(torch.ones(1))],
        heads={"tags": nn.Linear(1, 1), "plain": nn.ReLU()},
        prior=LogNormal(0.0, 1.0),
        shift=functools.partial(torch.add, other=torch.ones(1)),
    )
    assert found(module) == {
        "tables['a'][0]": "tensor",
        "stats.mean": "tensor",
        "helper.content": "tensor",
        "gains[0]": "tensor",
        "heads['tags']": "layer",
        "prior": "distribution",
        "shift.keywords['other']": "tensor",
    }
    fixes = {finding.path: finding.fix for finding in td.audit(module)}
    assert "nn.ParameterList" in fixes["gains[0]"] and "nn.ModuleDict" in fixes["heads['tags']"]


def test_another_reference_follows_a_parameter_or_layer_but_not_a_buffer():
    module = nn.Sequential(nn.BatchNorm1d(2))
    norm = module[0]
    module.aliases = [norm, norm.weight, nn.Sequential(norm), norm.running_mean]
    module.law = Normal(norm.bias, norm.weight)
    assert found(module) == {"aliases[3]": "tensor"}
    module.double()
    assert [module.aliases[1].dtype, module.aliases[3].dtype] == [torch.float64, torch.float32]


def test_parameters_on_two_devices():
    module = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(4, 4, device="meta"))
    [finding] = td.audit(module)
    assert (finding.path, finding.kind) == ("0.weight", "split")
    assert 'is on "cpu", but most of the module is on "meta"' in finding.problem


class Wired(nn.Module):
    def __init__(self, wire):
        super().__init__()
        self.layer, self.factor = nn.Linear(2, 2), 2.0
        self.step = wire(self)

    def through(self, x):
        return self.layer(x)

    def scaled(self, x):
        return x * self.factor


def wrapped(call):
    return lambda x: call(x)


@pytest.mark.parametrize(
    ("wire", "stale"),
    [
        (lambda self: lambda x: self.layer(x), True),
        (lambda self: lambda x: self.through(x), True),
        (lambda self: lambda x: next(self.layer(x) for _ in "a"), True),
        (lambda self: lambda x, weight=self.layer.weight: x @ weight, True),
        (lambda self: wrapped(self.layer.forward), True),
        (lambda self: wrapped(wrapped(self.layer)), True),
        (lambda self: self.through, False),
        (lambda self: functools.partial(Wired.through, self), False),
        (lambda self: lambda x: x * self.factor, False),
        (lambda self: lambda x: self.scaled(x), False),
        (lambda self: lambda x: x * self.layer.weight.shape[0], False),
        (lambda self: torch.relu, False),
    ],
)
def test_a_closure_is_reported_exactly_when_a_copy_uses_the_originals_weights(wire, stale):
    original = Wired(wire)
    twin = copy.deepcopy(original)
    twin.step(torch.ones(2, requires_grad=True)).sum().backward()
    assert (original.layer.weight.grad is not None) == stale
    assert found(original) == found(twin) == ({"step": "closure"} if stale else {})


def test_hooks():
    module = Wired(lambda self: None)

    def remember(layer, inputs, output):
        module.seen = output.shape

    module.layer.register_forward_hook(remember)
    assert found(module) == {}
    handle = module.layer.register_forward_hook(lambda layer, inputs, output: output + module.layer.bias)
    assert found(module) == {f"layer._forward_hooks[{handle.id}]": "closure"}


def test_a_closure_over_a_tensor_unless_it_moves_it():
    mean = torch.ones(2)
    assert found(holding(a=lambda x: x - mean, b=lambda x: x - mean.to(x))) == {"a": "closure"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
        lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
        lambda: parametrizations.spectral_norm(nn.Linear(2, 2)),
        lambda: prune.l1_unstructured(nn.Linear(2, 2), "weight", 0.5),
        lambda: nn.LSTM(2, 2),
        lambda: nn.utils.weight_norm(nn.GRU(2, 2), "weight_hh_l0"),
        lambda: nn.LazyLinear(2),
        lambda: nn.TransformerEncoderLayer(4, 2),
        lambda: nn.ParameterDict({"a": torch.ones(1)}),
        pytest.param(lambda: torch.jit.trace(nn.Linear(2, 2), torch.ones(2)), marks=pytest.mark.torchscript),
        lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2))),
        lambda: torch.compile(nn.Linear(2, 2), backend="eager"),
        lambda: holding(data=torch.utils.data.TensorDataset(torch.ones(1))),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchs_own_modules_are_clean(make):
    assert td.audit(make()) == []


class MovesItsOwn(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.forgotten = torch.zeros(1), torch.zeros(1)

    def _apply(self, fn):
        self.total = fn(self.total)
        return super()._apply(fn)


def test_what_an_override_moves_is_not_reported_and_the_module_is_untouched():
    module = nn.Sequential(MovesItsOwn(), nn.Linear(1, 1))
    total = module[0].total
    assert found(module) == {"0.forgotten": "tensor"}
    assert module[0].total is total and module[1].weight.is_cpu
    module[0].lock = threading.Lock()  # it can no longer be copied, so what it moves is unknown
    module.scale = torch.ones(1)
    assert found(module) == {"scale": "tensor"}


def test_what_an_override_makes_anew_is_not_reported():
    class Sampler(nn.Module):
        def __init__(self):
            super().__init__()
            self.law, self.forgotten = self.make("cpu"), self.make("cpu")
            self.weight, self.lazy = nn.Parameter(torch.ones(1)), nn.LazyLinear(1)
            scale = torch.ones(1)
            self.scaled = lambda x: x * scale

        def make(self, device):
            return torch.distributions.Normal(torch.zeros(1, device=device), 1.0, validate_args=False)

        def _apply(self, fn):
            self.law = self.make(fn(torch.zeros(())).device)
            self.weight.data = torch.zeros(1)
            return self

    sampler = Sampler()
    assert found(sampler) == {"forgotten": "distribution", "scaled": "closure"}
    assert sampler.law.loc.is_cpu and sampler.weight.item() == 1


def test_an_override_of_to_counts_only_at_the_root():
    class Root(nn.Module):
        def to(self, device):
            self.scale = self.scale.to(device)
            return super().to(device)

    root = Root()
    root.scale = torch.ones(1)
    assert found(root) == {}
    assert found(nn.Sequential(root)) == {"0.scale": "tensor"}


def test_cycles_and_references_to_a_parent():
    parent = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    parent[0].links = [parent]
    parent[0].links.append(parent[0].links)
    assert found(parent) == found(parent[0]) == {}


def test_only_a_module_can_be_audited():
    with pytest.raises(TypeError, match="Build it first"):
        td.audit(nn.Linear)
