"""The annotation language. Values are always plain tensors and devices: these types only describe them."""

from __future__ import annotations

import typing
from typing import TYPE_CHECKING, Any, Generic

import torch
from typing_extensions import TypeAliasType, TypeVar

# Dev has no default, which would break `Generic[Dev, T]`.
Dev = typing.TypeVar("Dev")
"""A ready-made variable: everything marked with it in one signature is on one device."""

_Index_co = TypeVar("_Index_co", bound=int, default=int, covariant=True)


class Cpu:
    """The host."""

    _device_type = "cpu"


class Cuda(Generic[_Index_co]):
    """Some CUDA device. `Cuda[Literal[1]]` is cuda:1."""

    _device_type = "cuda"


class Mps:
    """Apple's GPU."""

    _device_type = "mps"


class Xpu(Generic[_Index_co]):
    """Some Intel GPU. `Xpu[Literal[1]]` is xpu:1."""

    _device_type = "xpu"


class Meta:
    """The device of tensors that have a shape and no data."""

    _device_type = "meta"


if TYPE_CHECKING:
    # Aliases, because a nominal generic would make `x = x.to(device)` and `return F.relu(x)` errors.
    _X = TypeVar("_X", default=Any)
    _Held = TypeVar("_Held")
    _Place = TypeVar("_Place")

    On = TypeAliasType("On", _Held, type_params=(_Held, _Place))
    """`On[T, X]` is a `T` whose tensors, parameters and buffers are all on the device X."""
    Tensor = TypeAliasType("Tensor", torch.Tensor, type_params=(_X,))
    """`Tensor[X]` is a `torch.Tensor` on the device X."""
    Scalar = TypeAliasType("Scalar", torch.Tensor, type_params=(_X,))
    """`Scalar[X]` is a 0-dim `torch.Tensor` on the device X."""
    Device = TypeAliasType("Device", torch.device, type_params=(_X,))
    """`Device[X]` is a `torch.device` that names the device X."""
    DeviceLike = TypeAliasType("DeviceLike", torch.device | str | int, type_params=(_X,))
    """`DeviceLike[X]` is a `torch.device`, a string or an index that names the device X."""
else:
    from typeddev._runtime.device_types import torchscript
    from typeddev._runtime.device_types.aliases import InAlias
    from typeddev._runtime.device_types.on import On as On
    from typeddev._runtime.device_types.on import OnAlias
    from typeddev._runtime.device_types.phantom import Phantom, TensorPhantom

    torchscript.teach((InAlias, OnAlias), Phantom)

    class Tensor(torch.Tensor, metaclass=TensorPhantom):
        """`Tensor[X]` is a `torch.Tensor` on the device X."""

    class Scalar(torch.Tensor, metaclass=TensorPhantom):
        """`Scalar[X]` is a 0-dim `torch.Tensor` on the device X."""

    class Device(metaclass=Phantom):
        """`Device[X]` is a `torch.device` that names the device X."""

    class DeviceLike(metaclass=Phantom):
        """`DeviceLike[X]` is a `torch.device`, a string or an index that names the device X."""
