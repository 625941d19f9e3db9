"""Kernels that only CUDA has, or only the CPU."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

import typeddev as td

pytestmark = pytest.mark.usefixtures("gpus")


@pytest.mark.parametrize(
    ("product", "kernel"),
    [
        (lambda m: m @ m, "addmm_cuda"),
        (lambda m: m @ m[0], "addmv_impl_cuda"),
        (lambda m: m[0].dot(m[0]), "dot"),
        (lambda m: m[None] @ m[None], "baddbmm_cuda"),
        (lambda m: torch.einsum("...j,j", m, m[0]), "baddbmm_cuda"),
    ],
)
def test_a_gpu_cannot_multiply_integer_matrices(product, kernel):
    matrix = torch.eye(2, dtype=torch.long)
    product(matrix)
    with pytest.raises(NotImplementedError, match=f"^\"{kernel}\" not implemented for 'Long'"):
        product(matrix.cuda())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.max_pool3d(x.long()[None, None], 1), "max_pool3d_with_indices_out_frame.* for 'Long'"),
        (lambda x: F.interpolate(x.byte()[None, None], size=2, mode="bilinear"), "upsample_bilinear2d.* for 'Byte'"),
        (lambda x: torch.tensordot(x.long(), x.long(), 1), "addmm_cuda.* for 'Long'"),
        (lambda x: F.layer_norm(x.bfloat16(), (4,), x[0], x[0]), "expected scalar type BFloat16 but found Float"),
    ],
)
def test_a_dtype_that_only_the_cpu_takes_is_refused(call, message):
    call(torch.ones(4, 4))
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(4, 4, device="cuda"))


def test_a_call_that_skips_the_missing_kernel_is_not_refused():
    x = torch.ones(1, 1, 4, 4, device="cuda", dtype=torch.uint8)
    assert F.interpolate(x, size=4, mode="bilinear").shape == x.shape
    assert torch.tensordot(x.long(), x.long(), 4).item() == 16
    assert torch.einsum("abij->abji", x.to(torch.float8_e4m3fn)).is_cuda
    assert torch.einsum("abij,abij->abij", x.long(), x.long()).is_cuda


@pytest.mark.filterwarnings("ignore:ComplexHalf support")
def test_a_half_precision_transform_needs_a_power_of_two():
    x = torch.ones(3, 6, device="cuda").half()
    assert torch.fft.rfft(x, n=8).shape == (3, 5)
    with pytest.raises(RuntimeError, match=r"powers of two .* size of\[3, 6\]"):
        torch.fft.rfft2(x)


def test_cudnn_has_no_backward_pass_for_a_recurrent_layer_outside_training():
    layer, x = torch.nn.LSTM(2, 2).cuda(), torch.ones(3, 1, 2, device="cuda")
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, torch.tensor([3]))
    for input in (x, packed):
        layer.train()(input)[1][0].sum().backward()
        with pytest.raises(RuntimeError, match=r"^cudnn RNN backward can only be called in training mode"):
            layer.eval()(input)[1][0].sum().backward()
    with torch.backends.cudnn.flags(enabled=False):
        layer(x)[0].sum().backward()


def test_distributions_are_sampled_in_half_precision():
    concentration = torch.ones(3, device="cuda", dtype=torch.half)
    sample = torch.distributions.Dirichlet(concentration, validate_args=False).sample()
    assert (sample.dtype, sample.is_cuda, sample.sum().item()) == (torch.half, True, pytest.approx(1, abs=0.01))


def test_an_empty_integer_product_reaches_no_kernel():
    matrix = torch.eye(2, dtype=torch.long, device="cuda")
    assert (matrix[:0] @ matrix).shape == (0, 2)


def test_dtypes_that_the_cpu_lacks():
    pooled = F.avg_pool3d(torch.ones(1, 2, 2, 2, device="cuda").half(), 2)
    counts = torch.histc(torch.tensor([0, 1, 1], device="cuda"), bins=2)
    assert (pooled.dtype, pooled.is_cuda, pooled.item()) == (torch.float16, True, 1)
    assert (counts.dtype, counts.is_cuda, counts.tolist()) == (torch.long, True, [1, 2])


@pytest.mark.filterwarnings("ignore:ComplexHalf support")
@pytest.mark.parametrize(
    ("dtype", "call", "result"),
    [
        (torch.half, lambda x: F.interpolate(x[None, None], size=2, mode="bicubic", antialias=True), torch.half),
        (torch.bfloat16, lambda x: F.interpolate(x[None, None], size=2, mode="bilinear", antialias=True), None),
        (torch.half, lambda x: torch.stft(x.flatten(), 4, window=x[0], return_complex=True), torch.complex32),
        (torch.half, lambda x: torch.fft.irfft(torch.fft.rfft(x)), None),
        (torch.half, lambda x: F.local_response_norm(x[None, None], 2), None),
        (torch.complex32, lambda x: x.sqrt_(), None),
        (torch.complex32, lambda x: torch.sum(x, 0, out=x.new_empty(0)), None),
        (torch.float8_e4m3fn, lambda x: x.flip(0), None),
    ],
)
@pytest.mark.parametrize("is_opened", [False, True])
def test_a_dtype_that_only_cuda_takes_is_computed_wider(dtype, call, result, is_opened):
    values = torch.arange(16.0).view(4, 4)
    with torch.device("cpu") if is_opened else contextlib.nullcontext():  # any other mode opens Python functions
        got = call(values.to("cuda:1", dtype))
    expected = call(values.to(torch.complex64 if dtype.is_complex else torch.float32))
    assert (got.dtype, got.get_device()) == (result or dtype, 1)
    torch.testing.assert_close(got.cpu().to(expected.dtype), expected, rtol=0.02, atol=0.02)


@pytest.mark.filterwarnings("ignore:ComplexHalf support")
@pytest.mark.parametrize("dtype", [torch.complex32, torch.complex128])
def test_complex_numbers_are_summed_around_nans(dtype):
    x = torch.tensor([[1 + 1j, complex(0, torch.nan), 3 + 1j]], device="cuda:1").to(dtype)
    total, mean = x.nansum(), torch.nanmean(x, dim=1, keepdim=True)
    assert {(result.dtype, result.get_device()) for result in (total, mean)} == {(dtype, 1)}
    assert (total.item(), mean.cfloat().tolist()) == (4 + 2j, [[2 + 1j]])
    with pytest.raises(RuntimeError, match="nansum"):
        x.cpu().nansum()


def test_an_option_that_only_cuda_has_is_refused():
    with pytest.raises(td.SimulationError, match="which the CPU refuses, cannot be simulated"):
        torch.linalg.lu(torch.eye(2, device="cuda"), pivot=False)
    with pytest.raises(RuntimeError, match="LU without pivoting is not implemented on the CPU"):
        torch.linalg.lu(torch.eye(2), pivot=False)


def test_a_gradient_flows_through_the_wider_dtype():
    x = torch.ones(1, 2, 2, 2, device="cuda", dtype=torch.half, requires_grad=True)
    F.avg_pool3d(x, 2).sum().backward()
    assert (x.grad.dtype, x.grad.is_cuda, x.grad.sum().item()) == (torch.half, True, 1)


def test_a_dtype_that_cuda_lacks_too_or_a_cpu_tensor_still_fails():
    with pytest.raises(RuntimeError, match="not implemented for 'Half'"):
        torch.linalg.cholesky(torch.eye(2, device="cuda").half())
    with pytest.raises(RuntimeError, match="Unsupported dtype Half"):
        torch.fft.rfft(torch.ones(4).half())


@pytest.mark.skipif("dtype" not in torch.ops.aten.mm.overloads(), reason="this torch has no out_dtype")
def test_a_product_can_sum_in_float32():
    x = torch.tensor([[256.0, 1.0]], device="cuda", dtype=torch.bfloat16)
    ones = x.new_ones(2, 1)
    assert torch.mm(x, ones).item() == 256
    results = torch.mm(x, ones, out_dtype=torch.float32), torch.baddbmm(x[:, 1] * 0, x[None], ones[None], torch.float32)
    assert {(result.dtype, result.is_cuda, result.item()) for result in results} == {(torch.float32, True, 257)}
    with pytest.raises(RuntimeError, match="out_dtype must be the same as input dtype or fp32"):
        torch.mm(x, ones, out_dtype=torch.float64)
    with pytest.raises(RuntimeError, match="same device"):
        torch.mm(x, ones.cpu(), out_dtype=torch.float32)


def heads(width=16, dtype=torch.half, count=2, length=8, device="cuda"):
    return torch.ones(1, count, length, width, dtype=dtype, device=device)


# The answers are those of torch's CUDA build, for an A100.
@pytest.mark.parametrize(
    ("make", "options", "flash", "efficient"),
    [
        (lambda: [heads()] * 3, {}, True, True),
        (lambda: [heads(dtype=torch.float32)] * 3, {}, False, True),
        (lambda: [heads(dtype=torch.float64)] * 3, {}, False, False),
        (lambda: [heads(device="cpu")] * 3, {}, False, False),
        (lambda: [heads(12)] * 3, {}, True, False),
        (lambda: [heads(264)] * 3, {}, False, True),
        (lambda: [heads()] * 3 + [heads(8)], {}, False, True),
        (lambda: [heads(8).mT] * 3, {}, False, False),
        (lambda: [heads(), heads(length=4), heads(length=4)], {"is_causal": True}, False, True),
        (lambda: [heads(count=4), heads(), heads()], {}, False, False),
        (lambda: [heads(count=4), heads(), heads()], {"is_grouped": True}, True, torch.__version__ >= "2.14"),
    ],
)
def test_which_fused_attention_kernels_fit(make, options, flash, efficient):
    tensors = [*make(), None][:4]
    params = torch.backends.cuda.SDPAParams(*tensors, 0.0, "is_causal" in options, "is_grouped" in options)
    assert torch.backends.cuda.can_use_flash_attention(params) == flash
    assert torch.backends.cuda.can_use_efficient_attention(params) == efficient


def test_attention_runs_when_only_a_gpus_kernel_is_allowed():
    x = torch.rand(1, 1, 4, 8, device="cuda")
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        result = F.scaled_dot_product_attention(x, x, x)
        assert not torch.backends.cuda.math_sdp_enabled()
    torch.testing.assert_close(result, F.scaled_dot_product_attention(x, x, x))


def test_a_forced_kernel_refuses_what_it_cannot_take_unless_autocast_converts_it():
    x = heads(dtype=torch.float32)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        with pytest.raises(RuntimeError, match=r"^No available kernel"):
            F.scaled_dot_product_attention(x, x, x)
        with torch.autocast("cuda"):
            assert F.scaled_dot_product_attention(x, x, x).dtype is torch.half


@pytest.mark.parametrize("dtype", [torch.half, torch.float32])  # flash, and then memory-efficient
def test_the_lower_right_bias_is_attention_with_that_mask(dtype):
    query, key = (torch.randn(1, 2, length, 16, device="cuda", dtype=dtype, requires_grad=True) for length in (3, 5))
    masks = causal_lower_right(3, 5), torch.ones(3, 5, dtype=torch.bool, device="cuda").tril(2)
    results = [F.scaled_dot_product_attention(query, key, key, attn_mask=mask) for mask in masks]
    got, expected = ([result, *torch.autograd.grad(result.sum(), key)] for result in results)
    torch.testing.assert_close(got, expected, atol=0.01, rtol=0.01)


def fused_adam():
    weight = torch.nn.Parameter(torch.ones(2, 2, device="cuda"))
    weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.25), fused=True)
    optimizer.step()
    torch.testing.assert_close(weight, torch.full_like(weight, 0.75))
    return weight, optimizer


def test_a_fused_optimizer_needs_its_step_counts_on_the_gpu():
    weight, optimizer = fused_adam()
    optimizer.state[weight]["step"] = optimizer.state[weight]["step"].cpu()
    with pytest.raises(RuntimeError, match="same device"):
        optimizer.step()


def test_a_fused_optimizer_needs_its_tensors_laid_out_alike():
    weight, optimizer = fused_adam()
    weight.grad = weight.grad.t()
    with pytest.raises(RuntimeError, match="same dtype, device, and layout"):
        optimizer.step()


def test_an_operation_that_only_cuda_has_is_refused():
    gates = torch.ones(1, 4, device="cuda")
    with pytest.raises(td.SimulationError, match="which has no CPU kernel, cannot be simulated"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, gates[:, :1])
