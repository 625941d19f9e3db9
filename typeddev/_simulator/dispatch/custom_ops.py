"""Operations that a program registers with kernels in Python. Those can run on the simulated GPU, and be checked."""

from __future__ import annotations

from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet

from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import Args, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import device_of, is_gpu, is_wrapper

__tracebackhide__ = True


def in_python(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Return the overload that a call on the GPU means, if its kernel there is in Python."""
    tensors = list(tensors_in((args, [*kwargs.values()])))
    if not any(is_gpu(device_of(tensor)) for tensor in tensors) or any(map(is_wrapper, tensors)):
        return None
    if torch._C._functorch.peek_interpreter_stack() is not None or torch._C._len_torch_dispatch_stack():
        return None  # those have their own ways through the dispatcher
    overload: Any = op.func
    if isinstance(overload, torch._ops.OpOverloadPacket):
        resolve = vars(torch._C)["_jit_resolve_packet"]
        overload = getattr(overload, resolve(overload._qualified_op_name, *args, **kwargs))
    own, name = machines[-1].kind.upper(), overload.name()
    key = own if torch._C._dispatch_has_kernel_for_dispatch_key(name, own) else "CompositeExplicitAutograd"
    return overload if f"{name.replace('::', '/')}/{key}" in torch.library._impls else None


def call(overload: Any, args: Args, kwargs: Kwargs) -> Any:
    """Enter the dispatcher with the keys that the GPU's tensors would have. No mode is asked on the way."""
    own = machines[-1].kind.upper()
    keys = DispatchKeySet(getattr(DispatchKey, own))
    if not torch.is_inference_mode_enabled():
        keys = keys | DispatchKeySet(getattr(DispatchKey, f"Autograd{own}"))
    if overload.has_kernel_for_dispatch_key(DispatchKey.ADInplaceOrView):
        keys = keys | DispatchKeySet(DispatchKey.ADInplaceOrView)
    return overload.redispatch(keys - torch._C._dispatch_tls_local_exclude_set(), *args, **kwargs)
