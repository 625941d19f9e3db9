"""Tensor subclasses that keep their values in other tensors, as DTensor and quantised weights do."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

pytestmark = pytest.mark.usefixtures("gpus")


class Boxed(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        box = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        box.inner = inner
        return box

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        result = func(*tree_map_only(cls, lambda box: box.inner, args), **(kwargs or {}))
        return tree_map_only(torch.Tensor, cls, result)


class Flattenable(Boxed):
    def __tensor_flatten__(self):
        return ["inner"], None


@pytest.fixture(params=[Boxed, Flattenable])
def box(request):
    return request.param(torch.ones(2, 2, device="cuda:1"))


@pytest.mark.parametrize(
    ("operation", "device"),
    [
        (lambda x: x, "cuda:1"),
        (lambda x: x.clone(), "cuda:1"),
        (lambda x: x[0] + 1, "cuda:1"),
        (lambda x: x.cpu(), "cpu"),
        (lambda x: x.cpu().cuda(), "cuda:0"),
    ],
)
def test_the_wrapper_and_its_values_are_on_one_device(box, operation, device):
    result = operation(box)
    assert (type(result), str(result.device), str(result.inner.device)) == (type(box), device, device)


def test_a_wrapper_is_checked(box):
    with pytest.raises(RuntimeError, match="same device"):
        box + torch.ones(2)


def test_its_gradient_is_on_its_device(box):
    (box.requires_grad_() * 2).sum().backward()
    assert box.grad.device == box.grad.inner.device == box.device
