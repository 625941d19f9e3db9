"""Which of NumPy's results are numbers or arrays, and their dtypes. Its stub says what must be on the CPU."""

from __future__ import annotations

import ast

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.values import (
    DTYPE,
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Array,
    Const,
    DType,
    Instance,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Value,
    constant,
    is_flat,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stubbed
from typeddev._checker.objects import containers, unseen
from typeddev._checker.pytorch import dtypes
from typeddev._checker.source import syntax

MODELS = Models()
_OF_SIZES = ["zeros", "ones", "empty", "eye", "identity", "random.rand", "random.randn"]  # a tensor is read as a number
_OF_BOUNDS = ["full", "arange", "linspace", "logspace", "geomspace"]
_FLOATING = [*_OF_SIZES, "linspace", "logspace", "geomspace", "interp", "float64"]
_ELEMENTWISE = str.split(
    """abs absolute arccos arcsin arctan arctan2 ceil clip cos cosh deg2rad exp exp2 expm1 floor hypot isfinite
    isinf isnan log log10 log1p log2 maximum minimum power rad2deg round sign sin sinh sqrt square tan tanh"""
)
_CASTS = ["float32", "float64", "int32", "int64", "uint8"]
_SHAPE_KEEPING = [*_ELEMENTWISE, *_CASTS, "array", "asarray", "asanyarray", "ascontiguousarray", "copy", "argsort"]
_REDUCING = ["amax", "amin", "max", "mean", "median", "min", "prod", "std", "sum", "var", "argmax", "argmin"]
_ALWAYS_ARRAYS = str.split(
    """concatenate stack vstack hstack dstack column_stack append unique sort tile outer bincount cumsum repeat
    flatnonzero setdiff1d delete pad"""
)
_SEVERAL_ARRAYS = str.split("split array_split hsplit vsplit meshgrid nonzero triu_indices tril_indices histogram")
_KEEPING_ROWS = [*_SHAPE_KEEPING, "sort", "cumsum", "unique", "flatnonzero", "zeros_like", "ones_like"]
_ROW_OF_NUMBERS = [*_OF_BOUNDS, "zeros", "ones", "empty"]
_DTYPE_AT = {
    **dict.fromkeys(("zeros", "ones", "empty", "identity", "zeros_like", "ones_like", "empty_like"), 1),
    **dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray"), 1),
    "full": 2,
    "full_like": 2,
    "cumsum": 2,
    "arange": 3,
    "eye": 3,
    "linspace": 5,
}
# The random draws, each with the position of its `size`. These give float64, and the next give integers.
_REAL_DRAWS = {
    **dict.fromkeys(("random", "random_sample", "standard_cauchy", "standard_exponential", "standard_normal"), 0),
    **dict.fromkeys(("chisquare", "exponential", "pareto", "power", "rayleigh", "standard_t", "weibull"), 1),
    **dict.fromkeys(("beta", "gamma", "gumbel", "laplace", "logistic", "lognormal", "normal", "uniform"), 2),
}
_DRAWS = _REAL_DRAWS | {"geometric": 1, "poisson": 1, "binomial": 2, "integers": 2, "randint": 2}


@MODELS.family(r"numpy\..*")
def _numpy(run: Run, name: str, args: Args) -> Value:
    verb = name.removeprefix("numpy.")
    if verb in _OF_SIZES:
        if not args.values:
            return NUMBER if verb.startswith("random.") and args.more is None else UNKNOWN
        return UNKNOWN if _is_empty(args.values[0]) else _array(run, verb, args)
    if verb.startswith("random.") and verb.removeprefix("random.") in _DRAWS:
        return _draw(run, verb.removeprefix("random."), args)
    result, first = stubbed.call(run, name, args), unwrap(args.get(0) or UNKNOWN)
    is_several = verb in _SEVERAL_ARRAYS or (verb == "where" and len(args.all()) == 1)
    if is_several and next(unseen.reached(args.all()), None) is None:
        return Seq((Array(DTYPE, verb != "meshgrid" and is_flat(first)),), False, "")
    if run.symbols.stubs.find(run.frame.scope.file, name) is None:
        _presume_converted(run, verb, args)
        return result
    if verb in (*_ELEMENTWISE, *_CASTS) and all(map(_is_number, args.all())):
        return NUMBER
    if verb == "random.choice" and len(args.all()) == 1 and (_is_number(first) or _are_numbers(first)):
        return NUMBER
    if verb == "random.permutation" or (verb == "random.choice" and (args.get(1, "size") or NONE) is not NONE):
        return Array(DTYPE, is_flat(first) and isinstance(args.get(1, "size") or NUMBER, (Const, Number)))
    if verb in _REDUCING and len(args.all()) == 1 and (isinstance(first, (Array, Shape)) or _are_numbers(first)):
        return NUMBER
    if verb in ("percentile", "quantile") and len(args.all()) == 2 and containers.is_numeric(args.all()[1]):
        return NUMBER
    has_tensors = bool(containers.tensors_in(args.values[:2]))  # some functions then give a tensor
    keeps_shape = (verb in _SHAPE_KEEPING or verb.endswith("_like")) and isinstance(first, (Array, Seq))
    if verb in _ALWAYS_ARRAYS or keeps_shape or (verb in (*_OF_BOUNDS, "interp") and not has_tensors):
        return _array(run, verb, args)
    is_computed = verb in (*_REDUCING, *_ELEMENTWISE, "dot", "matmul", "einsum", "where") and not is_several
    return (
        containers.array_or_number(run) if is_computed and next(unseen.reached(args.all()), None) is None else UNKNOWN
    )


@MODELS.functions("numpy.random.default_rng", "numpy.random.RandomState")
def _generator(run: Run, name: str, args: Args) -> Value:
    return Instance(None, "RandomState")


@MODELS.methods("RandomState")
def _generator_method(run: Run, generator: Instance, name: str, args: Args) -> Value:
    return _numpy(run, f"numpy.random.{name}", args)


def _draw(run: Run, verb: str, args: Args) -> Value:
    _presume_converted(run, f"random.{verb}", args)
    size = args.get(_DRAWS[verb], "size") or NONE
    if args.more is not None or args.more_keywords or _is_empty(size):
        return UNKNOWN
    if size is NONE:
        return NUMBER if all(_is_number(each) or each is NONE for each in args.all()) else UNKNOWN
    is_float64 = verb in _REAL_DRAWS and "dtype" not in args.keywords and len(args.values) <= _DRAWS[verb] + 1
    return Array(qualnames.dtype("float64") if is_float64 else DTYPE, containers.is_numeric(size))


def _presume_converted(run: Run, verb: str, args: Args) -> None:
    """Presume that a NumPy function's arguments are on the CPU.

    A function that the stub lacks may convert any of its arguments.
    """
    for tensor in unseen.reached(args.all()):
        require.presume_on_cpu(run, args.node, f'"np.{verb}"', tensor)


def _array(run: Run, verb: str, args: Args) -> Array:
    given = [each for each in args.values if not isinstance(each, (DType, Ref))]
    if verb in _KEEPING_ROWS:
        is_row = all(map(is_flat, given))
    else:
        is_row = verb in _ROW_OF_NUMBERS and all(map(containers.is_numeric, given))
    is_told = args.more is None and not args.more_keywords and args.keywords.keys() <= {"dtype", "num", "endpoint"}
    return Array(_dtype(run, verb, args), is_row and is_told)


def _dtype(run: Run, verb: str, args: Args) -> DType:
    """Work out the dtype of a NumPy function's result.

    NumPy makes float64 unless it is told otherwise, and keeps it.
    """
    asked = dtypes.of_argument(args.get(_DTYPE_AT.get(verb), "dtype"))
    if asked or args.more_keywords or (verb in _CASTS and verb != "float64"):
        return asked or DTYPE
    if verb in _FLOATING:
        return qualnames.dtype("float64")
    given = [unwrap(value) for value in args.values[: {"append": 2, "arange": 3}.get(verb, 1)]]
    given = args.values[1:2] if verb == "full" else given
    flat = [each for value in given for each in (value.items.members if isinstance(value, Seq) else (value,))]
    if verb in ("array", "asarray", "arange", "full") and flat:
        kinds = {type(constant(each)) for each in flat}
        if kinds <= {int, float} or (verb == "arange" and float in kinds):
            return qualnames.dtype("float64" if float in kinds else "int64")
    mapped = syntax.argument(args.node, 0)
    if isinstance(mapped, ast.ListComp) and not any(map(containers.is_numeric, flat)) and _may_be_float(mapped.elt):
        with run.muting():
            flat = [run.eval(mapped.generators[0].iter)]  # a function of floats presumably gives floats
    if verb in ("argsort", "flatnonzero"):
        return DTYPE
    return next((each.dtype for each in flat if isinstance(each, Array) and dtypes.is_wide(each.dtype)), DTYPE)


def _may_be_float(node: ast.expr) -> bool:
    return isinstance(node, (ast.BinOp, ast.Call, ast.Name))


def _is_number(value: Value) -> bool:
    return containers.is_numeric(value) or isinstance(value, Opaque)


def _are_numbers(value: Value) -> bool:
    return isinstance(value, Seq) and all(map(_is_number, value.items.members))


def _is_empty(size: Value) -> bool:
    return isinstance(size, Seq) and not size.items.members
