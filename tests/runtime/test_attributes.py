import copy
import pickle
from typing import Generic

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cpu, Dev, Device, DeviceError, Tensor

meta = torch.ones(2, device="meta")


@td.checked
class Store(nn.Module, Generic[Dev]):
    keys: Tensor[Dev]

    def __init__(self, device: Device[Dev], keys_on=None):
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, device=keys_on or device))


@td.checked
class Net(nn.Module, Generic[Dev]):
    gate: Tensor[Dev]
    counts: "Tensor[Cpu]"

    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(2, 2)
        self.store: Store[Dev] | None = None
        self.cache: dict[str, Tensor[Dev]] = {}
        self.__secret: Tensor[Dev] | None = None

    def set_gate(self, device):
        self.gate = torch.ones(2, device=device)

    def set_counts(self, device):
        self.counts = torch.ones(2, device=device)

    def set_store(self, device):
        self.store = Store(torch.device(device))

    @torch.no_grad()
    def set_cache(self, device):
        self.cache["mask"] = torch.ones(2, device=device)

    def set_secret(self, device):
        self.__secret = torch.ones(2, device=device)

    def refreshed(self, x: Tensor[Dev]):
        self.gate = self.gate.to(x.device)
        return x * self.gate

    def forward(self, x: Tensor[Dev]):
        return self.proj(x) * self.gate


@pytest.mark.parametrize(
    ("name", "path"),
    [("gate", "gate"), ("store", "store"), ("cache", "cache['mask']"), ("secret", "_Net__secret")],
)
def test_a_method_must_leave_an_attribute_on_the_modules_device(name, path):
    with td.simulate():
        store = getattr(Net().cuda(), f"set_{name}")
        store("cuda")
        with pytest.raises(DeviceError) as raised:
            store("cpu")
    assert str(raised.value).startswith(
        f'Net.set_{name}(): attribute "self.{path}" is on "cpu", but Dev is "cuda:0" because of the module itself'
    )


def test_a_fixed_device_does_not_follow_the_module():
    net = Net().to("meta")
    net.set_counts("cpu")
    with pytest.raises(DeviceError, match=r'"self\.counts" is on "meta", but it must be on "cpu"'):
        net.set_counts("meta")


def test_a_constructors_device_binds_its_attributes():
    Store(td.meta())
    with pytest.raises(DeviceError, match=r'"self\.keys" is on "cpu", but Dev is "meta" because of argument "device"'):
        Store(td.meta(), keys_on="cpu")


def test_an_attribute_that_was_left_behind_is_named_in_place_of_torchs_error():
    net = Net()
    net.set_gate("cpu")
    with pytest.raises(DeviceError, match=r'Net\.forward\(\): attribute "self\.gate" is on "cpu"') as raised:
        net.to("meta")(meta)
    assert type(raised.value.__context__) is RuntimeError


def test_another_error_passes_through():
    net = Net()
    net.set_gate("cpu")
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        net(torch.ones(1, 3))


def test_a_stale_attribute_may_be_refreshed_or_left_unused():
    net = Net()
    net.set_gate("cpu")
    net.to("meta").set_store("meta")
    assert net.refreshed(meta).is_meta


def test_a_module_may_move_its_attributes_itself():
    @td.checked
    class Moving(Net[Dev]):
        def _apply(self, fn):
            self.gate = fn(self.gate)
            return super()._apply(fn)

    net = Moving()
    net.set_gate("cpu")
    assert net.to("meta")(meta).is_meta


def test_a_subclass_is_held_to_what_its_base_declares():
    @td.checked
    class Child(Net[Dev]):
        def reset(self):
            self.store = Store(td.cpu())

    Child().reset()
    with td.simulate(), pytest.raises(DeviceError, match=r'Child\.reset\(\): attribute "self\.store"'):
        Child().cuda().reset()


def test_weights_may_be_built_on_meta_beside_real_buffers_and_then_assigned():
    @td.checked
    class Rotary(nn.Module, Generic[Dev]):
        def __init__(self):
            super().__init__()
            self.weight: Tensor[Dev] = nn.Parameter(torch.empty(2, device="meta"))
            self.table: Tensor[Dev] = torch.ones(2)

        def forward(self):
            return self.weight * self.table

    rotary = Rotary()
    rotary.load_state_dict({"weight": torch.ones(2)}, assign=True)
    assert rotary().tolist() == [1, 1]


def test_a_method_that_uses_no_declared_attribute_is_left_as_it_is():
    class Plain(Net[Dev]):
        def width(self):
            return self.proj.in_features

    width = Plain.width
    assert td.checked(Plain).width is width


def test_the_switch_applies(monkeypatch):
    monkeypatch.setenv("TYPEDDEV_CHECKS", "warn")
    with pytest.warns(td.DeviceWarning, match=r'attribute "self\.gate"'):
        Net().to("meta").set_gate("cpu")


@pytest.mark.filterwarnings("ignore")
def test_the_module_still_compiles_traces_and_copies():
    net, x = Net(), torch.ones(2)
    net.set_gate("cpu")
    compiled = torch.compile(net, backend="eager", fullgraph=True)
    for twin in (compiled, torch.fx.symbolic_trace(net), copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert torch.equal(twin(x), net(x))
