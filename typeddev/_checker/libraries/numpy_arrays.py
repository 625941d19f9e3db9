"""NumPy needs its arguments on the CPU."""

from __future__ import annotations

import ast

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.values import (
    DTYPE,
    UNKNOWN,
    Args,
    Array,
    DType,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import dtypes
from typeddev._checker.source import syntax

MODELS = Models()
# These convert their arguments. Others, such as np.shape and np.reshape, may call the tensor's own methods instead.
CONVERTING = """array asarray asanyarray ascontiguousarray abs absolute add allclose angle append arccos arcsin arctan
arctan2 argmax argmin argpartition argsort argwhere around atleast_1d atleast_2d average bincount ceil clip column_stack
convolve copy corrcoef cos cosh count_nonzero cov cross cumprod cumsum deg2rad delete diag diff digitize divide dot
dstack equal exp expm1 float32 float64 floor gradient histogram hstack hypot inner int32 int64 intersect1d
isclose isfinite isin isinf isnan kron log log10 log1p log2 logical_and logical_not logical_or matmul maximum median
meshgrid minimum multiply nan_to_num nanmax nanmean nanmin nanstd nansum ones_like outer percentile power quantile
rad2deg ravel repeat roll round searchsorted sign sin sort sqrt square stack subtract tan tanh tensordot tile trace
transpose tril triu uint8 union1d unique vstack where zeros_like linalg.det linalg.eig linalg.eigh linalg.inv
linalg.norm linalg.pinv linalg.solve linalg.svd fft.fft fft.fft2 fft.fftshift fft.rfft"""
# These convert a list, but given a tensor call its method of the same name.
REDUCING = "concatenate mean sum prod std var min max amin amax"
_MAKING = "zeros ones full eye arange linspace logspace interp empty random.rand random.randn"
_FLOATING = "zeros ones eye linspace logspace interp empty random.rand random.randn float64"
_SHAPE_KEEPING = "array asarray asanyarray ascontiguousarray exp log sqrt abs sin cos tanh clip copy float32 float64"
_ALWAYS_ARRAYS = (
    "concatenate stack vstack hstack dstack column_stack append unique sort tile outer bincount cumsum repeat"
)


@MODELS.functions(*(f"numpy.{name}" for name in f"{CONVERTING} {REDUCING} {_MAKING}".split()))
def _numpy(run: Run, name: str, args: Args) -> Value:
    verb = name.removeprefix("numpy.")
    if verb in _MAKING.split():
        is_scalar = not args.values or (verb in ("zeros", "ones", "empty") and _is_empty(args.values[0]))
        return UNKNOWN if is_scalar else Array(_dtype(run, verb, args))
    _convert(run, f'"np.{verb}"', args, only_lists=verb in REDUCING.split())
    first = unwrap(args.get(0) or UNKNOWN)
    keeps_shape = verb in _SHAPE_KEEPING.split() or verb.endswith("_like")
    is_array = isinstance(first, (Array, Seq))
    if verb in _ALWAYS_ARRAYS.split() or (keeps_shape and is_array):
        return Array(_dtype(run, verb, args))
    return UNKNOWN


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


def _convert(run: Run, what: str, args: Args, only_lists: bool) -> None:
    call = args.node
    nodes = (
        call.args if isinstance(call, ast.Call) and len(call.args) == len(args.values) else [None] * len(args.values)
    )
    for position, (value, node) in enumerate(zip(map(unwrap, args.values[:2]), nodes, strict=False)):
        if position and not (isinstance(value, Tensor) and value.rank.least):
            return  # it may be an axis or a count, which a 0-dim tensor can stand for
        if isinstance(value, Seq):
            tensors = filter(None, (_sure_tensor(unwrap(member)) for member in value.items.members))
            if not all(require.on_cpu(run, call, what, tensor) for tensor in tensors):
                return
        elif not only_lists and (tensor := _sure_tensor(value)) and not require.on_cpu(run, call, what, tensor, node):
            return


def _sure_tensor(value: Value) -> Tensor | None:
    return (
        as_tensor(value) if isinstance(value, Tensor) or (isinstance(value, Untyped) and value.used_as_tensor) else None
    )
