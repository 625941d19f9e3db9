"""The doors between Python and autograd's engine: running it, custom functions, and saved-tensor hooks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function

from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, context, device_of, is_gpu
from typeddev._simulator.dispatch import mode
from typeddev._simulator.handlers import unsupported
from typeddev._simulator.handlers.gradients import adopt

__tracebackhide__ = True

_PLACES = "_typeddev_places"
Place = tuple[str, int] | None  # a tensor's device and rank


def _place(value: Any) -> Place:
    with torch._C.DisableTorchFunction():  # a subclass may refuse every function but its own
        return (device_of(value), value.dim()) if isinstance(value, Tensor) else None


def _checked(gradients: Sequence[Any], places: Sequence[Place], culprit: str) -> tuple[Any, ...]:
    """Check the gradients that a custom function returns.

    Autograd moves the gradient of a 0-dim tensor in silence, and refuses any other that is on the wrong device.
    """
    checked = list(gradients)
    for index, (gradient, place) in enumerate(zip(gradients, places, strict=False)):
        if isinstance(gradient, Tensor) and place and (found := device_of(gradient)) != place[0]:
            if place[1] and (is_gpu(found) or is_gpu(place[0])):
                headline = f"{culprit}invalid gradient at index {index} - expected device {place[0]} but got {found}"
                report(headline, "the backward pass", [("gradient", gradient)])
            checked[index] = adopt(gradient, place[0])
    return tuple(checked)


def _run_backward(original: Callable[..., Any], roots: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
    places = [_place(root) for root in roots]
    gradients = _checked(gradients, places, "")
    outer, context.ambient = context.ambient, next((place[0] for place in places if place), CPU)
    try:
        with unsupported.checking_kernels("the backward pass"):
            results = original(roots, gradients, *args, **kwargs)
    finally:
        context.ambient = outer
    if kwargs.get("accumulate_grad", True):
        return results
    inputs = args[2] if len(args) > 2 else kwargs["inputs"]
    return tuple(
        adopt(result, device_of(source)) if isinstance(source, Tensor) else result
        for result, source in zip(results, inputs, strict=True)
    )


def _remembering_places(original: Any) -> Any:
    """Wrap `Function.apply` so that it remembers its inputs' devices.

    `original` is a class method, written in Python or, from torch 2.14, in C++.
    """

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        result = original.__get__(None, cls)(*args, **kwargs)
        if machines and mode.is_watching():  # inside a handler, the outputs have yet to be tagged
            outputs = result if isinstance(result, tuple) else (result,)
            for output in tensors_in(outputs):
                if isinstance(output.grad_fn, cls._backward_cls):
                    setattr(output.grad_fn, _PLACES, ([_place(value) for value in args], [*map(_place, outputs)]))
                    break
        return result

    return classmethod(apply)


def _custom_backward(original: Callable[..., Any], node: Any, *gradients: Any) -> Any:
    inputs, outputs = getattr(node, _PLACES, ((), ()))
    if len(outputs) == len(gradients):
        gradients = tuple(
            adopt(value, place[0]) if place else value for value, place in zip(gradients, outputs, strict=True)
        )
    result = original(node, *gradients)
    needed = [place if is_needed else None for place, is_needed in zip(inputs, node.needs_input_grad, strict=False)]
    checked = _checked(
        result if isinstance(result, tuple) else (result,), needed, f"Function {node.name()} returned an "
    )
    return checked if isinstance(result, tuple) else checked[0]


def _push_saved_tensor_hooks(original: Callable[..., Any], pack: Callable[[Tensor], Any], unpack: Any) -> Any:
    def pack_in_sight(tensor: Tensor) -> Any:
        """Pack a saved tensor with its device.

        C++ calls this in the middle of an operation, when the mode is off and the results have no tags yet.
        """
        if not machines:
            return pack(tensor)
        outer, running = context.ambient, context.running
        context.ambient = running
        try:
            device_of(tensor)
        finally:
            context.ambient = outer
        try:
            with mode.intercepting():
                return pack(tensor)
        finally:
            context.running = running

    return original(pack_in_sight, unpack)


def install(patches: Patches) -> None:
    patches.wrap(torch.autograd, "_engine_run_backward", _run_backward)
    patches.set(Function, "apply", _remembering_places(inspect.getattr_static(Function, "apply")))
    patches.wrap("torch.autograd.function.BackwardCFunction", "apply", _custom_backward)
    patches.wrap("torch._C._autograd", "_push_saved_tensors_default_hooks", _push_saved_tensor_hooks)
