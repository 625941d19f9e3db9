"""Inside an alias, `Tensor[Dev]` shows Python its variable, and must still pass for the class that it is elsewhere."""

import pickle
from collections.abc import Callable
from typing import Optional, Sequence, TypeVar  # noqa: UP035  (all that torch 2.6's custom_op reads)

import beartype
import pytest
import torch
import typeguard
from jaxtyping import Float, TypeCheckError, jaxtyped

import typeddev as td
from typeddev import Cpu, Dev, Scalar, Tensor

cpu, meta = torch.ones(2), torch.ones(2, device="meta")
Other = TypeVar("Other")
Image = Tensor[Dev]
Images = list[Image[Dev]]
Maybe = Tensor[Dev] | None
Parts = Sequence[Tensor[Dev]]
Vector = Float[Tensor[Dev], " n"]


def test_an_alias_takes_arguments():
    layer = Callable[[Tensor[Dev]], tuple[Scalar[Other], int]]
    assert layer[Cpu, Cpu] == Callable[[Tensor[Cpu]], tuple[Scalar[Cpu], int]]
    assert Images[Other][Cpu] == list[Tensor[Cpu]]
    assert Maybe[Cpu] == Optional[Tensor[Cpu]]  # noqa: UP045
    assert pickle.loads(pickle.dumps(Images[Cpu])) == Images[Cpu]
    assert b"typeddev._runtime.device_types.aliases" not in pickle.dumps(Images)


def test_everywhere_else_it_is_a_class():
    def f(parts: list[Tensor[Dev]]): ...

    pair = (Tensor[Dev], Scalar[Dev])
    assert all(isinstance(each, type) for each in (Image, *pair, *f.__annotations__["parts"].__args__))


def test_isinstance_reads_a_union():
    assert [isinstance(value, Maybe) for value in (cpu, None, 1)] == [True, True, False]


@pytest.mark.parametrize("enforce", [beartype.beartype, typeguard.typechecked])
def test_other_runtime_checkers_read_it(enforce):
    def first(images: Images):
        return images[0]

    assert enforce(first)([cpu]) is cpu
    with pytest.raises((beartype.roar.BeartypeCallHintViolation, typeguard.TypeCheckError)):
        enforce(first)([1])


def test_jaxtyping_reads_it():
    def add(x: Vector, y: Vector): ...

    for checked, error in [
        (jaxtyped(typechecker=beartype.beartype)(add), TypeCheckError),
        (td.checked(add), td.DeviceError),
    ]:
        checked(meta, meta)
        with pytest.raises(error):
            checked(meta, cpu)


def test_fx_and_custom_operators_read_it():
    @torch.library.custom_op("typeddev_tests::doubled", mutates_args=())
    def doubled(parts: Parts, bias: Maybe) -> Image:
        return parts[0] * 2

    def first(images: Images):
        return images[0] + 1

    graph = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(first)))
    assert graph([cpu]).tolist() == doubled([cpu], None).tolist() == [2, 2]


def test_the_order_of_a_unions_arguments_does_not_matter():
    @td.checked
    def scale(gain: Tensor[Dev] | Scalar[Cpu], x: Tensor[Dev]): ...

    scale(cpu.sum(), meta)
    with pytest.raises(td.DeviceError):
        scale(cpu, meta)
