"""Nested lists, tuples and dicts of tensors, which torch calls pytrees."""

from __future__ import annotations

from collections.abc import Callable

from typeddev._checker.domain import lattice
from typeddev._checker.domain.values import UNKNOWN, Dict, Maybe, Seq, Tensor, Untyped, Value, unwrap
from typeddev._checker.objects.unseen import MAX_DEPTH


def map_leaves(tree: Value, change: Callable[[Value], Value], depth: int = 0) -> Value:
    """Build a tree of the same form from what a function makes of each leaf."""

    def inner(branch: Value) -> Value:
        return map_leaves(branch, change, depth + 1) if depth < MAX_DEPTH else change(UNKNOWN)

    if isinstance(tree, Maybe):
        changed = inner(tree.value)
        return changed if changed is UNKNOWN or isinstance(changed, Maybe) else Maybe(changed)
    if isinstance(tree, Seq):
        return Seq(tuple(map(inner, tree.items.members)), tree.items.exact, tree.kind, tree.fields)
    if isinstance(tree, Dict):
        entries = tree.entries
        return Dict({key: inner(value) for key, value in entries.known.items()}, tuple(map(inner, entries.rest)))
    return change(tree)


def map_tensors(tree: Value, change: Callable[[Tensor], Value]) -> Value:
    """Build a tree of the same form, in which only the tensors differ."""
    return map_leaves(tree, lambda leaf: change(held) if isinstance(held := unwrap(leaf), Tensor) else leaf)


def as_tuple(value: Value) -> Seq:
    """Read an argument or a result that is one tensor, or a sequence of them."""
    held = unwrap(value)
    if isinstance(held, Seq):
        return held
    if type(held) is Untyped and not held.is_tensor and not lattice.is_exact(held.device):
        return Seq((Untyped(held.name),), False, "tuple")
    return Seq((held,), held is not UNKNOWN, "tuple")
