"""`typeddev run`."""

import socket

import pytest

import typeddev as td
from typeddev._cli.main import main

RUN = ("-m", "typeddev", "run")


def test_a_script_gets_its_arguments_and_gives_its_status(python):
    source = """
        import sys, threading, time, torch
        print(sys.argv, __name__, torch.cuda.device_count())
        threading.Thread(target=lambda: (time.sleep(0.2), print(torch.ones(1).cuda().device))).start()
        sys.exit(7)
    """
    done = python(*RUN, "--gpus", "3", "main.py", "--gpus", "-m", source=source)
    assert (done.stdout.splitlines(), done.returncode) == (["['main.py', '--gpus', '-m'] __main__ 3", "cuda:0"], 7)


SURROUNDINGS = """
import os, sys
os.chdir("/")
print(sys.argv, sys.path[0], __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__)
print(sorted(globals()), type(__builtins__), vars(sys.modules["__main__"]) is globals())
"""


@pytest.mark.parametrize("program", ["main.py", "-m main", "folder"])
def test_a_program_finds_what_python_gives_it(program, python, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/__main__.py").write_text(SURROUNDINGS)
    plain, ours = (python(*start, *program.split(), "-x", source=SURROUNDINGS) for start in ((), RUN))
    assert (ours.stdout, ours.returncode) == (plain.stdout, 0), ours.stderr


def test_a_programs_own_module_may_have_the_name_of_one_that_we_import(python, tmp_path):
    (tmp_path / "profile.py").write_text("SIZE = 3")
    source = "import profile, torch\nprint(torch.ones(profile.SIZE).cuda().sum().item())"
    done = python(*RUN, "main.py", source=source)
    assert done.stdout == "3.0\n", done.stderr


def test_threads_and_exit_handlers_still_have_the_script_and_the_gpus(python):
    source = """
        import atexit, io, multiprocessing, threading, torch

        class Net(torch.nn.Linear):
            pass

        def save(who):
            torch.save(Net(2, 2).cuda(), file := io.BytesIO())
            print(who, torch.load(io.BytesIO(file.getvalue()), weights_only=False).weight.device)

        def in_child():
            torch.ones(2).cuda().numpy()
            return Net(2, 2)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(type(pool.apply(in_child)) is Net)
            atexit.register(lambda: torch.ones(2).cuda() + torch.ones(2))
            atexit.register(save, "handler")
            threading.Thread(target=lambda: (threading.main_thread().join(), save("thread"))).start()
    """
    done = python(*RUN, "--keep-going", "main.py", source=source)
    assert (done.stdout.splitlines(), done.returncode) == (["True", "thread cuda:0", "handler cuda:0"], 1), done.stderr
    assert "Found 2 distinct device mismatches" in done.stderr


def test_a_mismatch_in_a_module_has_a_traceback_of_the_users_code_only(python, tmp_path):
    done = python(*RUN, "--trace", "t.json", "-m", "main", source="import torch\ntorch.ones(2).cuda() + torch.ones(2)")
    assert done.returncode == 1
    assert done.stderr.count('File "') == 1
    assert "RuntimeError: Expected all tensors to be on the same device" in done.stderr
    assert "1 transfer of 8 bytes" in done.stderr
    assert len(list(td.Trace.load(tmp_path / "t.json"))) == 3


def test_a_program_that_never_asks_for_a_gpu_is_told_so(python):
    done = python(*RUN, "main.py", source="import torch\ntorch.ones(2)")
    assert (done.returncode, "nothing was checked" in done.stderr) == (0, True)


def test_keep_going(python):
    source = "import torch\nx = torch.ones(2).cuda()\nx + torch.ones(2)\nx.numpy()\nprint('finished')"
    done = python(*RUN, "--keep-going", "main.py", source=source)
    assert (done.stdout, done.returncode) == ("finished\n", 1)
    assert "Found 2 distinct device mismatches" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a script"),
        (["absent.py"], 'Cannot find the script "absent.py"'),
        (["-m", "absent_module.x"], 'Cannot find the module "absent_module.x"'),
        (["--gpus", "0", __file__], '"--gpus" must be from 1'),
        (["--trace", "train.py", __file__], "would overwrite"),
        (["--trace", "absent/t.json", __file__], "Cannot write the trace"),
    ],
)
def test_bad_arguments(arguments, words, capsys, monkeypatch):
    monkeypatch.syspath_prepend(".")
    assert main(["run", *arguments]) == 2
    assert words in capsys.readouterr().err


def test_torchrun(python):
    source = """
        import os, pytest, torch, torch.distributed as dist

        rank = int(os.environ["LOCAL_RANK"])
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
        assert dist.get_backend() == "nccl"

        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda(), device_ids=[rank])
        model(torch.full((1, 1), rank + 1.0)).sum().backward()
        assert model.module.weight.grad.tolist() == [[1.5]]

        x = torch.full((2,), rank + 1.0, device="cuda")
        dist.all_reduce(x, dist.ReduceOp.AVG)
        both, part = x.new_empty(4), x.new_empty(1)
        dist.all_gather_into_tensor(both, x)
        dist.reduce_scatter_tensor(part, x)
        assert (both.tolist(), part.tolist()) == ([1.5] * 4, [3])
        names = [None, None]
        dist.all_gather_object(names, str(x.device))
        assert names == ["cuda:0", "cuda:1"]

        # Two ranks that share their statistics must match one that has the whole batch.
        torch.manual_seed(0)
        batch, weights = torch.randn(2, 5, 3, 2, device="cuda")
        mine = slice(0, 2) if rank == 0 else slice(2, 5)
        results = []
        for layer, rows in ((torch.nn.SyncBatchNorm(3), mine), (torch.nn.BatchNorm1d(3), slice(None))):
            x = batch.clone().requires_grad_()
            y = layer.cuda()(x[rows])
            (y * weights[rows]).sum().backward()
            if rows is mine:
                dist.all_reduce(layer.weight.grad)
            results.append([y if rows is mine else y[mine], x.grad[mine], layer.weight.grad, layer.running_var])
        torch.testing.assert_close(*results)

        from torch.distributed.fsdp import fully_shard

        sharded = torch.nn.Linear(2, 2).cuda()
        fully_shard(sharded)
        torch.nn.init.normal_(sharded.weight)
        sharded(batch).sum().backward()
        torch.testing.assert_close(sharded.weight.grad.full_tensor()[0], batch.sum((0, 1)))

        with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
            dist.all_reduce(torch.ones(1))
        dist.all_reduce(torch.ones(1), group=dist.new_group(backend="gloo"))
        dist.barrier()
        dist.destroy_process_group()
        os.write(1, b"done\\n")
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}".split()
    done = python(*launcher, *RUN, "main.py", source=source)
    assert (done.stdout, done.returncode) == ("done\ndone\n", 0), done.stderr
