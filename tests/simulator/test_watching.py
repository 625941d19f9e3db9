"""`record` and `guard`."""

import json
import threading
from pathlib import Path

import pytest
import torch

import typeddev as td

PIPELINE = """\
import torch
x = torch.ones(256).cuda()
for step in range(3):
    x = x * 2
    if x.sum() > 600:
        x.cpu()
"""


def run_pipeline():
    exec(compile(PIPELINE, "pipeline.py", "exec"), {})


def test_loops_are_unrolled_and_branches_resolved(gpus):
    with td.record() as trace:
        run_pipeline()
    assert [op.line for op in trace if op.name in ("Tensor.mul", "Tensor.cpu")] == [4, 4, 6, 4, 6]
    assert list(trace)[1] == ("Tensor.cuda", "pipeline.py", 2, ("cpu",), ("cuda:0",), (("cpu", "cuda:0", 1024),), True)


def test_the_summary_ranks_lines(gpus):
    with td.record() as trace:
        run_pipeline()
    assert trace.summary().splitlines() == [
        "Transfers  Bytes    Waits  Line",
        "        2  2,048        2  pipeline.py:6",
        "        1  1,024        1  pipeline.py:2",
        "        0      0        3  pipeline.py:5",
        "16 operations: 3 transfers of 3,072 bytes in all, 6 waits",
    ]


def test_the_file_is_chrome_trace_json_even_after_an_exception(gpus, tmp_path):
    with pytest.raises(KeyError), td.record(tmp_path / "t.json"):
        run_pipeline()
        raise KeyError
    document = json.loads((tmp_path / "t.json").read_text())
    assert document["otherData"] == {"format": "typeddev-trace", "version": 1}
    spans = [event for event in document["traceEvents"] if event["ph"] == "X"]
    assert len(spans) == len(list(td.Trace.load(tmp_path / "t.json"))) == 16
    assert all({"name", "pid", "tid", "ts", "dur"} <= span.keys() for span in spans)


def test_events_reach_the_file_while_recording(gpus, tmp_path):
    with td.record(tmp_path / "t.json"):
        for _ in range(1200):
            torch.ones(1)
        assert len(list(td.Trace.load(tmp_path / "t.json"))) > 900


def test_a_trace_written_by_release_0_1_0_opens_whole():
    trace = td.Trace.load(Path(__file__).with_name("release_0_1_0") / "trace.json")
    assert [op.line for op in trace] == [3, 3, *[5, 6, 6, 6], *[5, 6, 6, 6, 7] * 2]
    assert list(trace)[1] == ("Tensor.cuda", "pipeline.py", 3, ("cpu",), ("cuda:0",), (("cpu", "cuda:0", 1024),), True)
    assert trace.summary().endswith("16 operations: 3 transfers of 3,072 bytes in all, 6 waits")


def test_other_files_and_newer_versions_are_refused(tmp_path):
    path = tmp_path / "t.json"
    with td.record(path):
        pass
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ValueError, match=r"version 2 trace.*Upgrade"):
        td.Trace.load(path)
    path.write_text("[1, 2]")
    with pytest.raises(ValueError, match="not a trace"):
        td.Trace.load(path)


def test_threads_and_gradients_that_cross_devices_are_recorded():
    with td.record() as trace, td.simulate():
        thread = threading.Thread(target=lambda: torch.ones(2, requires_grad=True).cuda().sum().backward())
        thread.start()
        thread.join()
    assert [op.transfers for op in trace if op.transfers] == [(("cpu", "cuda:0", 8),), (("cuda:0", "cpu", 8),)]


@pytest.mark.parametrize(
    ("code", "transfers", "waits"),
    [
        ("x * 2 + torch.tensor(1.0)", False, False),
        ("x[i]", False, False),
        ("x[x > 0] = 0", False, False),
        ("torch.zeros(2, device='cuda')", False, False),
        ("x.sum().item()", False, True),
        ("print(x)", False, True),
        ("x[x > 0]", False, True),
        ("x.unique()", False, True),
        ("torch.arange(i[0])", False, True),
        ("torch.cuda.synchronize()", False, True),
        ("x.cpu()", True, True),
        ("x.tolist()", True, True),
        ("x[[0, 1]]", True, True),
        ("x[0] = torch.tensor(1.0)", True, True),
        ("torch.tensor([1], device='cuda')", True, True),
        ("x.to('cpu', non_blocking=True)", True, False),
        ("x.to('cuda:1')", True, False),
    ],
)
def test_what_counts_as_a_transfer_or_a_wait(gpus, code, transfers, waits):
    names = {"torch": torch, "x": torch.ones(2, device="cuda"), "i": torch.tensor([1], device="cuda")}
    for setting, is_breach in (("transfers", transfers), ("syncs", waits)):
        try:
            with td.guard(**{setting: "error"}):
                exec(code, names)
        except td.GuardError:
            assert is_breach, setting
        else:
            assert not is_breach, setting


def test_a_guard_names_the_line_and_warns_there(gpus):
    x = torch.ones(2, device="cuda")
    with td.guard(transfers="error", syncs="warn"):
        with pytest.warns(td.GuardWarning, match="Tensor.item at .* makes the host wait") as warned:
            x.sum().item()
        with pytest.raises(
            td.GuardError, match=r"Tensor.cpu at .*test_watching.py:\d+ copies 8 bytes from cuda:0 to cpu"
        ):
            x.cpu()
    assert warned[0].filename == __file__
    x.cpu()


def test_a_whole_training_step_passes_a_guard(gpus):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)).cuda()
    optimizer, x = torch.optim.AdamW(model.parameters()), torch.rand(4, 2, device="cuda")

    @td.guard()
    def step():
        loss = torch.nn.functional.cross_entropy(model(x), x.argmax(1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    assert step() > step()


def test_a_bad_policy_is_refused():
    with pytest.raises(ValueError, match='"syncs" must be "allow", "warn" or "error"'):
        td.guard(syncs="raise")


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine without a GPU")
def test_a_guard_without_any_gpu_says_that_it_proved_nothing():
    with pytest.warns(td.GuardWarning, match="proved nothing"), td.guard():
        torch.ones(1).item()
