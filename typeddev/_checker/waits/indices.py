"""Which tensors are masks and which are positions. Indexing waits for a mask, and for a position that is 0-dim."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from typeddev._checker.domain import lattice, qualnames
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.dimensions import VECTOR, Rank
from typeddev._checker.domain.values import (
    DTYPE,
    UNKNOWN,
    DType,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)

_BOOL = qualnames.dtype("bool")
_LONG = qualnames.dtype("int64")
_ROWS = DType(_LONG.names)  # of the result of `nonzero`, which has exactly two dimensions
_POSITIONS = re.compile(r"arange|arg(max|min|sort)|rand(perm|int)|multinomial|searchsorted|bucketize")
_TESTS = re.compile(
    r"eq|ne|[lg][te]|greater(_equal)?|less(_equal)?|not_equal|is(nan|(pos|neg)?inf|finite|close|in|real)"
    r"|logical_\w+|any|all|signbit|bool"
)
_KEEP_THE_DTYPE = re.compile(
    r"(view|reshape|expand)(_as)?|(un)?(squeeze|flatten)|(repeat|index_select|gather|scatter|masked_fill|fill)_?"
    r"|clone|detach|contiguous|permute|transpose|t|flip|roll|tri[lu]|tile|narrow|pad|cat|stack|repeat_interleave"
    r"|(zeros|ones|empty|full)_like|new_(zeros|ones|empty|full)|bitwise_(and|or|xor|not)|broadcast_to|movedim"
)
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Mult, ast.Add)
_EQUALITY_AND_ORDER = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def is_mask(value: Value) -> bool:
    """Tell whether a value, if it is a tensor, is known to hold truth values on some path."""
    value = unwrap(value)
    if isinstance(value, Seq):
        return any(map(is_mask, value.items.members))
    if isinstance(value, Tensor):
        return not value.dtype.names.keys().isdisjoint(("bool", "uint8"))
    return isinstance(value, Untyped) and _BOOL in value.parts


def is_positions(value: Value) -> bool:
    """Tell whether a tensor is known to hold integers."""
    held = unwrap(value)
    return isinstance(held, Tensor) and not held.dtype.names.keys().isdisjoint(("int64", "long", "int32", "int"))


def turns(value: Value) -> Value:
    """Give what a loop runs over, with the rows of `nonzero` as vectors, whose items are then known to be 0-dim."""
    if isinstance(value, Tensor) and value.dtype is _ROWS and value.rank.least == 2:
        return Seq((value.shaped(VECTOR),), False, "")
    return value


def of_inversion(result: Value) -> Value:
    """Give the result of `~` its dtype. Only an inverted mask is of use as an index."""
    return _marked(result, True)


def of_comparison(node: ast.Compare, operands: Sequence[Value], result: Value) -> Value:
    """Give the result of a comparison its dtype."""
    if not isinstance(node.ops[-1], _EQUALITY_AND_ORDER):
        return result
    tensors = [each for each in map(unwrap, operands) if isinstance(each, Tensor) or getattr(each, "is_tensor", False)]
    if len(tensors) == 1 and isinstance(tensors[0], Tensor) and tensors[0].device is CPU:
        result = tensors[0]  # nothing shows that the other operand is more than a number
    elif result is UNKNOWN:
        placed = (each for each in map(unwrap, operands) if type(each) is Untyped and lattice.evidence(each.device))
        result = next(placed, result)
    return _marked(result, True)


def of_operator(op: ast.operator, operands: Sequence[Value], result: Value) -> Value:
    """Give the result of a binary operator its dtype."""
    is_logical = isinstance(op, (ast.BitAnd, ast.BitOr, ast.BitXor)) and any(map(is_mask, operands))
    return _marked(result, is_logical or (isinstance(op, _LOGICAL) and all(map(is_mask, operands))))


def of_call(verb: str, first: Value, names_dtype: bool, result: Value) -> Value:
    """Give the result of one of torch's operations its dtype. `first` is its receiver or its first argument."""
    if _TESTS.fullmatch(verb) or (_KEEP_THE_DTYPE.fullmatch(verb) and is_mask(first) and not names_dtype):
        return _marked(result, True)
    if isinstance(result, Tensor) and verb in ("nonzero", "argwhere"):
        return result.shaped(Rank(2)).typed(_ROWS)
    is_kept = _KEEP_THE_DTYPE.fullmatch(verb) and is_positions(first)
    if isinstance(result, Tensor) and not names_dtype and (is_kept or _POSITIONS.fullmatch(verb)):
        return result.typed(_LONG)
    if verb in ("float", "double", "half", "bfloat16") and isinstance(result, Untyped):
        return _marked(result, False)
    return result


def _marked(value: Value, holds_truths: bool) -> Value:
    held = unwrap(value)
    if is_mask(held) == holds_truths:
        return value
    if (isinstance(held, Tensor) or getattr(held, "used_as_tensor", False)) and (tensor := as_tensor(held)):
        return tensor.typed(_BOOL if holds_truths else DTYPE)
    if type(held) is not Untyped:
        return value
    marked = Untyped(held.name, held.device, held.origin)
    marked.parts.update({_BOOL: UNKNOWN} if holds_truths else {})
    return marked
