"""At run time the strict tier is typeddev's and torch's own objects."""

import importlib
import pickle
import subprocess
import sys
from typing import Generic, TypeVar, get_args

import pytest
import torch

import typeddev
import typeddev.strict as ts
from typeddev import Cpu, Dev
from typeddev.strict import nn


def test_a_name_is_typeddevs_where_it_has_one_and_otherwise_torchs():
    for name in set(dir(ts)) - {"nn", "linalg", "fft", "special"}:
        assert getattr(ts, name) is getattr(typeddev if name in dir(typeddev) else torch, name), name
    assert set(typeddev.__all__) - set(dir(ts)) == {"load_ipython_extension"}


@pytest.mark.parametrize("path", ["nn", "nn.functional", "linalg", "fft", "special"])
def test_submodules_lend_torchs_objects(path):
    ours, theirs = (importlib.import_module(f"{package}.{path}") for package in ("typeddev.strict", "torch"))
    assert len(dir(ours)) > 10
    assert [
        name for name in dir(ours) if name != "functional" and getattr(ours, name) is not getattr(theirs, name)
    ] == []


def test_a_replaced_function_is_seen(monkeypatch):
    assert ts.relu is torch.relu
    monkeypatch.setattr(torch, "relu", print)
    assert ts.relu is print


def test_a_name_without_a_device_type_points_to_torch():
    with pytest.raises(AttributeError, match=r"use torch\.distributions"):
        _ = ts.distributions


def test_import_star_hides_no_builtin():
    names = {}
    exec("from typeddev.strict import *", names)
    assert {"Tensor", "cat", "nn"} <= names.keys()
    assert not {"max", "sum", "range", "float"} & names.keys()


def test_a_subscripted_class_is_the_class():
    class Block(nn.Module[Dev]): ...

    assert Block.__bases__ == (torch.nn.Module,)
    assert Block[Cpu] is Block
    assert nn.Linear[Cpu] is torch.nn.Linear
    assert nn.Parameter[Cpu] is torch.nn.Parameter
    assert nn.Buffer[Cpu] is torch.nn.Buffer
    assert b"typeddev" not in pickle.dumps(nn.Linear[Cpu](2, 2, device=ts.cpu()))


def test_generic_modules_keep_their_arguments():
    Output = TypeVar("Output")

    class Head(nn.Module[Dev], Generic[Dev, Output]): ...

    assert get_args(Head[Cpu, int]) == (Cpu, int)
    assert get_args(torch.nn.DataParallel[torch.nn.Linear]) == (torch.nn.Linear,)


def test_a_generic_body_runs_on_each_of_ten_gpus():
    def where(device: ts.Device[Dev]) -> str:
        return str((ts.ones(2, device=device) + ts.arange(2, device=device)).device)

    with ts.simulate(gpus=10):
        assert [where(ts.cuda(index)) for index in range(10)] == [f"cuda:{index}" for index in range(10)]


def test_without_torch_it_names_the_extra():
    program = "import sys; sys.modules['torch'] = None; import typeddev.strict"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert 'Install the "torch" extra' in done.stderr.splitlines()[-1]
