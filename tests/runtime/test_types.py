import copy
import pickle
import runpy
from pathlib import Path
from typing import Generic, Literal, Optional, TypeVar, get_type_hints

import beartype
import pytest
import torch
import typeguard
from beartype.roar import BeartypeCallHintViolation
from jaxtyping import Float, TypeCheckError, jaxtyped

import typeddev as td
from typeddev import Cpu, Cuda, Dev, Device, DeviceLike, Meta, Mps, Scalar, Tensor, Xpu

cpu, meta = torch.ones(2, 3), torch.ones(2, 3, device="meta")
OnGpu = TypeVar("OnGpu", bound=Cuda)


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        (cpu, Tensor, True),
        (cpu, Tensor[Cpu], True),
        (cpu, Tensor["Cpu"], True),
        (cpu, Tensor["Cuda"], False),
        (cpu, Tensor[Cuda], False),
        (cpu, Tensor[Dev], True),
        (cpu, Tensor[OnGpu], False),
        (cpu, Tensor[Dev][Meta], False),
        (meta, Tensor[Cuda | Meta], True),
        (meta, Tensor[Cuda] | Tensor[Meta], True),
        (torch.nn.Parameter(cpu), Tensor[Cpu], True),
        (cpu.numpy(), Tensor[Cpu], False),
        (cpu, Scalar[Cpu], False),
        (cpu.sum(), Scalar[Cpu], True),
        (td.cpu(), Device[Cpu], True),
        ("cpu", Device[Cpu], False),
        (td.cuda(1), Device[Cuda], True),
        (td.cuda(1), Device[Cuda[Literal[0]]], False),
        (td.cuda(1), Device[Cuda[Literal[0, 1]]], True),
        (td.cuda(), Device[Cuda[Literal[0]]], True),
        (td.xpu(1), Device[Xpu[Literal[1]]], True),
        (td.mps(), Device[Mps], True),
        ("cpu:0", DeviceLike[Cpu], True),
        ("cuda:1", DeviceLike[Cpu], False),
        ("banana", DeviceLike[Dev], False),
        (True, DeviceLike[Dev], False),
        (0, DeviceLike[Cpu], False),
    ],
)
def test_isinstance(value, annotation, expected):
    assert isinstance(value, annotation) is expected


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (int, '"int" is not a device type'),
        ((Cpu, Cuda), "is not a device type"),
        ([Cpu], "is not a device type"),
        ("cuda:1", r"Write Cuda\[Literal\[1\]\]"),
        (torch.device("cpu"), "Write Cpu"),
        (Cuda[1], r"Write Cuda\[Literal\[1\]\]"),
        (Cuda[Literal[-1]], "is not a device index"),
    ],
)
def test_an_invalid_annotation_says_what_to_write(argument, message):
    with pytest.raises(TypeError, match=message):
        Tensor[argument]


def test_annotations_are_not_constructors():
    with pytest.raises(TypeError, match=r"only an annotation.*td\.tensor"):
        Tensor([1.0])


@pytest.mark.parametrize("annotation", [Tensor, Tensor[Dev], Scalar[Cpu], Device[Cuda[Literal[1]]], Tensor[Cpu | Mps]])
def test_annotations_survive_pickle_and_deepcopy(annotation):
    assert pickle.loads(pickle.dumps(annotation)) is annotation
    assert copy.deepcopy(annotation) is annotation


def test_annotations_print_as_they_are_written():
    assert repr(Tensor[Cuda[Literal[1]] | Cpu]) == "typeddev.Tensor[Cuda[Literal[1]] | Cpu]"


def test_annotations_work_with_typing():
    T = TypeVar("T")

    class Box(Generic[Dev, T]):
        item: "Tensor[Dev] | None"

    assert get_type_hints(Box) == {"item": Optional[Tensor[Dev]]}  # noqa: UP045


@pytest.mark.parametrize(
    ("enforce", "error"),
    [(beartype.beartype, BeartypeCallHintViolation), (typeguard.typechecked, typeguard.TypeCheckError)],
)
def test_runtime_type_checkers_enforce_the_device(enforce, error):
    def total(xs: list[Tensor[Cpu]], device: DeviceLike[Cpu] = "cpu") -> Scalar[Cpu]:
        return xs[0].sum()

    total = enforce(total)
    assert total([cpu]) == 6
    with pytest.raises(error):
        total([meta])
    with pytest.raises(error):
        total([cpu], "cuda")


def test_jaxtyped_enforces_shape_dtype_and_device_and_binds_variables():
    @jaxtyped(typechecker=beartype.beartype)
    def pick(x: Float[Tensor[Dev], "b n"], y: Float[Tensor[Dev], "b n"], host: Float[Tensor[Cpu], "..."]):  # noqa: F722
        return x

    assert pick(cpu, cpu, cpu) is cpu
    assert pick(meta, meta, cpu) is meta
    for wrong in [(cpu, cpu.T, cpu), (cpu, cpu.long(), cpu), (cpu, meta, cpu), (cpu, cpu, meta)]:
        with pytest.raises(TypeCheckError):
            pick(*wrong)
    assert isinstance(cpu, Tensor[Dev]) and isinstance(meta, Tensor[Dev])


@pytest.mark.filterwarnings("error")
def test_the_program_that_type_checkers_accept_runs():
    """tests/strict/test_type_checkers.py checks it."""
    names = runpy.run_path(str(Path(__file__).parent / "programs/typed/correct.py"))
    assert names["batch"].lengths.tolist() == [4, 4]
