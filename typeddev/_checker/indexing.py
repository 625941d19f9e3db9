"""Index syntax on tensors, whose rules differ between reading and writing, and from those of the named operations."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import meeting
from typeddev._checker.values import ARRAY, NONE, Const, Number, Opaque, Seq, Tensor, Value, as_tensor, plain
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run


class Slice(Value):
    __slots__ = ("bounds",)

    def __init__(self, bounds: tuple[Value, Value, Value]) -> None:
        self.bounds = bounds


def read(run: Run, node: ast.Subscript, tensor: Tensor, index: Value) -> Value:
    parts = _parts(node, index)
    operands = [(Role.SAME, tensor)]
    kept = dropped = added = index_rank = 0
    is_sure = True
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
                operands.append((Role.INDEX, given))
            is_advanced = isinstance(part, Seq) or part is ARRAY or (given is not None and given.rank > 0)
            is_presumed = (isinstance(part, Tensor) and part.loose) or (isinstance(part, Opaque) and part.is_tensor)
            index_rank = max(index_rank, int(is_advanced or is_presumed))
            is_sure = False  # a mask takes up any number of dimensions
    if len(operands) > 1 and meeting.meet(run, node, "Indexing", operands) is meeting.FAILED:
        return Tensor(None)
    rank = max(tensor.rank - dropped if is_sure else 0, kept) + added + index_rank
    is_lone = not kept and not index_rank and (tensor.lone or tensor.rank <= dropped)
    return Tensor(tensor.where, rank, tensor.origin, tensor.loose and (rank > 0 or not dropped), is_lone)


def write(run: Run, node: ast.Subscript, tensor: Tensor, index: Value, value: Value) -> None:
    """Basic assignment is a copy, and indices are moved. Only an advanced assignment's value has to be there."""
    given = as_tensor(value)
    is_advanced = any(
        isinstance(part, Seq) or part is ARRAY or (isinstance(part, Tensor) and (part.rank > 0 or part.loose))
        for part in _parts(node, index)
    )
    if is_advanced and given and (given.rank or given.loose) and not given.lone:
        meeting.meet(run, node, "Assigning through an index tensor", [(Role.SAME, tensor), (Role.SAME, given)])


def _parts(node: ast.Subscript, index: Value) -> list[Value]:
    index = plain(index)
    if isinstance(index, Seq) and index.kind == "tuple" and (index.items.exact or isinstance(node.slice, ast.Tuple)):
        return [plain(member) for member in index.items.members]
    if isinstance(index, Seq) and index.kind == "tuple" and all(isinstance(m, Tensor) for m in index.items.members):
        return list(index.items.members)
    return [Opaque("index") if isinstance(index, Seq) and index.kind != "list" else index]
