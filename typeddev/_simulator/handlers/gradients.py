"""Gradients are made in C++, out of the mode's sight, so they get their tags where they reach Python."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core import tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument
from typeddev._simulator.core.tags import GRADIENT, History, attach, inherit, is_gpu, is_tagged, tag_of

__tracebackhide__ = True

_ACTION = "the backward pass"


def adopt(gradient: Any, device: str, history: History | None = None) -> Any:
    """Tag the gradient of a tensor on `device`. It is copied if autograd passed it on unchanged from another device."""
    if not isinstance(gradient, Tensor):
        return gradient
    with torch._C.DisableTorchFunction():
        history = history or tags.born(_ACTION)
        if attach(gradient, device, history.birth, history).device != device and gradient.is_cpu:
            gradient = gradient.clone()
            attach(gradient, device, history.birth, history)
    return gradient


def separate(result: Tensor) -> Tensor:
    """Make the gradient that flows back through a move a copy too, or both devices would share its memory."""
    if result.grad_fn is not None:
        result.grad_fn.register_hook(_copy_gradients)
    return result


def _copy_gradients(gradients: tuple[Tensor | None, ...], _: object) -> tuple[Tensor | None, ...]:
    with torch._C.DisableTorchFunction():
        return tuple(None if gradient is None else gradient.clone() for gradient in gradients)


def _get_grad(op: Op, args: Args, kwargs: Kwargs) -> Any:
    gradient = op.func(*args)
    if gradient is not None and not is_tagged(gradient):
        inherit(gradient, tag_of(args[0]), GRADIENT)
    return gradient


def _set_grad(op: Op, args: Args, kwargs: Kwargs) -> Any:
    if len(args) == 2 and args[1] is not None and isinstance(args[1], Tensor):
        device, found = tag_of(args[0]).device, tag_of(args[1]).device
        if found != device:
            if is_gpu(found) and is_gpu(device):
                given, own = (f"located on device with index '{name[5:]}'" for name in (found, device))
            else:
                given, own = (f"with device type '{name.partition(':')[0]}'" for name in (found, device))
            headline = (
                f"attempting to assign a gradient {given} to a tensor {own}. "
                "Please ensure that the gradient and the tensor are on the same device"
            )
            report(headline, op.name, [("tensor", args[0]), ("gradient", args[1])])
    return op.func(*args)


def _set_data(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle an assignment to `.data`. The gradient stays behind, so it must be tagged before its owner leaves."""
    tensor = args[0]
    if tensor.is_leaf and tensor.grad is not None:
        owner = tag_of(tensor)
        attach(tensor.grad, owner.device, GRADIENT, owner.history)
    return op.func(*args)


def _register_hook(op: Op, args: Args, kwargs: Kwargs) -> Any:
    tensor, hook = args[0], argument(args, kwargs, 1, "hook")
    owner, registered_on = weakref.ref(tensor), tag_of(tensor).device

    @functools.wraps(hook)
    def on_its_device(gradient: Tensor | None) -> Any:
        if not machines:
            return hook(gradient)
        alive = owner()  # a parameter may have moved since
        device = registered_on if alive is None else tags.device_of(alive)
        result = hook(adopt(gradient, device))
        if isinstance(result, Tensor) and is_gpu(tags.device_of(result)) != is_gpu(device):
            was, got = ("CUDA", "CPU") if is_gpu(device) else ("CPU", "CUDA")
            name = getattr(hook, "__name__", "<unknown>")
            headline = f"hook '{name}' has changed the type of value (was {was} tensor got {got} tensor)"
            report(headline, _ACTION, [("returned gradient", result)])
        return result

    return op.func(tensor, on_its_device)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("Tensor.grad", "Tensor._grad"), _get_grad),
    **dict.fromkeys(("Tensor.grad=", "Tensor._grad="), _set_grad),
    "Tensor.data=": _set_data,
    "Tensor.register_hook": _register_hook,
}
