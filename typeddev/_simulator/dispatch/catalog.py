"""Recognise the callables that torch hands to a mode: their names, their rules and their handlers."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._device import _device_constructors

from typeddev._rules import table
from typeddev._rules.model import Operation, ResultPlace, Role
from typeddev._simulator.core import sites
from typeddev._simulator.core.op import Handler, Op
from typeddev._simulator.dispatch import kernels
from typeddev._simulator.handlers import (
    attributes,
    data,
    einsum,
    foreach,
    fused,
    general,
    gradients,
    indexing,
    kernel_gaps,
    lacking,
    linear,
    moves,
    nccl,
)

_HANDLERS: dict[str, Handler] = {
    **attributes.HANDLERS,
    **data.HANDLERS,
    **gradients.HANDLERS,
    **indexing.HANDLERS,
    **moves.HANDLERS,
    **dict.fromkeys(("torch.einsum", "torch.ops.aten.einsum", "torch.ops.aten.einsum.default"), einsum.run),
    **dict.fromkeys(
        ("torch.nn.functional.linear", "torch.ops.aten.linear", "torch.ops.aten.linear.default"), linear.run
    ),
}

_INERT = frozenset(
    """
    shape dtype ndim layout requires_grad requires_grad= requires_grad_ grad_fn is_leaf names is_sparse is_sparse_csr
    is_quantized is_nested is_meta is_mkldnn is_xpu is_xla is_mtia is_ipu is_maia is_vulkan itemsize nbytes
    output_nr retains_grad retain_grad _version _base _cdata _backward_hooks _backward_hooks= grad_dtype grad_dtype=
    _post_accumulate_grad_hooks _post_accumulate_grad_hooks= size dim ndimension numel nelement stride storage_offset
    element_size data_ptr is_contiguous is_floating_point is_complex is_signed is_conj is_neg is_inference is_same_size
    is_coalesced has_names _is_view _nnz sparse_dim dense_dim __len__ __hash__ __dir__ result_type can_cast
    promote_types _set_grad_enabled _has_compatible_shallow_copy_type _has_same_storage_numel _is_zerotensor
    """.split()  # noqa: SIM905
)
_SILENT = frozenset({"untyped_storage", "_parse_to", "register_hook", "is_pinned", "get_device", "record_stream"})
# These call the user's code, read `.device` to decide what to do, or choose among kernels that lack different dtypes.
_OPENED = frozenset({"triplet_margin_with_distance_loss", "multi_head_attention_forward", "lobpcg", "interpolate"})
_OWN_NAMESPACES = frozenset({"prim", "prims", "profiler", "quantized", "c10d", "fsdp", "higher_order", "flex_lib"})
_BY_NAMESPACE: dict[str, Handler] = {
    "aten": general.run,
    "distributed": lambda op, args, kwargs: op.func(*args, **kwargs),  # the process group judges its own tensors
    **dict.fromkeys(("_c10d_functional", "_c10d_functional_autograd"), nccl.run_functional),
}

ops: dict[Any, Op] = {}
_decorators: list[Callable[[Op], Handler]] = []


@contextlib.contextmanager
def decorated(decorate: Callable[[Op], Handler]) -> Iterator[None]:
    """Put `decorate(op)` in the place of each operation's handler within the block, at no cost to other runs."""
    _decorators.append(decorate)
    ops.clear()
    try:
        yield
    finally:
        _decorators.remove(decorate)
        ops.clear()


def learn(func: Any) -> Op:
    if (original := _replaced_method(func)) is not None:
        op = ops[func] = ops.get(original) or learn(original)
        return op
    name, base, is_property = _identify(func)
    rule = _find_rule(name, base)
    handler = _HANDLERS.get(name) or (foreach.run if base.startswith("_foreach_") else fused.HANDLERS.get(base))
    # A method that calls its C++ namesake through `super()` comes back to the mode as itself, so it cannot be opened.
    is_python = inspect.isfunction(func) and "super" not in func.__code__.co_names
    namespace = name.split(".")[2] if name.startswith("torch.ops.") else "aten"
    if name.startswith("torch.distributed.distributed_c10d."):
        namespace = "distributed"
    is_whole = table.operation(name) is not None and not name.startswith("Tensor.") and base not in _OPENED
    op = ops[func] = Op(
        func,
        name,
        base,
        rule,
        handler or kernel_gaps.handler(base) or _BY_NAMESPACE.get(namespace, general.run_registered),
        is_inert=base in _INERT,
        is_silent=is_property or base in _SILENT or func is torch.device,
        is_python=is_python and handler is None,
        is_opened=is_python and handler is None and not is_whole,
        is_plain=rule is None or _is_plain(rule),
        is_factory=func in _device_constructors(),
        is_random=is_python or has_tag(base, torch.Tag.nondeterministic_seeded),
        is_extension=namespace not in _OWN_NAMESPACES and namespace not in _BY_NAMESPACE,
        is_higher_order=isinstance(func, torch._ops.HigherOrderOperator),
        lacking=lacking.kernels_of(base) if namespace == "aten" else {},
    )
    for decorate in _decorators:
        op.handler = decorate(op)
    return op


def _replaced_method(func: Any) -> Any:
    """Return the compiled method that a program has replaced with this function, as FLOP counters do, or None.

    Torch looks a compiled method up by its name, so when the replacement calls it, a mode is handed the replacement.
    """
    if not inspect.isfunction(func) or not sites.is_users_file(func.__code__.co_filename):
        return None
    name = next((name for name, member in vars(torch.Tensor).items() if member is func), "")
    return vars(torch._C.TensorBase).get(name)


@functools.cache
def has_tag(base: str, tag: torch.Tag) -> bool:
    packet: Any = None if base.startswith("__") else getattr(torch.ops.aten, base, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else ()
    return any(tag in getattr(packet, overload).tags for overload in overloads)


def _identify(func: Any) -> tuple[str, str, bool]:
    """Return the public name, ATen's name, and whether it is a property."""
    if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{func}", str(func).split(".")[1], False
    if isinstance(func, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{func._name}", func._name, False
    base = getattr(func, "__name__", type(func).__name__)
    if base in ("__get__", "__set__", "__delete__"):
        descriptor = func.__self__
        attribute = getattr(descriptor, "fget", descriptor).__name__
        base = attribute if base == "__get__" else f"{attribute}="
        return f"Tensor.{base}", base, True
    if getattr(func, "__qualname__", "").startswith(("Tensor.", "TensorBase.")):
        return f"Tensor.{base}", base, False
    module = getattr(func, "__module__", None) or "torch"
    return _public_names().get(id(func)) or f"{module}.{base}", base, False


@functools.cache
def _public_names() -> dict[int, str]:
    """Map torch's functions to their public names.

    `F.linear` calls itself `torch._C._nn.linear`, so functions are looked up by identity.
    """
    names: dict[int, str] = {}
    for name in table.operation_names():
        module, _, attribute = name.rpartition(".")
        func = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
        if callable(func) and (id(func) not in names or getattr(func, "__name__", "") == attribute):
            names[id(func)] = name
    return names


def _find_rule(name: str, base: str) -> Operation | None:
    """Find an operation's rule. Private spellings, such as `torch.ops.aten.add`, borrow the rule of the public one."""
    candidates = [name]
    if name.startswith(("torch.ops.aten.", "torch._C.")):
        namespace, _, rest = base.partition("_")
        candidates += [f"torch.{base}", f"Tensor.{base}", f"torch.nn.functional.{base}", f"torch.{namespace}.{rest}"]
    return next(filter(None, map(table.operation, candidates)), kernels.RULES.get(base))


def _is_plain(rule: Operation) -> bool:
    return not any(
        any(param.role is Role.CPU for param in overload.params)
        or any(result.place in (ResultPlace.CPU, ResultPlace.DEFAULT) for result in overload.results)
        for overload in rule.overloads
    )
