"""In a module's method, `Dev` is the module's own device, if it has one."""

from typing import Generic, TypeVar

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cpu, Cuda, Dev, Device, DeviceError, On, Tensor

cpu, meta = torch.ones(2), torch.ones(2, device="meta")
A, B, T = TypeVar("A"), TypeVar("B"), TypeVar("T")


@pytest.mark.parametrize("bases", [(), (Generic[Dev],), (Generic[A, Dev],), (Generic[T],), (Generic[A],)], ids=str)
def test_dev_is_the_modules_wherever_it_stands(bases):
    @td.checked
    class Head(nn.Linear, *bases):
        def __init__(self, like: Tensor[Dev]):
            super().__init__(2, 2, device="meta")

        def forward(self, x: Tensor[Dev], ids: Tensor[A]): ...

        def start(self) -> Tensor[Dev]:
            return cpu

        @staticmethod
        def compare(head, x: Tensor[Dev]): ...

    head = Head(cpu)
    for _ in range(2):
        head(meta, cpu)
        head.compare(head, cpu)
        for wrong in (lambda: head(cpu, cpu), head.start):
            with pytest.raises(DeviceError, match='is on "cpu", but Dev is "meta" because of the module itself'):
                wrong()


@td.checked
class Ranker(nn.Module):
    def __init__(self, device: Device[Dev] | None = None):
        super().__init__()
        self.table: On[nn.Embedding, Cpu] = nn.Embedding(4, 2)
        self.score = nn.Linear(2, 1, device=device)

    def forward(self, ids: Tensor[Dev]) -> Tensor[Dev]:
        return self.score(self.table(ids.cpu()).to(ids.device))


def test_a_part_that_is_declared_on_the_cpu_does_not_speak_for_the_module():
    with td.simulate():
        ranker, ids = Ranker(td.cuda()), torch.tensor([0])
        assert td.assert_device(ranker, Cuda)(ids.cuda()).is_cuda
        with pytest.raises(DeviceError, match='Dev is "cuda:0" because of the module itself'):
            ranker(ids)
        with pytest.raises(DeviceError, match=r'"self\.table\.weight" is on "cuda:0", but it must be on "cpu"'):
            ranker.cuda()(ids.cuda())


@pytest.mark.parametrize("default", ["meta", "cpu"])
def test_no_device_means_the_default_one(default):
    torch.set_default_device(None)  # after which torch 2.6 fails to tell the default device
    with torch.device(default):
        assert Ranker().score.weight.device.type == default


def test_a_module_may_have_a_variable_for_each_part():
    @td.checked
    class Split(nn.Module, Generic[A, B]):
        def __init__(self, first: Device[A], second: Device[B]):
            super().__init__()
            self.two: On[nn.Linear, B] = nn.Linear(2, 2, device=second)
            self.one: On[nn.Linear, A] = nn.Linear(2, 2, device=first)

        def forward(self, x: Tensor[A]) -> Tensor[B]:
            return self.two(self.one(x).to(self.two.weight.device))

    @td.checked
    def run(split: Split[A, B], x: Tensor[A]) -> Tensor[B]:
        return split(x)

    with td.simulate(gpus=2):
        split = Split(td.cuda(0), td.cuda(1))
        assert run(split, cpu.cuda(0)).device == td.cuda(1)
        with pytest.raises(DeviceError, match=r'A is "cuda:0" because of argument "split\.one\.weight"'):
            run(split, cpu.cuda(1))


@pytest.mark.parametrize("bases", [(), (Generic[A, Dev],)], ids=str)
def test_a_module_on_several_devices_has_none_of_its_own(bases):
    @td.checked
    class Staged(nn.Module, *bases):
        def __init__(self, store: Device[A]):
            super().__init__()
            self.stored = nn.Linear(2, 2, device=store)
            self.proj = nn.Linear(2, 2, device="cuda")
            self.gain: Tensor[Dev] = torch.ones(2, device="cuda")

        def forward(self, x: Tensor[Dev], y: Tensor[Dev]) -> Tensor[Dev]:
            return self.proj(x) * self.gain

        def start(self) -> Tensor[Dev]:
            return self.proj.bias

    with td.simulate():
        staged, gpu = Staged(td.cpu()), cpu.cuda()
        for _ in range(2):
            assert staged(gpu, gpu).is_cuda and staged.start().is_cuda
        with pytest.raises(DeviceError, match='because of argument "x"'):
            staged(gpu, cpu)


def test_weights_on_meta_beside_real_buffers_are_yet_to_be_loaded():
    @td.checked
    class Rotary(nn.Module):
        angles: Tensor[Dev]

        def __init__(self):
            super().__init__()
            self.proj = nn.Linear(2, 2, device="meta")
            self.reset()

        def reset(self):
            self.register_buffer("angles", torch.ones(2), persistent=False)

        def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
            return self.proj(x) * self.angles

    rotary = Rotary()
    rotary.load_state_dict({"proj.weight": torch.eye(2), "proj.bias": cpu}, assign=True)
    assert rotary(cpu).tolist() == [2, 2]


def test_a_field_takes_its_parameters_annotation_only_as_it_came():
    @td.checked
    class Window(Generic[Dev]):
        def __init__(self, data: Tensor[Dev], mask: Tensor[Dev], sizes: Tensor[Dev], seed: Tensor[Cpu]):
            sizes = torch.ones(sizes.shape)
            self.data, self.mask = data, mask
            self.sizes = sizes
            self.seed = seed

        def add(self, x: Tensor[Dev]): ...

    window = Window(meta, meta, meta, cpu)
    window.seed = meta
    window.add(meta)
    with pytest.raises(DeviceError, match=r'Dev is "meta" because of "self\.data"'):
        window.add(cpu)
