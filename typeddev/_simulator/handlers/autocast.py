"""CUDA's autocast, whose lists of operations differ from the CPU's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.op import Args, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import attach_all, is_gpu, tag_of

__tracebackhide__ = True


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each list has the operations of ATen/autocast_mode.h, then their aliases and the composites that they decide.
_LOWER = _names(
    """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution prelu
    addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention
    __matmul__ linalg_matmul lstm gru rnn_tanh rnn_relu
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
    arccos arcsin square special_erfinv special_expm1 special_log1p special_logsumexp nll_loss_nd cross_entropy_loss
    pairwise_distance mvlgamma special_multigammaln trapz trapezoid cumulative_trapezoid trace
    """
)
_FLOAT32_UNLESS_TOLD = _names(
    """
    prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm
    linalg_norm special_softmax special_log_softmax
    """
)
_WIDEST = _names(
    """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
    arctan2 inner
    """
)
_UNSAFE = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
    "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss on the values before the sigmoid"
)


def call(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Run an operation on a GPU while some autocast is on. The CPU's must leave it alone."""
    on_cpu = torch.is_autocast_enabled("cpu")
    torch.set_autocast_enabled("cpu", False)
    try:
        if torch.is_autocast_enabled("cuda") and kwargs.get("out") is None:
            return _call_cast(op, args, kwargs)
        return op.func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", on_cpu)


def _call_cast(op: Op, args: Args, kwargs: Kwargs) -> Any:
    def run(cast: Callable[[Tensor], Tensor]) -> Any:
        return op.func(*_map(args, cast), **{name: _map(value, cast) for name, value in kwargs.items()})

    base = op.base
    if base in _LOWER:
        # Tensor cores round their inputs and results but sum in float32, which most CPUs also do far faster.
        lower = torch.get_autocast_dtype("cuda")
        result = run(lambda tensor: _converted(_converted(tensor, lower), torch.float32))
        return _narrow(result, lower)
    if base in _FLOAT32 or (base in _FLOAT32_UNLESS_TOLD and not _names_dtype(args, kwargs)):
        return run(lambda tensor: _converted(tensor, torch.float32))
    if base in _WIDEST and any(
        t.dtype is torch.float32 and _is_eligible(t) for t in tensors_in((args, [*kwargs.values()]))
    ):
        return run(lambda tensor: _converted(tensor, torch.float32))
    if base == "binary_cross_entropy":
        raise RuntimeError(_UNSAFE)
    return op.func(*args, **kwargs)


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
