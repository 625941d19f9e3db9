"""A simulation covers the process while it lasts, and leaves nothing behind."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import typeddev as td
from typeddev._simulator.core.machine import machines
from typeddev._simulator.dispatch import mode


def snapshot():
    owners = [module for name, module in sys.modules.items() if name.partition(".")[0] == "torch" and module]
    owners += [torch.Tensor, torch.UntypedStorage, torch.autograd.Function, torch._C.ScriptFunction, threading.Thread]
    attributes = {(id(owner), name): id(value) for owner in owners for name, value in vars(owner).items()}
    rest = torch._C._len_torch_function_stack(), torch.empty(0).device, torch._dynamo.eval_frame._stance
    return attributes, rest, {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}, list(sys.meta_path)


def test_torch_is_left_as_found_after_nesting_and_an_exception():
    with td.simulate():  # loads what is loaded lazily
        torch.ones(1, device="cuda")
    torch.set_default_device(None)
    before = snapshot()
    with pytest.raises(KeyError), td.simulate(gpus=2), td.record():
        torch.set_default_device("cuda:1")
        with td.simulate(gpus=4):
            assert torch.cuda.device_count() == 4
        with td.simulate(backend="mps"):
            assert torch.mps.is_available()
        assert torch.cuda.device_count() == 2
        assert torch.ones(1).device == torch.device("cuda:1")
        raise KeyError
    assert snapshot() == before
    assert torch.UntypedStorage(2).device.type == torch.Tensor(2).device.type == "cpu"


def test_tensors_are_plain_afterwards_and_on_their_gpu_in_the_next_simulation():
    with td.simulate():
        x, kind = torch.ones(2, device="cuda"), torch.cuda.FloatTensor
    assert (x + torch.ones(2)).numpy().tolist() == [2, 2]
    with td.simulate():
        assert (x + kind([1, 2])).is_cuda


def test_it_decorates():
    @td.simulate(gpus=3)
    def count():
        return torch.cuda.device_count()

    assert (count(), count()) == (3, 3)


def test_it_decorates_functions_whose_body_runs_later():
    @td.simulate(gpus=2)
    async def coroutine():
        await asyncio.sleep(0)
        return torch.cuda.device_count()

    @td.simulate(gpus=3)
    def generator():
        sent = yield torch.cuda.device_count()
        try:
            yield sent
        except KeyError:
            return torch.cuda.device_count()

    @td.simulate(gpus=4)
    async def stream():
        yield torch.cuda.device_count()

    async def consume():
        return [await coroutine(), *[count async for count in stream()]]

    assert asyncio.run(consume()) == [2, 4]
    values = generator()
    assert (next(values), values.send("echo")) == (3, "echo")
    with pytest.raises(StopIteration, match="3"):
        values.throw(KeyError())
    assert not machines


def test_a_guard_on_a_generator_covers_its_body_and_not_its_consumer(gpus):
    @td.guard()
    def values(x):
        yield x
        yield x.cpu()

    iterator = values(torch.ones(1, device="cuda"))
    next(iterator).item()
    with pytest.raises(td.GuardError):
        next(iterator)


def test_blocks_may_end_in_the_order_in_which_they_began():
    """Those of asynchronous tasks do."""
    with td.simulate():
        torch.ones(1, device="cuda")
    before, first, second = snapshot(), td.simulate(gpus=2), td.simulate(gpus=3)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert torch.ones(1, device="cuda:2").is_cuda and len(torch.cuda.default_generators) == 3
        assert '"gpus": 3' in os.environ["TYPEDDEV_SIMULATION"]
    assert snapshot() == before


def test_a_block_outlives_that_of_another_thread():
    entered, overlapping = threading.Event(), threading.Event()

    def first():
        with td.simulate():
            entered.set()
            overlapping.wait()

    environment, thread = dict(os.environ), threading.Thread(target=first, daemon=True)
    thread.start()
    assert entered.wait(120)
    with td.simulate(gpus=3):
        overlapping.set()
        thread.join()
        assert torch.cuda.device_count() == 3 and "TYPEDDEV_SIMULATION" in os.environ
    assert dict(os.environ) == environment


@pytest.mark.parametrize(("gpus", "error"), [(0, ValueError), (500, ValueError), ("2", TypeError), (len, TypeError)])
def test_a_bad_number_of_gpus_is_refused(gpus, error):
    with pytest.raises(error, match=r"gpus|@simulate\(\)"):
        td.simulate(gpus)


def test_threads_see_the_gpus_and_have_their_own_current_one(gpus):
    torch.cuda.set_device(1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(1).cuda()).result().device == torch.device("cuda:0")
        with pytest.raises(RuntimeError, match="same device"):
            pool.submit(lambda: torch.ones(2).cuda() + torch.ones(2)).result()


def test_data_loader_workers_with_pinning(gpus):
    torch.ones(1, device="cuda")
    (batch,) = DataLoader(torch.arange(4), batch_size=4, num_workers=1, pin_memory=True)
    assert batch.is_pinned()
    assert batch.cuda(non_blocking=True).tolist() == [0, 1, 2, 3]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_cannot_use_cuda_once_its_parent_has(gpus):
    torch.ones(1, device="cuda")
    loader = DataLoader(
        [1], num_workers=1, collate_fn=lambda batch: torch.ones(1).cuda(), multiprocessing_context="fork"
    )
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
        next(iter(loader))


def test_a_spawned_process_simulates_too_and_receives_gpu_tensors(python):
    source = """
        import torch, typeddev as td

        def work(rank, x):
            print(torch.cuda.device_count(), x.device)
            x.add_(1)
            x + torch.ones(2)

        if __name__ == "__main__":
            with td.simulate(gpus=2, keep_going=True):
                x = torch.ones(2, device="cuda:1")
                torch.multiprocessing.spawn(work, (x,))
                print(x.tolist())
    """
    done = python("main.py", source=source)
    assert done.stdout.splitlines() == ["2 cuda:1", "[2.0, 2.0]"]
    assert "Found 1 distinct device mismatch" in done.stderr
    assert "Tensor.add at main.py:6" in done.stderr


def test_python_functions_are_followed_without_redispatch_function(gpus, monkeypatch):
    monkeypatch.setattr(mode, "_redispatch", mode._redispatch_by_copy)
    x, seen = torch.ones(2, 2, device="cuda", requires_grad=True), []
    x.register_hook(lambda gradient: seen.append(gradient.device.type))
    with torch.autocast("cuda"):
        loss = F.softmax(F.max_pool1d(1 - x @ x, 1), 0).sum()
        torch.nn.init.uniform_(torch.ones(2, device="cuda"))
    loss.backward()
    assert (seen, loss.dtype, "cuda:0" in repr(loss)) == (["cuda"], torch.float32, True)
