"""Where the tests would trip over the GPU, show them the CPU machine that they were written for."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

from typeddev._simulator.core import sites
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.gpu_user.ownership import Owner, Ownership

__tracebackhide__ = True

_QUESTIONS = frozenset({"Tensor.device", "Tensor.is_cuda", "Tensor.is_mps", "Tensor.is_cpu"})
# Comparing and printing read the device, and would tell a library's CPU result from the test's expectation.
_ONLOOKERS = ("torch.testing.", "torch._tensor_str")


def decorate(op: Op, ownership: Ownership) -> Handler:
    handler = op.handler

    def as_onlookers_see_it(op: Op, args: Args, kwargs: Kwargs) -> Any:
        frame = sys._getframe(sites.HANDLER)
        while (asker := str(frame.f_globals.get("__name__"))).startswith("typeddev.") and frame.f_back:
            frame = frame.f_back
        return op.func(*args, **kwargs) if asker.startswith(_ONLOOKERS) else handler(op, args, kwargs)

    def as_tests_see_it(op: Op, args: Args, kwargs: Kwargs) -> Any:
        """Run a test's call as it would run on the CPU.

        The array shares the tensor's memory, and `isinstance(x, torch.FloatTensor)` holds.
        """
        is_conversion = op.name == "Tensor.type" and (len(args) > 1 or kwargs)
        if is_conversion or ownership.nearest(sys._getframe(1))[0] is not Owner.TESTS:
            return handler(op, args, kwargs)
        return op.func(*args, **kwargs)

    if op.name in _QUESTIONS:
        return as_onlookers_see_it
    return as_tests_see_it if op.name in ("Tensor.numpy", "Tensor.type") else handler


def install(patches: Patches, ownership: Ownership, on_question: Callable[[], None], tests_see_gpus: bool) -> None:
    """Replace the questions that tests ask about GPUs.

    Tests that ask for a GPU hear of none, so the same ones run as on the CPU.
    """

    def answer(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result, asker = original(*args, **kwargs), ownership.of(sys._getframe(2))
        if asker is Owner.LIBRARY:
            on_question()
        return type(result)(0) if asker is Owner.TESTS and not tests_see_gpus else result

    for module in (torch.cuda, torch.accelerator, torch.mps, torch.backends.mps):
        for name in ("is_available", "device_count"):
            patches.wrap(module, name, answer)
