"""Which tensors hold truth values. Indexing by such a mask waits, and indexing by positions does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from typeddev._checker.domain import lattice, qualnames
from typeddev._checker.domain.values import (
    DTYPE,
    UNKNOWN,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)

_BOOL = qualnames.dtype("bool")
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


def of_comparison(node: ast.Compare, operands: Sequence[Value], result: Value) -> Value:
    """Give the result of a comparison its dtype."""
    if not isinstance(node.ops[-1], _EQUALITY_AND_ORDER):
        return result
    if result is UNKNOWN:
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
