"""The simulator beside PyTorch's real CUDA build, which the oracle runs without a GPU."""

import json
import runpy
from pathlib import Path

import pytest

import typeddev as td
from typeddev._simulator.watching.listening import listening

PROGRAMS = Path(__file__).with_name("random_programs.py")
SEED, COUNT = 0, 400
OPENING = 25  # how many characters of an error's message must agree


class Waits:
    is_open = True
    count = 0

    def notice(self, event):
        self.count += event.waits


def comparable(outcome):
    first, second = outcome
    return first, second[:OPENING] if first.endswith("Error") else second


@pytest.mark.filterwarnings("ignore")
def test_random_programs_agree_on_errors_devices_and_waits(oracle):
    done = oracle(PROGRAMS, str(SEED), str(COUNT))
    assert done.returncode == 0, done.stderr
    programs, waits, verdicts = runpy.run_path(str(PROGRAMS)), Waits(), []
    with td.simulate(gpus=2), listening(waits):
        for seed, real in enumerate(json.loads(done.stdout), SEED):
            program = programs["generate"](seed)
            simulated = programs["run"](program, lambda: waits.count)
            for number, (expected, got) in enumerate(zip(real, simulated, strict=True)):
                if expected is not None:
                    assert comparable(got) == comparable(expected), "\n".join([f"seed {seed}", *program[: number + 1]])
                    verdicts.append(expected)
    assert len(verdicts) > 0.98 * COUNT * len(program)
    assert sum(first.endswith("Error") for first, _ in verdicts) > COUNT


def test_recording_and_the_guard_need_no_simulation_and_the_simulator_runs_on_a_cuda_build(oracle, tmp_path):
    (tmp_path / "main.py").write_text(
        """
import io, pytest, torch, typeddev as td

def program():
    with td.record() as trace:
        x = torch.ones(4, requires_grad=True).cuda()
        (x * 2).sum().backward()
        x.cpu(), x.sum().item(), torch.cuda.synchronize(), torch.cuda.current_stream().synchronize()
    with td.guard():
        x + 1
        with pytest.raises(td.GuardError):
            x.tolist()
    torch.save(x, saved := io.BytesIO())
    for step in (lambda: torch.save(x, io.BytesIO()), lambda: torch.load(io.BytesIO(saved.getvalue()))):
        with pytest.raises(td.GuardError, match="makes the host wait"), td.guard():
            step()
    return [op[:1] + op[2:] for op in trace], torch.cuda.get_device_name()

with td.simulate():
    before = program()
real = program()
with td.simulate():
    after = program()
assert before == after and "simulated" in before[1] and "simulated" not in real[1]
assert sorted(real[0]) == sorted(after[0]), (real, after)
assert sum(op[-1] for op in real[0]) == 6
"""
    )
    done = oracle(tmp_path / "main.py")
    assert done.returncode == 0, done.stderr
