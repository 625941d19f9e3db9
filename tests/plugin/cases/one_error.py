"""One fault gives one error, whichever of mypy and the checker finds it."""

import torch

import typeddev as td
from typeddev import Cpu, Cuda, Tensor

td.zeros(3)  # error: call-arg
td.load("weights.pt")  # error: call-arg
td.zeros(3, device=None)  # error: arg-type
td.zeros(3)  # type: ignore[call-arg]


def mypy_skips_this(n):  # type: ignore[no-untyped-def]
    td.zeros(n)  # error: device-required
    td.zeros(n, device=None)  # error: device-required


def not_a_device(x: Tensor[int]) -> None: ...  # error: device-annotation
def misspelled(x: "Tensor[Cdua]") -> None: ...  # noqa: F821  # error: name-defined
def two_devices(x: Tensor[Cpu, Cuda]) -> None: ...  # error: type-arg
def a_number(x: Tensor[0]) -> None: ...  # error: valid-type
def excused(x: Tensor[0]) -> None: ...  # type: ignore[valid-type]


def forgets_to_upload(x: Tensor[Cpu]) -> Tensor[Cuda]:
    return torch.relu(x)  # error: device-mismatch


def ignores_another_fault(x: Tensor[Cpu], y: Tensor[Cuda]) -> None:
    torch.cat([x, y], "rows")  # type: ignore[arg-type, call-overload, unused-ignore]  # error: device-mismatch


def on_the_host(x: Tensor[Cuda]) -> None:
    x.numpy()  # error: device-needs-cpu
    x.cpu()  # error: device-unused-move
