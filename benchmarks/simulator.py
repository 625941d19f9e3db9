"""The cost of a simulated GPU beside plain CPU torch, on training steps of a small transformer, and its memory.

The memory figures need Linux.
"""

import contextlib
import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import typeddev as td

VOCABULARY = 64
# Layers, width, and the batch's size and length: about 3 ms and 30 ms a step on one core.
SMALL, LARGE = (1, 32, 2, 16), (2, 128, 6, 64)
ROUNDS, SECONDS_A_ROUND = 21, 0.15
STEPS, WARM_UP = 10_000, 1_000


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (part.view(*x.shape[:2], 4, -1).transpose(1, 2) for part in self.attend(x).chunk(3, -1))
        x = x + self.project(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return torch.add(x, self.mix(x))


def make_step(device: str, layers: int, width: int, batch: int, length: int) -> Callable[[], float]:
    torch.manual_seed(0)
    blocks = [Block(width) for _ in range(layers)]
    model = nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, nn.Linear(width, VOCABULARY)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> float:
        tokens = torch.randint(VOCABULARY, (batch, length + 1)).to(device)
        loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    return step


def seconds(step: Callable[[], float]) -> float:
    step()
    start, count = time.process_time(), 0
    while (spent := time.process_time() - start) < SECONDS_A_ROUND:
        step()
        count += 1
    return spent / count


def compare(size: tuple[int, ...]) -> None:
    """The rounds alternate, so that a busy machine slows all three alike."""
    on_cpu = make_step("cpu", *size)
    with td.simulate():
        on_gpu = make_step("cuda", *size)
    rounds = []
    for _ in range(ROUNDS):
        plain = seconds(on_cpu)
        with td.simulate():
            simulated = seconds(on_gpu)
            with td.record():
                rounds.append((plain, simulated / plain, seconds(on_gpu) / plain))
    plain, simulated, recorded = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"{plain * 1000:5.1f} ms a step on the CPU: {simulated:.2f} times simulated, {recorded:.2f} with recording")


def footprint() -> tuple[int, int, int]:
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resident, sys.getallocatedblocks(), torch.cuda.memory_allocated()


def watch_memory(is_recording: bool) -> None:
    with td.simulate(), td.record() if is_recording else contextlib.nullcontext():
        step = make_step("cuda", *SMALL)
        readings = []
        for count in (WARM_UP, STEPS):
            for _ in range(count):
                step()
            readings.append(footprint())
    resident, blocks, on_gpu = (after - before for before, after in zip(*readings, strict=True))
    print(
        f"Growth over {STEPS:,} steps{' with recording' * is_recording}: {resident / 1024:,.0f} KiB resident, "
        f"{blocks:,} Python allocations, {on_gpu:,} bytes on the simulated GPU"
    )


def main() -> None:
    torch.set_num_threads(1)
    compare(LARGE)
    compare(SMALL)
    watch_memory(is_recording=False)
    watch_memory(is_recording=True)


if __name__ == "__main__":
    main()
