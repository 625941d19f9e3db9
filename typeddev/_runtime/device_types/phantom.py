"""The metaclass that makes `Tensor[X]` a real class with no instances of its own.

A real class is the one form that `isinstance`, beartype, typeguard, jaxtyping and TorchScript all accept.
"""

from __future__ import annotations

import copyreg
import operator
import sys
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, get_args, get_origin

import torch

from typeddev._runtime.base.devices import exact
from typeddev._runtime.base.dynamo import tensor_being_tested
from typeddev._runtime.device_types import registries, specs
from typeddev._runtime.device_types.aliases import in_alias, is_inside_alias

if TYPE_CHECKING:
    _TensorMeta = type
else:
    _TensorMeta = type(torch.Tensor)


class Phantom(type):
    """`Tensor`, `Scalar`, `Device`, `DeviceLike`, and each of their subscripted forms."""

    _form: str  # which of those four
    _argument: Any  # X, as it was written
    _spec: specs.Spec
    _bare: Phantom
    _subscripted: dict[Any, Phantom]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if "_bare" not in namespace:
            cls._form, cls._argument, cls._spec, cls._bare, cls._subscripted = name, Any, specs.ANYWHERE, cls, {}
        registries.register(cls)

    def __getitem__(cls, argument: Any) -> Any:
        found = cls._on(argument)
        if torch.compiler.is_dynamo_compiling() or not found._spec.variables:
            return found
        return in_alias(found) if is_inside_alias(sys._getframe(1)) else found

    def _on(cls, argument: Any) -> Phantom:
        if cls is not cls._bare:  # an alias such as `Image = Tensor[Dev]` is being subscripted
            return cls._bare._on(argument if isinstance(cls._argument, TypeVar) else cls._argument[argument])
        try:
            return cls._subscripted[argument]
        except (KeyError, TypeError):
            spec = specs.parse(argument, _named_device)
        name = f"{cls._form}[{_spelling(argument)}]"
        namespace = {"__module__": "typeddev", "_bare": cls, "_argument": argument, "_spec": spec}
        namespace["__reduce__"] = classmethod(_alias)
        return cls._subscripted.setdefault(argument, type(cls)(name, (cls,), namespace))

    def __instancecheck__(cls, value: object) -> bool:
        device = cls._device_of(value)
        if device is None or (cls._form == "Scalar" and isinstance(value, torch.Tensor) and value.ndim != 0):
            return False
        spec = cls._spec
        if spec == specs.ANYWHERE or specs.is_among(device, spec.places):
            return True
        return any(_fits_variable(device, variable) for variable in spec.variables)

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        fix = "td.tensor(data, device=...)" if cls._is_tensor() else "td.cpu() or td.cuda(0)"
        raise TypeError(f'"{cls.__name__}" is only an annotation. Make a value with {fix}')

    def __repr__(cls) -> str:
        return f"typeddev.{cls.__name__}"

    def _is_tensor(cls) -> bool:
        return torch.Tensor in cls.__mro__

    def _device_of(cls, value: object) -> torch.device | None:
        """Where a value of this form is, or None for a value of another kind."""
        if cls._is_tensor():
            return value.device if isinstance(value, torch.Tensor) else None
        if isinstance(value, torch.device) or (cls._form == "DeviceLike" and isinstance(value, str | int)):
            try:
                return exact(value)
            except (TypeError, ValueError):
                return None
        return None


class TensorPhantom(Phantom, _TensorMeta):
    """The same, for subclasses of `torch.Tensor`, which has a metaclass of its own."""

    @property
    def __origin__(cls) -> type:
        """`torch.fx` spells an annotation as its origin, and the code that it writes out imports only torch."""
        return torch.Tensor

    def __subclasscheck__(cls, other: type) -> bool:
        tensor = tensor_being_tested(sys._getframe(1))
        return super().__subclasscheck__(other) if tensor is None else isinstance(tensor, cls)


def _fits_variable(device: torch.device, variable: specs.Variable) -> bool:
    if variable.limits and not specs.is_among(device, variable.limits):
        return False
    # Within a @jaxtyped call a variable binds as an axis name does. Outside one, the memo is a throwaway.
    get_memo = getattr(sys.modules.get("jaxtyping._storage"), "get_shape_memo", None)
    return get_memo is None or bool(get_memo()[0].setdefault(f"device {variable.name}", device) == device)


def _named_device(reference: object) -> specs.Spec | None:
    """Read `Tensor["Cuda"]`. Only `@checked` knows the namespace in which other names could be found."""
    found = (
        vars(sys.modules["typeddev._runtime.device_types.types"]).get(reference) if isinstance(reference, str) else None
    )
    return specs.parse(found) if hasattr(found, "_device_type") else None


def _spelling(argument: Any) -> str:
    if get_origin(argument) in specs.UNIONS:
        return " | ".join(map(_spelling, get_args(argument)))
    if get_origin(argument) is not None:
        return f"{argument.__name__}[{', '.join(map(_spelling, get_args(argument)))}]"
    return getattr(argument, "__name__", repr(argument))


def _alias(cls: Any, /) -> str:
    """An importable name. A pickled fx graph imports each annotation, and asks `__reduce__` what it is called."""
    name = f"_annotation_{cls._form}_{id(cls)}"
    setattr(sys.modules["typeddev"], name, cls)
    return name


def _reduce(cls: Phantom) -> Any:
    return cls._form if cls is cls._bare else (operator.getitem, (cls._bare, cls._argument))


copyreg.pickle(Phantom, _reduce)
copyreg.pickle(TensorPhantom, _reduce)
