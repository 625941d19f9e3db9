"""Kernels that only CUDA has, or only the CPU."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import typeddev as td

pytestmark = pytest.mark.usefixtures("gpus")


@pytest.mark.parametrize(
    ("product", "kernel"),
    [
        (lambda m: m @ m, "addmm_cuda"),
        (lambda m: m @ m[0], "addmv_impl_cuda"),
        (lambda m: m[0].dot(m[0]), "dot"),
        (lambda m: m[None] @ m[None], "baddbmm_cuda"),
    ],
)
def test_a_gpu_cannot_multiply_integer_matrices(product, kernel):
    matrix = torch.eye(2, dtype=torch.long)
    product(matrix)
    with pytest.raises(NotImplementedError, match=f"^\"{kernel}\" not implemented for 'Long'"):
        product(matrix.cuda())


def test_an_empty_integer_product_reaches_no_kernel():
    matrix = torch.eye(2, dtype=torch.long, device="cuda")
    assert (matrix[:0] @ matrix).shape == (0, 2)


def test_dtypes_that_the_cpu_lacks():
    pooled = F.avg_pool3d(torch.ones(1, 2, 2, 2, device="cuda").half(), 2)
    counts = torch.histc(torch.tensor([0, 1, 1], device="cuda"), bins=2)
    assert (pooled.dtype, pooled.is_cuda, pooled.item()) == (torch.float16, True, 1)
    assert (counts.dtype, counts.is_cuda, counts.tolist()) == (torch.long, True, [1, 2])


def test_attention_runs_when_only_a_gpus_kernel_is_allowed():
    x = torch.rand(1, 1, 4, 8, device="cuda")
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        result = F.scaled_dot_product_attention(x, x, x)
        assert not torch.backends.cuda.math_sdp_enabled()
    torch.testing.assert_close(result, F.scaled_dot_product_attention(x, x, x))


def test_an_operation_that_only_cuda_has_is_refused():
    gates = torch.ones(1, 4, device="cuda")
    with pytest.raises(td.SimulationError, match="which has no CPU kernel, cannot be simulated"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, gates[:, :1])
