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
    Array,
    Const,
    DeviceValue,
    DType,
    Instance,
    Number,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree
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
_PYTHON_AND_NUMPY = {
    **dict.fromkeys(("float", "numpy.float64", "numpy.double"), "float64"),
    **dict.fromkeys(("complex", "numpy.complex128"), "complex128"),
}
_COMPRESSING = ("to_sparse_csr", "to_sparse_csc", "to_sparse_bsr", "to_sparse_bsc")
_MODULE_CASTS = ("to", "type", "double", "float", "half", "bfloat16")
# Their results are truth values, indices or counts, whatever they are given.
_NOT_FLOATING = re.compile(
    r"_*(eq|ne|[lg][te]|is\w+|arg\w+|logical_\w+|greater\w*|less\w*|not_equal|any|all|nonzero|count_nonzero|bucketize"
    r"|searchsorted|multinomial|one_hot|signbit)_*"
)


def of_argument(value: Value | None) -> DType | None:
    """Return what a `dtype=` asks for, or None if it asks for nothing."""
    if value is None or value is NONE:
        return None
    value = unwrap(value)
    if isinstance(value, Untyped):
        value.is_dtype = True
    if isinstance(value, Ref) and value.name in _PYTHON_AND_NUMPY:
        return qualnames.dtype(_PYTHON_AND_NUMPY[value.name])
    if constant(value) in ("float64", "double"):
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
        if isinstance(value, Ref) and value.name in _PYTHON_AND_NUMPY:
            return qualnames.dtype(_PYTHON_AND_NUMPY[value.name])
        if isinstance(value, (DType, Tensor)):
            return value if isinstance(value, DType) else value.dtype
        if not isinstance(value, (DeviceValue, Const, Number)) and not getattr(value, "names_device", False):
            return DTYPE
    return DTYPE if args.more or args.more_keywords else before


def of_result(run: Run, name: str, args: Args, operands: Sequence[Tensor], result: Tensor, what: str) -> Tensor:
    """Return the first result of an operation, with its dtype. What makes a wide dtype must be where there is one."""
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


def of_arrays(symbol: str, a: Value, b: Value) -> DType:
    """Give the dtype of an operator's result, where an operand is a NumPy array."""
    known = [each.dtype for each in (a, b) if isinstance(each, Array)]
    if symbol in ("<", "<=", ">", ">=", "==", "!="):
        return DTYPE
    if wide := next(filter(is_wide, known), None):
        return wide
    kinds = {type(constant(each)) for each in (a, b) if not isinstance(each, Array)}
    if known and all(set(each.names) == {"int64"} for each in known) and kinds <= {int, float}:
        return qualnames.dtype("float64" if symbol == "/" or float in kinds else "int64")
    return DTYPE


def cast_module(run: Run, module: Instance, name: str, args: Args) -> None:
    """Follow what a module's method does to the dtype of its parameters, once it has moved them."""
    if name in _MODULE_CASTS:
        kept = DType({})
        dtype = qualnames.dtype(_CASTS[name]) if name in _CASTS else after_move(kept, name, args)
        cast_parameters(run, module, args.node, f'".{name}()"', None if dtype is kept else dtype)


def cast_parameters(run: Run, module: Instance, node: Located, what: str, dtype: DType | None) -> None:
    """Give a module's parameters a dtype, or leave them theirs, and require that their device has it."""
    parameters = module_tree.own_parameters(module)
    for parameter in parameters:
        if dtype and (is_wide(dtype) or is_wide(parameter.tensor.dtype)):
            run.heap.write(parameter.cell, 0, parameter.tensor.typed(dtype))
    if wide := next((each.tensor for each in parameters if is_wide(each.tensor.dtype)), None):
        check(run, node, what, wide)


def is_wide(dtype: DType) -> bool:
    return not _WIDE.isdisjoint(dtype.names)


def check(run: Run, node: Located, what: str, tensor: Tensor) -> None:
    if tensor.device is not CPU and is_wide(tensor.dtype) and "TypeError" not in run.caught:
        message = f"{what} puts {min(_WIDE.intersection(tensor.dtype.names))} on {{0}}, and MPS lacks that dtype"
        require.record(run, Rule.SUPPORTED, node, message, [Operand(Role.SAME, tensor)], lacks="dtype")
    elif tensor.device is not CPU and not run.caught and len(tensor.dtype.names) == 1:
        [(name, conditions)] = tensor.dtype.names.items()
        if name.startswith("float8") and not conditions:
            message = f"{what} puts {name} on {{0}}, and MPS has no kernels for that dtype"
            require.record(run, Rule.SUPPORTED, node, message, [Operand(Role.SAME, tensor)], lacks="kernel")


def check_kernel(run: Run, args: Args, name: str, what: str, tensor: Tensor) -> None:
    if tensor.device is CPU or run.caught:
        return
    release = run.symbols.names.imports.torch_release()
    operator_name = _operator_reached(name, args)
    is_missing = operator_name and operator_name in backends.get("mps", release).missing_operators
    if lack := f'MPS has no kernel for "{operator_name}"' if is_missing else _lack(name, release):
        message = f"{what} runs on {{0}}, and {lack}"
        require.record(run, Rule.SUPPORTED, args.node, message, [Operand(Role.SAME, tensor)], lacks="kernel")


def _operator_reached(name: str, args: Args) -> str | None:
    """Name the operator that this call needs, for operations of which other calls need none."""
    verb = name.rpartition(".")[2]
    if verb in _COMPRESSING:  # a tensor that has the layout already is returned as it is, but MPS has none such
        return f"aten::_{verb}"
    if verb == "adaptive_avg_pool3d":  # an output of one element is a mean
        size = unwrap(args.get(1, "output_size") or NONE)
        sides = [constant(each) for each in (size.items.members if isinstance(size, Seq) else (size,))]
        return "aten::_adaptive_avg_pool3d" if any(isinstance(side, int) and side > 1 for side in sides) else None
    return None


@cache
def _lack(name: str, release: str | None) -> str:
    if name.rpartition(".")[2] in _CASTS:
        return ""  # its result's dtype tells
    mps = backends.get("mps", release)
    if operator_name := mps.missing_kernel(name):
        return f'MPS has no kernel for "{operator_name}"'
    return f"MPS lacks {dtype}, in which it computes" if (dtype := mps.missing_dtype(name)) else ""
