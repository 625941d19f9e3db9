"""Which of NumPy's results are arrays with dimensions, and their dtypes. Its stub says what must be on the CPU."""

from __future__ import annotations

import ast

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.values import (
    DTYPE,
    NUMBER,
    UNKNOWN,
    Args,
    Array,
    DType,
    Seq,
    Shape,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stubbed
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import dtypes
from typeddev._checker.source import syntax

MODELS = Models()
_MAKING = "zeros ones full eye arange linspace logspace interp empty random.rand random.randn"
_FLOATING = "zeros ones eye linspace logspace interp empty random.rand random.randn float64"
_SHAPE_KEEPING = "array asarray asanyarray ascontiguousarray exp log sqrt abs sin cos tanh clip copy float32 float64"
_ON_NUMBERS = "abs ceil clip cos exp floor log log10 log1p log2 maximum minimum power prod sin sqrt tan tanh"
_ALWAYS_ARRAYS = (
    "concatenate stack vstack hstack dstack column_stack append unique sort tile outer bincount cumsum repeat"
)


@MODELS.family(r"numpy\..*")
def _numpy(run: Run, name: str, args: Args) -> Value:
    verb = name.removeprefix("numpy.")
    if verb in _MAKING.split():
        is_scalar = not args.values or (verb in ("zeros", "ones", "empty") and _is_empty(args.values[0]))
        return UNKNOWN if is_scalar else Array(_dtype(run, verb, args))
    result = stubbed.call(run, name, args)
    if run.symbols.stubs.find(run.frame.scope.file, name) is None:
        return result
    first = unwrap(args.get(0) or UNKNOWN)
    keeps_shape = verb in _SHAPE_KEEPING.split() or verb.endswith("_like")
    is_array = isinstance(first, (Array, Seq))
    if verb in _ALWAYS_ARRAYS.split() or (keeps_shape and is_array):
        return Array(_dtype(run, verb, args))
    is_of_numbers = all(containers.is_numeric(each) or isinstance(each, Shape) for each in args.all())
    return NUMBER if is_of_numbers and verb in _ON_NUMBERS.split() else UNKNOWN


def _dtype(run: Run, verb: str, args: Args) -> DType:
    """NumPy makes float64 unless it is told otherwise, and keeps it."""
    asked = dtypes.of_argument(args.get(1 if verb in ("zeros", "ones", "empty", "array", "asarray") else None, "dtype"))
    if asked or args.more_keywords or verb == "float32":
        return asked or DTYPE
    if verb in _FLOATING.split():
        return qualnames.dtype("float64")
    given = [unwrap(value) for value in args.values[: 2 if verb == "append" else 1]]
    flat = [each for value in given for each in (value.items.members if isinstance(value, Seq) else (value,))]
    if verb in ("array", "asarray") and flat and all(isinstance(constant(each), float) for each in flat):
        return qualnames.dtype("float64")
    if isinstance(mapped := syntax.argument(args.node, 0), ast.ListComp) and not any(map(containers.is_numeric, flat)):
        with run.muting():
            flat = [run.eval(mapped.generators[0].iter)]  # a function of floats presumably gives floats
    return next((each.dtype for each in flat if isinstance(each, Array) and dtypes.is_wide(each.dtype)), DTYPE)


def _is_empty(size: Value) -> bool:
    return isinstance(size, Seq) and not size.items.members
