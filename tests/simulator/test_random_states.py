"""A CUDA generator's state is sixteen bytes, which must be enough to take its stream up again."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from typeddev._simulator.standins import generators

pytestmark = pytest.mark.usefixtures("gpus")


def draws(generator=None):
    return [torch.randn(3, device="cuda", generator=generator).tolist() for _ in range(3)]


def as_in_a_new_process():
    generators._streams.clear()
    torch.manual_seed(99)


def test_the_states_of_a_gpu_and_the_cpu_do_not_fit_each_other():
    assert torch.cuda.get_rng_state().shape == (16,)
    with pytest.raises(RuntimeError, match="RNG state is wrong size"):
        torch.cuda.set_rng_state(torch.get_rng_state())
    with pytest.raises(RuntimeError, match="size"):
        torch.set_rng_state(torch.cuda.get_rng_state())


def test_a_real_gpus_state_is_taken_and_given_back():
    state = torch.tensor([5, *[0] * 7, 8, *[0] * 7], dtype=torch.uint8)
    torch.cuda.set_rng_state(state)
    assert (torch.cuda.initial_seed(), torch.cuda.get_rng_state().tolist()) == (5, state.tolist())


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_apart", [False, True])
def test_a_run_resumes_where_it_was_saved(order, is_apart):
    torch.manual_seed(0)
    if is_apart:
        torch.cuda.manual_seed(1)
    earlier = draws()
    saved = [(torch.set_rng_state, torch.get_rng_state()), (torch.cuda.set_rng_state, torch.cuda.get_rng_state())]
    expected = draws(), torch.rand(2).tolist()
    as_in_a_new_process()
    for restore, state in saved[::order]:
        restore(state)
    assert (draws(), torch.rand(2).tolist()) == expected
    assert len({*map(tuple, earlier + expected[0])}) == 6


def test_a_generator_resumes_and_reading_its_state_changes_nothing():
    watched, unwatched = (torch.Generator("cuda").manual_seed(3) for _ in range(2))
    assert draws(watched) == draws(unwatched)
    state, expected = watched.get_state(), draws(unwatched)
    as_in_a_new_process()
    assert draws(watched) == draws(torch.Generator("cuda").set_state(state)) == expected
    watched.set_offset(12)
    assert (draws(watched), watched.get_offset(), watched.initial_seed()) == (expected, 24, 3)


@pytest.mark.parametrize("seed", [torch.manual_seed, torch.cuda.manual_seed])
def test_a_checkpoint_recomputes_the_same_dropout(seed):
    seed(4)
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(lambda x: torch.nn.functional.dropout(x), x, use_reentrant=True)
    y.sum().backward()
    assert torch.equal(x.grad, y)
