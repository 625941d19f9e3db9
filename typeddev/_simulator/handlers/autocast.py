"""A GPU's autocast, whose lists of operations differ from the CPU's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typeddev._rules import backends
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import Args, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import attach_all, is_gpu, tag_of

__tracebackhide__ = True


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# CUDA's lists. Each has the operations of ATen/autocast_mode.h, then the composites that they decide.
_LOWER = _names(
    """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution prelu
    addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention
    lstm gru rnn_tanh rnn_relu
    """
)
_FLOAT32 = _names(
    """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss
    cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d _upsample_nearest_exact1d
    upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
    pairwise_distance mvlgamma special_multigammaln trapz trapezoid cumulative_trapezoid trace
    """
)
_FLOAT32_UNLESS_TOLD = _names(
    """
    prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm
    """
)
_WIDEST = _names(
    """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
    """
)
# Operations that pass their work to another, and so follow its policy on every backend.
_ALIASES = {
    **dict.fromkeys(("__matmul__", "linalg_matmul"), "matmul"),
    **dict.fromkeys(("nll_loss_nd", "cross_entropy_loss"), "nll_loss"),
    **{f"special_{name}": name for name in ("erfinv", "expm1", "log1p", "logsumexp", "softmax", "log_softmax")},
    **{f"arc{name}": f"a{name}" for name in ("cos", "sin", "tan2")},
    "square": "pow",
    "linalg_norm": "linalg_vector_norm",
    "inner": "tensordot",
}
_UNSAFE = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
    "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss on the values before the sigmoid"
)


@functools.cache
def _policies(kind: str) -> dict[str, str]:
    """Map ATen's names of operations to torch's names for their autocast policies."""
    if kind == "cuda":
        lists = {"lower_precision_fp": _LOWER, "fp32": _FLOAT32, "fp32_set_opt_dtype": _FLOAT32_UNLESS_TOLD}
        lists |= {"promote": _WIDEST, "banned": _names("binary_cross_entropy")}
        policies = {name: policy for policy, names in lists.items() for name in names}
    else:
        operators = backends.get(kind, torch.__version__).autocast
        policies = {name.removeprefix("aten::").partition(".")[0]: policy for name, policy in operators.items()}
    return policies | {alias: policies[name] for alias, name in _ALIASES.items() if name in policies}


def is_on() -> bool:
    kind = machines[-1].kind if machines else "cuda"
    # The first test is far quicker, but torch leaves MPS out of it.
    return (kind != "cuda" or torch._C._is_any_autocast_enabled()) and torch.is_autocast_enabled(kind)


def call(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Run an operation on a GPU while some autocast may be on. The CPU's must leave it alone."""
    on_cpu = torch.is_autocast_enabled("cpu")
    torch.set_autocast_enabled("cpu", False)
    try:
        if is_on() and kwargs.get("out") is None:
            return _call_cast(op, args, kwargs)
        return op.func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", on_cpu)


def _call_cast(op: Op, args: Args, kwargs: Kwargs) -> Any:
    def run(cast: Callable[[Tensor], Tensor]) -> Any:
        return op.func(*_map(args, cast), **{name: _map(value, cast) for name, value in kwargs.items()})

    kind = machines[-1].kind
    policy = _policies(kind).get(op.base, "")
    if policy == "lower_precision_fp":
        # Tensor cores round their inputs and results but sum in float32, which most CPUs also do far faster.
        lower = torch.get_autocast_dtype(kind)
        result = run(lambda tensor: _converted(_converted(tensor, lower), torch.float32))
        return _narrow(result, lower)
    if policy == "fp32" or (policy.startswith("fp32") and not _names_dtype(args, kwargs)):
        return run(lambda tensor: _converted(tensor, torch.float32))
    if policy == "promote" and any(
        t.dtype is torch.float32 and _is_eligible(t) for t in tensors_in((args, [*kwargs.values()]))
    ):
        return run(lambda tensor: _converted(tensor, torch.float32))
    if policy == "banned":
        raise RuntimeError(_UNSAFE)
    return op.func(*args, **kwargs)


def lowered(value: Any) -> Any:
    """Return the tensors as autocast would hand them to an operation that it runs in the lower precision."""
    return _map(value, lambda tensor: _converted(tensor, torch.get_autocast_dtype(machines[-1].kind)))


def _names_dtype(args: Args, kwargs: Kwargs) -> bool:
    return any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))


def _is_eligible(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype is not torch.float64 and is_gpu(tag_of(tensor).device)


def _converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    tag, result = tag_of(tensor), tensor.to(dtype)
    attach_all(result, tag.device, tag.made, tag.history)
    return result


def _map(value: Any, cast: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, Tensor):
        return cast(value) if _is_eligible(value) else value
    if type(value) in (list, tuple):
        return type(value)(_map(member, cast) for member in value)
    return value


def _narrow(result: Any, dtype: torch.dtype) -> Any:
    if isinstance(result, tuple):
        return tuple(_narrow(member, dtype) for member in result)
    return result.to(dtype) if isinstance(result, Tensor) and result.dtype is torch.float32 else result
