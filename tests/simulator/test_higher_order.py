"""Operations that take functions: control flow and flex attention."""

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import while_loop
from torch._higher_order_ops.scan import scan
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

pytestmark = [pytest.mark.usefixtures("gpus"), pytest.mark.filterwarnings("ignore:flex_attention called without")]


def test_a_branch_is_checked_and_passes_gradients_to_what_it_captures():
    x, weight = torch.tensor([1.0, 2.0], device="cuda:1"), torch.ones(2, device="cuda:1", requires_grad=True)
    torch.cond(x.sum() > 0, lambda a: a * weight, lambda a: a - weight, (x,)).sum().backward()
    assert (weight.grad.tolist(), weight.grad.get_device()) == ([1, 2], 1)
    with pytest.raises(RuntimeError, match="same device"):
        torch.cond(x.sum() > 0, lambda a: a + torch.ones(2), lambda a: a - 1, (x,))


def test_each_row_takes_its_own_branch_under_vmap():
    rows = torch.tensor([[1.0, 2.0], [-1.0, -2.0]], device="cuda")
    result = torch.vmap(lambda row: torch.cond(row.sum() > 0, lambda a: a * 2, lambda a: a - 1, (row,)))(rows)
    assert (result.tolist(), result.is_cuda) == ([[2, 4], [-2, -3]], True)


@pytest.mark.parametrize("turns", [0, 3])
def test_a_loop_keeps_the_structure_of_what_it_carries(turns):
    start = torch.tensor(0), {"x": torch.ones((), device="cuda")}
    count, carried = while_loop(lambda i, _: i < turns, lambda i, state: (i + 1, {"x": state["x"] * 2}), start)
    assert (count.is_cpu, carried["x"].is_cuda, carried["x"].item()) == (True, True, 2**turns)


def test_scan():
    rows = torch.arange(3.0, device="cuda")[:, None]
    total, (doubled, shifted) = scan(lambda carry, row: (carry + row, (row * 2, row + 1)), rows[0], rows)
    assert (total.tolist(), doubled.tolist(), shifted.is_cuda) == ([3], [[0], [2], [4]], True)


def test_flex_attention_is_attention_with_its_mask_and_bias():
    query = torch.randn(1, 2, 128, 16, device="cuda", requires_grad=True)
    bias = torch.randn(128, device="cuda", requires_grad=True)
    blocks = create_block_mask(lambda batch, head, row, column: row >= column, 1, 1, 128, 128, device="cuda")
    mask = bias + torch.full((128, 128), -torch.inf, device="cuda").triu(1)
    results = (
        torch.compile(flex_attention)(query, query, query, lambda score, b, h, i, j: score + bias[j], blocks),
        F.scaled_dot_product_attention(query, query, query, mask),
    )
    got, expected = ([result, *torch.autograd.grad(result.square().sum(), (query, bias))] for result in results)
    torch.testing.assert_close(got, expected, atol=1e-3, rtol=1e-3)


def test_flex_attention_checks_what_its_functions_capture():
    query, bias = torch.ones(1, 1, 128, 16, device="cuda"), torch.ones(128)
    with pytest.raises(RuntimeError, match="same device"):
        flex_attention(query, query, query, lambda score, b, h, i, j: score + bias[j])
