"""The ranks of results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from typeddev._checker.domain.dimensions import ANY_RANK, BATCH, NONSCALAR, SCALAR, VECTOR, Rank
from typeddev._checker.domain.values import NONE, Array, Const, Number, Seq, Shape, Tensor, Value, constant, unwrap
from typeddev._rules.model import RankRule, Result

_SIZES = ("size", "shape", "sizes", "repeats", "dims")
# Finer than the table's classes.
_LIKE_OTHER = {"expand_as", "view_as", "reshape_as"}
_SIZED = {"view", "reshape", "expand", "repeat", "permute", "broadcast_to", "tile"}
_SAME = {"type_as", "clone", "detach", "contiguous", "float", "long", "bool", "int", "half", "double", "transpose"}
_MATRIX = {"eye", "outer", "mm", "bmm"}
_VECTOR = {"arange", "linspace", "logspace", "randperm", "bincount", "ravel", "hann_window", "hamming_window"}


def of_result(name: str, result: Result, given_ranks: Sequence[Rank], given: Mapping[str, list[Value]]) -> Rank:
    """Work out the rank of an operation's result.

    `given_ranks` are those of the tensor arguments, and `given` has all arguments by parameter.
    """
    first = given_ranks[0] if given_ranks else ANY_RANK
    rule, least = result.rank, int(result.never_scalar)
    verb = name.rpartition(".")[2]
    if verb in _SAME:
        rule = RankRule.FIRST
    elif verb in _SIZED and "dtype" not in given:
        rule = RankRule.SIZE
    elif verb in _MATRIX:
        return Rank(2)
    elif verb in _VECTOR or (verb == "flatten" and len(given) == 1):
        return VECTOR._replace(is_presumed=first.is_presumed)
    elif verb == "stack" and given_ranks and all(rank.is_scalar for rank in given_ranks):
        return VECTOR._replace(is_lone=True)
    elif verb in _LIKE_OTHER and given_ranks:
        return Rank(max(given_ranks[-1].presumed, first.least * (verb == "expand_as")))
    elif verb in ("matmul", "__matmul__", "__rmatmul__") and len(given_ranks) == 2:
        low, high = sorted(rank.least for rank in given_ranks)
        return Rank(high if low > 1 else max(high - 1, 0), any(rank.is_presumed for rank in given_ranks))
    elif verb == "squeeze":
        return Rank(max(first.least - 1, 0) if "dim" in given else 0, first.is_presumed)
    elif verb in ("unbind", "select"):
        return SCALAR if first.is_flat else Rank(max(first.least - 1, 0), first.is_presumed)
    elif verb == "cat" and given_ranks:
        is_flat = all(rank.is_flat for rank in given_ranks)
        return Rank(max(1, min(rank.least for rank in given_ranks)), first.is_presumed, is_flat=is_flat)

    if rule is RankRule.FIRST:
        return first if first.least >= least else Rank(least, first.is_presumed, first.is_lone)
    if rule is RankRule.BROADCAST and given_ranks:
        return _broadcast(given_ranks, least)
    if rule is RankRule.SIZE:
        sizes = next((given[key] for key in _SIZES if key in given), None)
        rank = of_sizes(sizes) if sizes else Rank(least)
        return Rank(*rank[:3]) if verb == "tile" and not first.is_flat else rank  # which keeps the other dimensions
    if rule is RankRule.REDUCED:
        return _reduced(first, given)
    if rule is RankRule.LOSS:
        reduction = constant(given.get("reduction", [NONE])[0])
        return Rank(int(reduction == "none" and (first.least > 1 or first.is_presumed)))
    if rule is RankRule.GROWN:
        return Rank(first.least + 1, first.is_presumed, first.is_lone or not first.least)
    if rule is RankRule.SCALAR and not least:
        return SCALAR
    return Rank(int(rule is RankRule.POSITIVE or least), rule is RankRule.POSITIVE and first.is_presumed)


def _broadcast(given: Sequence[Rank], least: int) -> Rank:
    if len(given) == 1 and given[0].least >= least:
        return given[0]
    least = max(least, *[rank.least for rank in given])
    return Rank(
        least,
        any(rank.is_presumed and rank.least == least for rank in given),
        all(rank.is_lone or not rank.least for rank in given),
        not least and all(rank.is_scalar for rank in given),
        all(rank.is_flat for rank in given),
        all(rank.may_be_number for rank in given),
    )


def of_sizes(sizes: Sequence[Value]) -> Rank:
    only = unwrap(sizes[0]) if len(sizes) == 1 else None
    if isinstance(only, Shape):
        return Rank(only.rank)
    if isinstance(only, Seq):
        if not only.items.exact:
            return NONSCALAR
        sizes = only.items.members
    is_flat = len(sizes) < 2 and (isinstance(only, Seq) or all(isinstance(size, (Const, Number)) for size in sizes))
    return Rank(len(sizes), False, all(constant(size) == 1 for size in sizes), not sizes, is_flat)


def _reduced(rank: Rank, given: Mapping[str, list[Value]]) -> Rank:
    dims = [unwrap(dim) for dim in given.get("dim", ())]
    keeps = constant(given.get("keepdim", [NONE])[0])
    if keeps is True:
        return Rank(rank.least, rank.is_presumed, not dims)
    if len(dims) == 1 and isinstance(dims[0], Seq) and dims[0].items.exact:
        dims = list(dims[0].items.members)
    if not dims or any(dim is NONE or not isinstance(dim, (Const, Number)) for dim in dims):
        return SCALAR if "dim" not in given and not keeps else ANY_RANK
    if rank.is_flat and keeps in (None, False):
        return SCALAR
    least = max(rank.least - len(dims), int(rank.is_presumed and rank.least > 0 and len(dims) == 1))
    return Rank(least, rank.is_presumed and len(dims) == 1)


def of_data(data: Value, depth: int = 0) -> Rank:
    """Work out the rank of `torch.tensor(data)`."""
    data = unwrap(data)
    if isinstance(data, Seq) and depth < 8:
        members = data.items.members
        inner = of_data(members[0], depth + 1) if members else ANY_RANK
        is_lone = data.items.exact and len(members) == 1 and (inner.is_lone or not inner.least)
        is_flat = inner.is_scalar and all(of_data(member, depth + 1).is_scalar for member in members[1:])
        return Rank(inner.least + 1, is_lone=is_lone, is_flat=is_flat)
    if isinstance(data, Tensor):
        return data.rank
    if isinstance(data, (Const, Number)):
        return SCALAR
    if isinstance(data, Array):
        return BATCH._replace(is_flat=data.is_flat)
    return NONSCALAR if isinstance(data, Shape) else ANY_RANK
