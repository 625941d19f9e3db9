"""Other array libraries: NumPy and its users need the CPU, and einops keeps the device."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import containers, layers, library, meeting
from typeddev._checker.values import ARRAY, UNKNOWN, Args, Opaque, Seq, Tensor, Value, as_tensor, constant, plain
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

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
_MAKING = "zeros ones full eye arange linspace empty random.rand random.randn"
_SHAPE_KEEPING = "array asarray asanyarray ascontiguousarray exp log sqrt abs sin cos tanh clip copy float32 float64"
_ALWAYS_ARRAYS = (
    "concatenate stack vstack hstack dstack column_stack append unique sort tile outer bincount cumsum repeat"
)


@library.models(*(f"numpy.{name}" for name in f"{CONVERTING} {REDUCING} {_MAKING}".split()))
def _numpy(run: Run, name: str, args: Args) -> Value:
    verb = name.removeprefix("numpy.")
    if verb in _MAKING.split():
        return (
            ARRAY if args.values and not (verb in ("zeros", "ones", "empty") and _is_empty(args.values[0])) else UNKNOWN
        )
    _convert(run, f'"np.{verb}"', args, only_lists=verb in REDUCING.split())
    first = plain(args.get(0) or UNKNOWN)
    keeps_shape = verb in _SHAPE_KEEPING.split() or verb.endswith("_like")
    is_array = first is ARRAY or isinstance(first, Seq)
    return ARRAY if verb in _ALWAYS_ARRAYS.split() or (keeps_shape and is_array) else UNKNOWN


def _is_empty(size: Value) -> bool:
    return isinstance(size, Seq) and not size.items.members


@library.models_family(
    r"sklearn\.metrics\.\w+(_score|_error|_matrix|_report|_curve)|matplotlib\.pyplot\.(plot|imshow|scatter)"
)
def _numpy_user(run: Run, name: str, args: Args) -> Value:
    _convert(run, f'"{name.rpartition(".")[2]}"', args, only_lists=False)
    return UNKNOWN


def _convert(run: Run, what: str, args: Args, only_lists: bool) -> None:
    call = args.node
    nodes = (
        call.args if isinstance(call, ast.Call) and len(call.args) == len(args.values) else [None] * len(args.values)
    )
    for position, (value, node) in enumerate(zip(map(plain, args.values[:2]), nodes, strict=False)):
        if position and not (isinstance(value, Tensor) and value.rank):
            return  # it may be an axis or a count, which a 0-dim tensor can stand for
        if isinstance(value, Seq):
            tensors = filter(None, (_sure_tensor(plain(member)) for member in value.items.members))
            if any(meeting.need_cpu(run, call, what, tensor) for tensor in tensors):
                return
        elif not only_lists and (tensor := _sure_tensor(value)) and meeting.need_cpu(run, call, what, tensor, node):
            return


def _sure_tensor(value: Value) -> Tensor | None:
    return as_tensor(value) if isinstance(value, Tensor) or (isinstance(value, Opaque) and value.is_proven) else None


@library.models("einops.rearrange", "einops.repeat", "einops.reduce", "einops.einsum", "einops.pack")
def _einops(run: Run, name: str, args: Args) -> Value:
    verb = name.rpartition(".")[2]
    inputs = args.values[:-1] if verb == "einsum" else args.values[:1]
    members = [m for v in map(plain, inputs) for m in (containers.members(v).members if isinstance(v, Seq) else (v,))]
    role = Role.CPU_SCALAR if verb == "einsum" else Role.SAME
    operands = [(role, tensor) for member in members if (tensor := as_tensor(member))]
    if not operands or args.more is not None:
        return UNKNOWN
    pattern = constant(args.values[-1] if verb == "einsum" else args.get(1, "pattern"))
    rank = _rank(pattern.rpartition("->")[2]) if isinstance(pattern, str) else 0
    result = meeting.meet(run, args.node, f'"{verb}"', operands).ranked(rank)
    return Seq((result.ranked(1), UNKNOWN), True, "tuple") if verb == "pack" else result


def _rank(axes: str) -> int:
    rank = depth = 0
    for token in axes.replace("(", " ( ").replace(")", " ) ").split():
        rank += depth == 0 and token != "..."
        depth += (token == "(") - (token == ")")
    return rank


@library.models("einops.unpack")
def _unpack(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0) or UNKNOWN)
    return Seq((tensor.ranked(0),), False) if tensor else UNKNOWN


@library.models_family(r"einops\.layers\.torch\.(Rearrange|Reduce)")
def _einops_layer(run: Run, name: str, args: Args) -> Value:
    return layers.construct(run, "Flatten", Args(args.node, []))  # which likewise has no tensors of its own
