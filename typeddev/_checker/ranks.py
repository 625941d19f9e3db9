"""The least number of dimensions of a result. It matters because many operations excuse a 0-dim operand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from typeddev._checker.values import ARRAY, NONE, Const, Number, Seq, Shape, Tensor, Value, constant, plain
from typeddev._rules.model import Rank, Result

_SIZES = ("size", "shape", "sizes", "repeats", "dims")
# Finer than the table's classes.
_LIKE_OTHER = {"expand_as", "view_as", "reshape_as"}
_SIZED = {"view", "reshape", "expand", "repeat", "permute", "broadcast_to", "tile"}
_SAME = {"type_as", "clone", "detach", "contiguous", "float", "long", "bool", "int", "half", "double", "transpose"}
_MATRIX = {"eye", "outer", "mm", "bmm"}


def of_result(name: str, result: Result, tensors: Sequence[Tensor], given: Mapping[str, list[Value]]) -> Tensor:
    """A tensor of unknown device with the result's rank."""
    first = tensors[0] if tensors else Tensor(None)
    rule, least = result.rank, int(result.never_scalar)
    verb = name.rpartition(".")[2]
    if verb in _SAME:
        rule = Rank.FIRST
    elif verb in _SIZED and "dtype" not in given:
        rule = Rank.SIZE
    elif verb in _MATRIX:
        return Tensor(None, 2)
    elif verb in _LIKE_OTHER:
        return Tensor(None, max(tensors[-1].rank, tensors[-1].loose, first.rank * (verb == "expand_as")))
    elif verb in ("matmul", "__matmul__", "__rmatmul__") and len(tensors) == 2:
        low, high = sorted(tensor.rank for tensor in tensors)
        return Tensor(None, high if low > 1 else max(high - 1, 0), loose=any(tensor.loose for tensor in tensors))
    elif verb == "squeeze":
        return Tensor(None, max(first.rank - 1, 0) if "dim" in given else 0, loose=first.loose)
    elif verb in ("unbind", "select"):
        return Tensor(None, max(first.rank - 1, 0), loose=first.loose)
    elif verb == "cat" and tensors:
        return Tensor(None, max(1, min(tensor.rank for tensor in tensors)), loose=first.loose)

    if rule is Rank.FIRST:
        return Tensor(None, max(first.rank, least), None, first.loose, first.lone)
    if rule is Rank.BROADCAST and tensors:
        rank = max(least, *[tensor.rank for tensor in tensors])
        return Tensor(
            None,
            rank,
            None,
            any(t.loose and t.rank == rank for t in tensors),
            all(t.lone or not t.rank for t in tensors),
        )
    if rule is Rank.SIZE:
        sizes = next((given[key] for key in _SIZES if key in given), None)
        return of_sizes(sizes) if sizes else Tensor(None, least)
    if rule is Rank.REDUCED:
        return _reduced(first, given)
    if rule is Rank.LOSS:
        is_kept = constant(given.get("reduction", [NONE])[0]) == "none"
        return Tensor(None, int(is_kept and (first.rank > 1 or first.loose)))
    if rule is Rank.GROWN:
        return Tensor(None, first.rank + 1, None, first.loose, first.lone or not first.rank)
    return Tensor(None, int(rule is Rank.POSITIVE or result.never_scalar), loose=rule is Rank.POSITIVE and first.loose)


def of_sizes(sizes: Sequence[Value]) -> Tensor:
    only = plain(sizes[0]) if len(sizes) == 1 else None
    if isinstance(only, Shape):
        return Tensor(None, only.rank)
    if isinstance(only, Seq):
        if not only.items.exact:
            return Tensor(None, 1)
        sizes = only.items.members
    return Tensor(None, len(sizes), lone=all(constant(size) == 1 for size in sizes))


def _reduced(tensor: Tensor, given: Mapping[str, list[Value]]) -> Tensor:
    dims = [plain(dim) for dim in given.get("dim", ())]
    if constant(given.get("keepdim", [NONE])[0]) is True:
        return Tensor(None, tensor.rank, loose=tensor.loose, lone=not dims)
    if len(dims) == 1 and isinstance(dims[0], Seq) and dims[0].items.exact:
        dims = list(dims[0].items.members)
    if not dims or any(dim is NONE or not isinstance(dim, (Const, Number)) for dim in dims):
        return Tensor(None)
    rank = max(tensor.rank - len(dims), int(tensor.loose and tensor.rank > 0 and len(dims) == 1))
    return Tensor(None, rank, loose=tensor.loose and len(dims) == 1)


def of_data(data: Value, depth: int = 0) -> Tensor:
    """Of `torch.tensor(data)`."""
    data = plain(data)
    if isinstance(data, Seq) and depth < 8:
        members = data.items.members
        inner = of_data(members[0], depth + 1) if members else Tensor(None)
        return Tensor(
            None, inner.rank + 1, lone=data.items.exact and len(members) == 1 and (inner.lone or not inner.rank)
        )
    if isinstance(data, Tensor):
        return data
    if isinstance(data, Shape):
        return Tensor(None, 1)
    return Tensor(None, 1, loose=True) if data is ARRAY else Tensor(None)
