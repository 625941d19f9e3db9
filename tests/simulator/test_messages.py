"""An error tells each tensor's story. In keep-going mode, errors are collected."""

import re

import pytest
import torch

import typeddev as td

PROGRAM = """\
import torch
mask = torch.ones(3, 3)
x = torch.from_numpy(__import__("numpy").ones(3))
x = x.to("cuda")
causal = mask.tril()
x * causal
"""


def test_each_tensor_has_its_device_shape_birthplace_and_last_move(gpus):
    with pytest.raises(RuntimeError) as caught:
        exec(compile(PROGRAM, "model.py", "exec"), {})
    assert str(caught.value).splitlines() == [
        "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!",
        "Tensor.mul at model.py:6, on the simulated GPU",
        "  self: cuda:0, float64, shape (3,)",
        "    made by torch.from_numpy at model.py:3",
        "    last moved from cpu by Tensor.to at model.py:4",
        "  other: cpu, float32, shape (3, 3)",
        "    computed by Tensor.tril at model.py:5, from a tensor",
        "    made by torch.ones at model.py:2, and never moved",
    ]


def test_a_tensor_from_a_library_names_the_line_that_called_it(gpus):
    library = {}
    exec(compile("import torch\ndef make(): return torch.ones(2)", "/env/site-packages/lib/a.py", "exec"), library)
    with pytest.raises(RuntimeError, match=r"made by torch.ones at lib/a.py:2 \(called from .*test_messages.py:\d+\)"):
        torch.ones(2, device="cuda") + library["make"]()


def test_a_long_list_is_told_by_one_member_for_each_device(gpus):
    with pytest.raises(RuntimeError) as caught:
        torch.cat([torch.ones(1, device="cuda")] * 500 + [torch.ones(1)])
    assert re.findall(r"tensors\[\d+\]|and \d+ more", str(caught.value)) == [
        "tensors[0]",
        "tensors[500]",
        "and 499 more",
    ]


def test_keep_going_finishes_the_block_and_lists_each_distinct_mismatch():
    with (
        pytest.raises(RuntimeError, match="Found 2 distinct device mismatches") as caught,
        td.simulate(keep_going=True),
    ):
        total = torch.zeros(2, device="cuda")
        for _ in range(3):
            total = total + torch.ones(2)
        values = total.numpy()
    assert values.tolist() == [3, 3]
    assert "Seen 3 times" in str(caught.value)
    assert "[2] TypeError: can't convert cuda:0" in str(caught.value)


def test_keep_going_loses_nothing_to_another_exception():
    with pytest.raises(KeyError) as caught, td.simulate(keep_going=True):
        torch.ones(2, device="cuda") + torch.ones(2)
        raise KeyError
    assert "Found 1 distinct device mismatch" in caught.value.__notes__[0]


def test_keep_going_is_silent_on_a_correct_program():
    with td.simulate(keep_going=True):
        assert (torch.ones(2, device="cuda") + 1).is_cuda


def test_an_offloaded_weight_is_said_to_meet_the_gpu(gpus):
    weight = torch.ones(2, device="meta")
    with pytest.raises(RuntimeError, match=r"^Tensor on device meta is not on the expected device cuda:1!") as caught:
        torch.ones(2, device="cuda:1") * weight
    assert "argument 2: meta, float32" in str(caught.value)
