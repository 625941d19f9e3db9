from dataclasses import dataclass

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cpu, Cuda, DeviceError, Meta

cpu, meta = torch.ones(2), torch.ones(2, device="meta")


@dataclass
class Batch:
    x: torch.Tensor


@pytest.mark.parametrize("device", [Cpu, Cpu | Cuda, "cpu", "cpu:0", td.cpu(), cpu])
def test_assert_device_returns_its_argument_or_names_both_devices(device):
    assert td.assert_device(cpu, device) is cpu
    with pytest.raises(DeviceError, match='the value is on "meta", but it must be on "cpu"'):
        td.assert_device(meta, device)


def test_assert_device_looks_at_all_of_a_module():
    net = nn.Sequential(nn.Linear(1, 1, device="meta"), nn.Linear(1, 1))
    with pytest.raises(DeviceError, match=r'"\.1\.weight" of the value is on "cpu"'):
        td.assert_device(net, Meta)


def test_assert_same_device():
    td.assert_same_device()
    td.assert_same_device(cpu, None, [cpu, 3], nn.Linear(1, 1), td.cpu())
    with pytest.raises(DeviceError, match=r"""\['a'\]\.x" of argument 3 is on "meta", but argument 2 is on "cpu\""""):
        td.assert_same_device(None, cpu, {"a": Batch(meta)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.assert_device(cpu, None), "None is not one"),
        (lambda: td.assert_device(cpu, int), "not a device type"),
        (lambda: td.assert_device(None, Cpu), 'of type "NoneType"'),
        (lambda: td.assert_device(cpu.numpy(), Cpu), 'of type "ndarray"'),
        (lambda: td.assert_same_device(cpu, iter([meta])), 'argument 2 is of type "list_iterator"'),
    ],
)
def test_what_has_no_device_does_not_pass_in_silence(call, message):
    with pytest.raises(TypeError, match=message):
        call()
