"""Having TorchScript read the annotations for which it has no table. Any other is read as it was before.

Both functions that are wrapped are private to torch. If one has gone, TorchScript refuses those annotations.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any, get_args

import torch


def teach(wrappers: tuple[type, ...], phantom: type) -> None:
    """Read each of the `wrappers` as the type that it wraps, and accept them and phantoms on either side of a `|`."""
    with contextlib.suppress(AttributeError):
        annotations: Any = torch.jit.annotations
        annotations.try_ann_to_type = functools.partial(_unwrapped, annotations.try_ann_to_type, wrappers)
    with contextlib.suppress(AttributeError):
        internal: Any = torch._jit_internal
        resolver = internal.createResolutionCallbackFromEnv
        internal.createResolutionCallbackFromEnv = lambda names: functools.partial(
            _resolved, resolver(names), (*wrappers, phantom)
        )


def _unwrapped(read: Any, wrappers: tuple[type, ...], /, ann: Any, *args: Any, **kwargs: Any) -> Any:
    while isinstance(ann, wrappers):
        ann = ann.__origin__  # type: ignore[attr-defined]
    return read(ann, *args, **kwargs)


def _resolved(resolve: Callable[[str], Any], ours: tuple[type, ...], text: str) -> Any:
    """TorchScript leaves a `|` to its own parser, which knows only the subscripts of `typing`."""
    found = resolve(text)
    if found is None and "|" in text:
        for written in (text, text[:-1]):  # with a None in it, torch's range is one character too long
            with contextlib.suppress(SyntaxError, TypeError):
                union = _evaluated(ast.parse(f"({written})", mode="eval").body, resolve)
                if _mentions(union, ours):
                    return union
    return found


def _evaluated(node: ast.expr, resolve: Callable[[str], Any]) -> Any:
    match node:
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return operator.or_(_evaluated(left, resolve), _evaluated(right, resolve))
        case ast.Subscript(value=generic, slice=inside):
            return _evaluated(generic, resolve)[_evaluated(inside, resolve)]
        case ast.Tuple(elts=members):
            return tuple(_evaluated(member, resolve) for member in members)
        case ast.Constant(value=value):
            return value
    if (found := resolve(ast.unparse(node))) is None:
        raise TypeError("not a type")
    return found


def _mentions(annotation: Any, ours: tuple[type, ...]) -> bool:
    return isinstance(annotation, ours) or any(_mentions(part, ours) for part in get_args(annotation))
