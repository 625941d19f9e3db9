"""What CUDA has and another backend lacks: dtypes and kernels. `typeddev._rules.backends` holds the facts."""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
import re
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from typeddev._simulator.core import sites, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Kwargs, named_tensors, tensors_in
from typeddev._simulator.handlers import wording

__tracebackhide__ = True

Operands: TypeAlias = list[tuple[str, Tensor]]

# Torch picks these because the tensors are really on the CPU. It would have picked others for a GPU.
_FOR_THE_CPU = re.compile(r"mkldnn|_for_cpu|slow_conv|thnn_|nnpack|_fused_sdp_choice")
# These want only singular values, and so reach "_linalg_svd" by way of "linalg_svdvals", which does not fall back.
_PAST_THE_COMPOSITE = re.compile(r"(norm|cond)$")


def check_dtypes(action: str, result: Any, device: str, operands: Operands) -> None:
    """Fail if `result`, which is about to be put on `device`, has a dtype that cannot be there."""
    backend = machines[-1].backend
    if not backend.missing_dtypes or not tags.is_gpu(device):
        return

    def is_missing(tensor: Tensor) -> bool:
        return str(tensor.dtype).removeprefix("torch.") in backend.missing_dtypes

    # In keep-going mode such a tensor lives on, and what is computed from it is no new mistake.
    if any(map(is_missing, tensors_in(result))) and not any(
        is_missing(tensor) and tags.tag_of(tensor).device == device for _, tensor in operands
    ):
        error, text = backend.messages["dtype"]
        report(text, action, operands, getattr(builtins, error))


def checking_kernels(action: str, operands: Operands | None = None) -> contextlib.AbstractContextManager[Any]:
    """Refuse the kernels that the backend lacks: in one operation on the GPU, with its operands, or without them in a
    backward pass on any devices.
    """
    backend = machines[-1].backend
    if operands is not None and (operator := backend.missing_kernel(action)):
        _lack(operator, action, operands)
        return contextlib.nullcontext()
    return _Operators(action, operands) if backend.missing_operators else contextlib.nullcontext()


class _Operators(TorchDispatchMode):
    """Which operators a call reaches can depend on its arguments, and a backward pass calls them out of sight."""

    supports_higher_order_operators = True

    def __init__(self, action: str, operands: Operands | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._action, self._operands = action, operands

    def __torch_dispatch__(self, op: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs, name, backend = kwargs or {}, op.name(), machines[-1].backend
        with torch._C.DisableTorchFunction():
            if name in backend.missing_operators or name in backend.fallback_operators:
                self._check(name, named_tensors(args, kwargs))
            elif _is_composite(name) and not types and _are_dense(named_tensors(args, kwargs)):
                # Autograd takes a composite apart before we see it, but not under `inference_mode`.
                with self:
                    return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            result = op(*args, **kwargs)
            if name == "aten::_adaptive_avg_pool2d" and backend.pools_only_evenly and self._operands is not None:
                _check_pooling(args[0].shape[-2:], result.shape[-2:], self._action, self._operands)
            return result

    def _check(self, name: str, given: Operands) -> None:
        backend, operands = machines[-1].backend, self._operands
        if operands is None:
            operands = [(label, tensor) for label, tensor in given if tags.is_known_on_gpu(tensor)] or None
        if operands is None or not _are_dense(given) or _FOR_THE_CPU.search(name):
            return
        # A composite that falls back, such as "linalg_svd", is seen here only as its private kernel.
        public = name if _PAST_THE_COMPOSITE.search(self._action) else name.replace("::_", "::")
        _lack(
            public if public in backend.fallback_operators else backend.missing_operators[name], self._action, operands
        )


def _are_dense(operands: Operands) -> bool:
    """Tell whether all operands are dense, as the facts are only about those."""
    return all(tensor.layout is torch.strided and not tensor.is_nested for _, tensor in operands)


@functools.cache
def _is_composite(name: str) -> bool:
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return (
        torch._C._dispatch_has_kernel(name) and has(DispatchKey.CompositeImplicitAutograd) and not has(DispatchKey.CPU)
    )


def _check_pooling(before: Sequence[int], after: Sequence[int], action: str, operands: Operands) -> None:
    """Refuse the sizes that MPS cannot pool, as `set_kernel_params` in
    aten/src/ATen/native/mps/operations/AdaptivePooling.mm does.

    No fallback applies.
    """
    pairs = list(zip(before, after, strict=True))
    shrinks = all(old >= new for old, new in pairs)
    if not shrinks and any(old > new for old, new in pairs):
        reason = "Input height and width must both be greater than, or equal to, or lesser than output height and width"
    elif any(min(pair) and max(pair) % min(pair) for pair in pairs):
        reason = "{} sizes must be divisible by {} sizes.".format(*("input", "output")[:: 1 if shrinks else -1])
    else:
        return
    report(f"Adaptive pool MPS: {reason}", action, operands)


def _lack(operator: str, action: str, operands: Operands) -> None:
    machine = machines[-1]
    backend = machine.backend
    # Torch reads this as it loads. We loaded torch before the program could set it, so we read it late.
    may_fall_back = os.environ.get("PYTORCH_ENABLE_MPS_FALLBACK", "0") != "0"
    if not may_fall_back and operator not in backend.fallback_operators:
        error = getattr(builtins, backend.messages["kernel"].type)
        report(wording.no_kernel(backend, operator), action, operands, error)
    elif not machine.has_fallen_back:
        machine.has_fallen_back = True
        category, text = backend.messages["fallback"]
        warnings.warn(text.format(operator=operator), getattr(builtins, category), stacklevel=sites.stack_level())
