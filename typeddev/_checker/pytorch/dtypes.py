"""The dtypes of results, as far as a backend may lack them, and the obligations that follow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.values import (
    DTYPE,
    NONE,
    Args,
    Const,
    DeviceValue,
    DType,
    Number,
    Ref,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.source.syntax import Located
from typeddev._rules import backends
from typeddev._rules.model import Role

_WIDE = frozenset({"float64", "complex128"})
_CASTS = {
    **{name: name for name in ("bool", "bfloat16")},
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "cdouble": "complex128",
    "cfloat": "complex64",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
}
# Their results are truth values, indices or counts, whatever they are given.
_NOT_FLOATING = re.compile(
    r"_*(eq|ne|[lg][te]|is\w+|arg\w+|logical_\w+|greater\w*|less\w*|not_equal|any|all|nonzero|count_nonzero|bucketize"
    r"|searchsorted|multinomial|one_hot|signbit)_*"
)


def of_argument(value: Value | None) -> DType | None:
    """What a `dtype=` asks for; None if it asks for nothing."""
    if value is None or value is NONE:
        return None
    value = unwrap(value)
    if isinstance(value, Untyped):
        value.is_dtype = True
    if isinstance(value, Ref) and value.name in ("float", "numpy.float64", "numpy.double"):
        return qualnames.dtype("float64")
    return value if isinstance(value, DType) else DTYPE


def after_move(before: DType, name: str, args: Args) -> DType:
    if asked := of_argument(args.keywords.get("dtype")):
        return asked
    if name in ("cpu", "cuda", "xpu"):
        return before
    for value in map(unwrap, args.values[:2]):
        if (value.name if isinstance(value, Ref) else str(constant(value))).endswith(".DoubleTensor"):
            return qualnames.dtype("float64")
        if isinstance(value, (DType, Tensor)):
            return value if isinstance(value, DType) else value.dtype
        if not isinstance(value, (DeviceValue, Const, Number)) and not getattr(value, "names_device", False):
            return DTYPE
    return DTYPE if args.more or args.more_keywords else before


def of_result(run: Run, name: str, args: Args, operands: Sequence[Tensor], result: Tensor, what: str) -> Tensor:
    """The first result of an operation, with its dtype. What makes a wide dtype must be where there is one."""
    verb = name.rpartition(".")[2]
    asked = qualnames.dtype(_CASTS[verb]) if verb in _CASTS else of_argument(args.keywords.get("dtype"))
    if asked:
        result = result.typed(asked)
        check(run, args.node, what, result)
    elif wide := [each for each in operands if each.dtype.names and is_wide(each.dtype)]:
        is_promoted = wide[0] is operands[0] or wide[0].rank.least  # a 0-dim operand does not widen the others
        if is_promoted and not args.more_keywords and not _NOT_FLOATING.fullmatch(verb):
            result = result.typed(wide[0].dtype)
            if all(result.device is not each.device for each in wide):
                check(run, args.node, what, result)
    return result


def is_wide(dtype: DType) -> bool:
    return not _WIDE.isdisjoint(dtype.names)


def check(run: Run, node: Located, what: str, tensor: Tensor) -> None:
    if tensor.device is not CPU and is_wide(tensor.dtype) and "TypeError" not in run.caught:
        message = f"{what} puts {min(_WIDE.intersection(tensor.dtype.names))} on {{0}}, and MPS lacks that dtype"
        require.record(run, Rule.SUPPORTED, node, message, [Operand(Role.SAME, tensor)], lacks="dtype")


def check_kernel(run: Run, node: Located, name: str, what: str, tensor: Tensor) -> None:
    if tensor.device is not CPU and not run.caught and (lack := _lack(name, run.symbols.names.imports.torch_release())):
        require.record(
            run, Rule.SUPPORTED, node, f"{what} runs on {{0}}, and {lack}", [Operand(Role.SAME, tensor)], lacks="kernel"
        )


@cache
def _lack(name: str, release: str | None) -> str:
    if name.rpartition(".")[2] in _CASTS:
        return ""  # its result's dtype tells
    mps = backends.get("mps", release)
    if operator_name := mps.missing_kernel(name):
        return f'MPS has no kernel for "{operator_name}"'
    return f"MPS lacks {dtype}, in which it computes" if (dtype := mps.missing_dtype(name)) else ""
