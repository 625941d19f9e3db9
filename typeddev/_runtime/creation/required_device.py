"""Turning a torch factory into one that demands a device."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from typeddev._runtime.base.devices import as_device, missing_device, require_present
from typeddev._runtime.base.errors import DeviceError
from typeddev._runtime.base.versions import relying_on_torch
from typeddev._runtime.tracing import portable

Factory = Callable[..., torch.Tensor]

_SIGNATURE = inspect.Signature(
    [
        inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL),
        inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY),
        inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD),
    ]
)


def requiring_device(name: str, namespace: Any = torch, *, then_moved: bool = False) -> Factory:
    """Wrap `namespace.name`. With `then_moved`, torch cannot choose the device, so its result is moved."""

    def factory(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        if device is None:
            raise missing_device(name, _arguments_so_far(args, kwargs))
        if isinstance(device, torch.fx.Proxy):  # only when the graph runs is it known to be a tensor or a device
            return device.tracer.create_proxy("call_function", factory, args, {**kwargs, "device": device})
        make = _maker(namespace, name)
        if isinstance(device, torch.Tensor) and portable.is_recording():
            return portable.create(name, make, device, args, kwargs)
        target = as_device(device)
        try:
            return make(*args, **kwargs).to(target) if then_moved else make(*args, device=target, **kwargs)
        except (AssertionError, RuntimeError) as error:
            try:
                require_present(target)
            except DeviceError as absent:
                raise absent from error
            raise

    factory.__name__ = factory.__qualname__ = name
    factory.__module__ = "typeddev"
    factory.__doc__ = f"`{namespace.__name__}.{name}` with a required `device`, which may be a tensor to follow."
    factory.__signature__ = _SIGNATURE  # type: ignore[attr-defined]
    if not then_moved:
        # A torch that has dropped this function, or TorchScript, must not take the other factories with it.
        with contextlib.suppress(AttributeError):
            _teach_torchscript(factory, getattr(namespace, name))
    return factory


def _maker(namespace: Any, name: str) -> Any:
    """Looked up at each call, as the simulator and mocks replace torch's functions."""
    if hasattr(namespace, name):
        return getattr(namespace, name)
    with relying_on_torch(f"td.{name}()"):
        return getattr(namespace, name)


def _teach_torchscript(factory: Factory, original: Factory) -> None:
    """TorchScript cannot compile `*args`, so have it emit the operator that it emits for torch's function."""
    builtins: Any = torch.jit._builtins
    if operator := builtins._find_builtin(original):
        builtins._register_builtin(factory, operator)


def _arguments_so_far(args: tuple[object, ...], kwargs: dict[str, object]) -> str:
    shown = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in kwargs.items())]
    return "".join(f"{text}, " for text in shown)


def _brief(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) <= 6 and all(isinstance(item, int | float) for item in value):
        return repr(value)
    return repr(value) if isinstance(value, int | float | torch.dtype) else "..."
