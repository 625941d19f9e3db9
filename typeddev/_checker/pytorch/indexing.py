"""Index syntax on tensors, whose rules differ between reading and writing, and from those of the named operations."""

from __future__ import annotations

import ast

from typeddev._checker.domain.dimensions import ANY_RANK, SCALAR, Rank
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Array,
    Const,
    Number,
    Seq,
    Slice,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._rules.model import Role


def read(run: Run, node: ast.Subscript, tensor: Tensor, index: Value) -> Value:
    operands = [Operand(Role.SAME, tensor)]
    kept = dropped = added = index_rank = 0
    is_sure = True
    parts = _parts(node, index)
    for part in parts:
        if isinstance(part, Slice):
            kept += 1
        elif part is NONE:
            added += 1
        elif isinstance(part, (Const, Number)):
            dropped += not (isinstance(part, Const) and part.value is Ellipsis)
        else:
            dropped += 1
            given = as_tensor(part)
            if given:
                operands.append(Operand(Role.INDEX, given))
            is_advanced = isinstance(part, (Seq, Array)) or (given is not None and given.rank.least > 0)
            is_presumed = part.rank.is_presumed if isinstance(part, Tensor) else getattr(part, "is_tensor", False)
            index_rank = max(index_rank, int(is_advanced or is_presumed))
            is_sure = False  # a mask takes up any number of dimensions
    if len(operands) > 1 and require.common_device(run, node, "Indexing", operands) is FAILED:
        return FAILED
    before = tensor.rank
    if before.is_scalar and dropped and is_sure:
        return UNKNOWN  # `loss.data[0]` was a number before torch 0.4, and is an error since
    only = parts[0] if before.is_flat and len(parts) == 1 else NONE
    if type(constant(only)) is int or isinstance(only, Number) or (isinstance(only, Tensor) and only.rank.is_scalar):
        return tensor.shaped(SCALAR._replace(is_lone=True))
    is_flat = isinstance(only, Slice) or (isinstance(only, Tensor) and only.rank.is_flat)
    least = max(before.least - dropped if is_sure else 0, kept) + added + index_rank
    is_lone = not kept and not index_rank and (before.is_lone or before.least <= dropped)
    return tensor.shaped(Rank(least, before.is_presumed and (least > 0 or not dropped), is_lone, is_flat=is_flat))


def write(run: Run, node: ast.Subscript, tensor: Tensor, index: Value, value: Value) -> None:
    """Follow an assignment through an index.

    Basic assignment is a copy, and indices are moved. Only an advanced assignment's value has to be there.
    """
    given, parts = as_tensor(value), _parts(node, index)
    if given is None or given.rank.is_scalar:
        return
    is_advanced = any(isinstance(part, (Seq, Array)) or _has_dimensions(part) for part in parts)
    what = "Assigning through an index tensor"
    if is_advanced and given.rank.presumed and not given.rank.is_lone:
        require.common_device(run, node, what, [Operand(Role.SAME, tensor), Operand(Role.SAME, given)])
    elif not all(isinstance(part, (Slice, Const, Number)) for part in parts):
        # The index or the value may have more dimensions than is known.
        operands = (Operand(Role.ANY_SCALAR, each.shaped(ANY_RANK)) for each in (tensor, given))
        require.presume(run, node, what + " mixes {0} and {1}", "", operands)


def _parts(node: ast.Subscript, index: Value) -> list[Value]:
    index = unwrap(index)
    if isinstance(index, Seq) and index.kind == "tuple" and (index.items.exact or isinstance(node.slice, ast.Tuple)):
        return [unwrap(member) for member in index.items.members]
    if isinstance(index, Seq) and any(isinstance(member, Slice) for member in index.items.members):
        return list(map(unwrap, index.items.members))  # a list that holds a slice is read as a tuple
    if isinstance(index, Seq) and index.kind == "tuple" and all(isinstance(m, Tensor) for m in index.items.members):
        return list(index.items.members)
    return [Untyped("index") if isinstance(index, Seq) and index.kind != "list" else index]


def _has_dimensions(index: Value) -> bool:
    return (
        bool(index.rank.presumed) if isinstance(index, Tensor) else isinstance(index, Untyped) and index.used_as_tensor
    )
