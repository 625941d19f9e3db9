"""Operations that take functions, such as `torch.cond` and `flex_attention`.

On a GPU, Dynamo traces those functions first. Here the operation's plain Python form runs with the mode on, so that
each call inside is checked, and autograd records it as it would any other.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from typeddev._simulator.handlers import autocast

__tracebackhide__ = True

# The positions of the functions whose results become the operation's own.
_BODIES = {"cond": (1, 2), "while_loop": (1,), "scan": (0,), "associative_scan": (0,), "map_impl": (0,)}
# For a loop that may end without a turn: the positions of the lists that its body would have been given.
_OPERANDS = {"while_loop": (2, 3), "associative_scan": (1, 1)}


def python_form(operation: Any) -> Callable[..., Any] | None:
    """Return what to call in the operation's place, or None if it must go through torch's own dispatch."""
    if torch._C._len_torch_dispatch_stack():
        return None  # a tracer must see it whole
    kernels: dict[DispatchKey, Callable[..., Any]] = operation.py_kernels
    if autocast.is_on() and DispatchKey.AutocastCUDA in kernels:
        return kernels[DispatchKey.AutocastCUDA]  # it casts, turns autocast off, and calls the operation again
    form = kernels.get(DispatchKey.CompositeExplicitAutograd)
    transform = torch._C._functorch.peek_interpreter_stack()
    if transform is not None and transform.key() in operation.functorch_table:
        form = partial(operation.dispatch, DispatchKey.FuncTorchDynamicLayerFrontMode)
    return partial(_on_flat_lists, operation.name(), form) if form and operation.name() in _BODIES else form


def _on_flat_lists(name: str, form: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Flatten what each body returns, as Dynamo would, and give the operation's result that structure."""
    structures: list[Any] = []

    def flattening(body: Callable[..., Any], *operands: Any) -> tuple[Any, ...]:
        leaves, structure = tree_flatten(body(*operands))
        structures[:] = [structure]
        return tuple(leaves)

    flat = [partial(flattening, value) if place in _BODIES[name] else value for place, value in enumerate(args)]
    result = form(*flat, **kwargs)
    if not structures and name in _OPERANDS:
        with torch.no_grad(), contextlib.suppress(IndexError):  # the condition may be what guards an index
            flat[_BODIES[name][0]](*(operand for place in _OPERANDS[name] for operand in args[place]))
    return tree_unflatten(tree_leaves(result), structures[0]) if structures else result
