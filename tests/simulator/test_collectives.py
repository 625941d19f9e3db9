"""What NCCL takes and refuses, where gloo would do otherwise."""

import socket
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional


@pytest.fixture
def group(gpus, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0"))
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.all_reduce(x[:, ::2]), ValueError, "Tensors must be contiguous"),
        (lambda x: dist.all_reduce(x.to("cuda:1")), RuntimeError, "constrained to cuda:0"),
        (lambda x: dist.all_reduce(x.to("cuda:1"), group=dist.new_group([0])), RuntimeError, "constrained to cuda:0"),
        (lambda x: dist.all_reduce(x.long(), dist.ReduceOp.BOR), ValueError, "Cannot use ReduceOp.BOR"),
        (lambda x: dist.broadcast(x.short(), 0), TypeError, "not supported for NCCL process group: Short"),
        (lambda x: dist.all_gather_into_tensor(x.new_empty(15), x), ValueError, "world_size times input"),
        (lambda x: functional.all_reduce(x.cpu(), "sum", dist.group.WORLD), RuntimeError, "No backend type"),
    ],
)
def test_refusals(group, call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(4, 4, device="cuda"))


def test_two_ranks(python):
    source = """
        import os, pytest, torch, torch.distributed as dist
        import torch.distributed._functional_collectives as functional
        from torch.distributed import ReduceOp

        rank = int(os.environ["LOCAL_RANK"])
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl")
        mine = lambda: torch.arange(4.0, device="cuda").view(2, 2) + 4 * rank
        empty = lambda *shape: torch.empty(shape, device="cuda")

        for dtype in (torch.float32, torch.float8_e4m3fn):
            for shape in ((8,), (2, 2, 2)):
                dist.all_gather_into_tensor(both := empty(*shape).to(dtype), mine().to(dtype), async_op=True).wait()
                assert both.float().flatten().tolist() == [*range(8)]
        dist.all_gather(uneven := [empty(1), empty(4)[::2]], mine()[0, : rank + 1])
        assert [part.tolist() for part in uneven] == [[0], [4, 5]]
        dist.all_to_all(parts := [empty(2), empty(2)], [*mine()])
        assert torch.stack(parts).sub(2 * rank).tolist() == [[0, 1], [4, 5]]

        dist.reduce_scatter_tensor(part := empty(2), mine(), ReduceOp.AVG)
        assert part.sub(2 * rank).tolist() == [2, 3]
        dist.reduce_scatter(part := empty(1 + 2 * rank), [*mine().flatten().split([1, 3])], ReduceOp.MAX)
        assert part.tolist() == [[4], [5, 6, 7]][rank]
        dist.all_reduce(x := mine(), dist._make_nccl_premul_sum(0.25))
        assert x.tolist() == [[1, 1.5], [2, 2.5]]
        dist.reduce(x := mine(), 1, ReduceOp.AVG)
        assert x[0, 0].item() == [0, 2][rank]
        dist.all_reduce(flags := torch.tensor([True, bool(rank), False], device="cuda"))
        assert flags.tolist() == [True, True, False]
        assert (functional.all_reduce(mine(), "avg", dist.group.WORLD) + 0).tolist() == [[2, 3], [4, 5]]

        theirs = empty(2, 2).t()
        swaps = [dist.P2POp(dist.isend, mine().t(), 1 - rank), dist.P2POp(dist.irecv, theirs, 1 - rank)]
        for work in dist.batch_isend_irecv(swaps):
            work.wait()
        assert theirs.t().sub(4 - 4 * rank).tolist() == [[0, 1], [2, 3]]

        # Rank 1 is on the GPU of rank 0, as if it had never chosen its own.
        crowded = dist.new_group()
        if rank == 0:
            work = dist.all_reduce(x := empty(1), group=crowded, async_op=True)
        dist.barrier()
        if rank == 1:
            with pytest.raises(RuntimeError, match="Duplicate GPU detected : rank 1 and rank 0"):
                dist.all_reduce(torch.ones(1, device="cuda:0"), group=crowded)
            work = dist.all_reduce(empty(1), group=crowded, async_op=True)
        work.wait()
        dist.destroy_process_group()
        os.write(1, b"done\\n")
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}".split()
    done = python(*launcher, "-m", "typeddev", "run", "main.py", source=source)
    assert (done.stdout, done.returncode) == ("done\ndone\n", 0), done.stderr
