"""Checks and graphs on two CUDA devices. It runs on the oracle, and fails by raising."""

import sys
import warnings
from pathlib import Path
from typing import Generic, Literal

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cuda, Dev, DeviceLike, Tensor

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
first, second = td.ones(2, device=0), td.ones(2, device=td.cuda(1))


@td.checked
def pair(a: Tensor[Dev], b: Tensor[Dev], device: DeviceLike[Dev] | None = None) -> Tensor[Cuda]:
    return a


@td.checked
def on_second(x: Tensor[Cuda[Literal[1]]]) -> None: ...


@td.checked
class Block(nn.Linear, Generic[Dev]):
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        return super().forward(x)


block = td.init(Block, device=second)(2, 2)
for _ in range(2):
    pair(first, first, "cuda")
    with torch.cuda.device(1):
        pair(second, second, "cuda")
    on_second(block(second))
    for broken in (
        lambda: pair(first, second),
        lambda: pair(second, second, "cuda"),
        lambda: pair(first.cpu(), first.cpu()),
        lambda: on_second(first),
        lambda: block(first),
        lambda: td.assert_device(first, Cuda[Literal[1]]),
        lambda: td.assert_same_device(first, block),
    ):
        with pytest.raises(td.DeviceError):
            broken()
with pytest.raises(td.DeviceError, match='has only "cuda:0", "cuda:1"'):
    td.zeros(1, device="cuda:9")


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 4, 1)
        self.sizes = torch.tensor([8.0, 8.0, 16.0, 16.0])

    def forward(self, image):
        mean = td.tensor([0.4, 0.5, 0.6], device=image)
        ys, xs = (td.arange(size, device=image) for size in image.shape[2:])
        return self.decode(image - mean.view(3, 1, 1), ys, xs, td.move_like(self.sizes, image))

    def decode(self, image, ys, xs, sizes):
        ys, xs = torch.meshgrid(ys + 0.5, xs + 0.5, indexing="ij")
        return torch.stack([xs, ys, xs, ys], -1).flatten(0, 1) + self.head(image).flatten(2).transpose(1, 2) * sizes


class BakedDetector(Detector):
    def forward(self, image):
        mean = torch.tensor([0.4, 0.5, 0.6]).to(image.device)  # baked
        ys = torch.arange(image.shape[2]).to(image.device)  # baked
        xs = torch.arange(image.shape[3], device=image.device)  # baked
        sizes = self.sizes.to(image.device)  # baked
        return self.decode(image - mean.view(3, 1, 1), ys, xs, sizes)


image = torch.ones(1, 3, 4, 6, device="cuda:0")
lines = Path(__file__).read_text().splitlines()
marked = [number for number, line in enumerate(lines, 1) if line.endswith("  # baked")]
has_torchscript = hasattr(torch.jit, "trace")
for model, expected in [(Detector().cuda(), []), (BakedDetector().cuda(), marked)]:
    name = type(model).__name__
    graphs = {folder / f"{name}.pt2": torch.export.export(model, (image,))}
    if has_torchscript:
        graphs[folder / f"{name}.pt"] = torch.jit.trace(model, image, check_trace=False)
    for path, graph in graphs.items():
        findings = td.baked_devices(graph)
        assert [(found.line, found.device) for found in findings] == [(n, td.cuda(0)) for n in expected], findings
        is_exported = path.suffix == ".pt2"
        (torch.export.save if is_exported else torch.jit.save)(graph, path)
        for device in (td.cpu(), td.cuda(1)):
            loaded = td.load(path, device=device, weights_only=False)
            assert (loaded.module() if is_exported else loaded)(image.to(device)).device == device
    for graph in graphs.values() if not expected else ():  # they need no rewriting, and moving the weights is enough
        for device in (td.cpu(), td.cuda(1)):
            module = graph.module() if isinstance(graph, torch.export.ExportedProgram) else graph
            assert module.to(device)(image.to(device)).device == device

if has_torchscript:  # what a program did on the host, it still does there
    table = torch.ones(2)
    halves = torch.jit.trace(lambda x: x.view(x.shape[0] // 2, 2) + (table * torch.arange(2)).to(x.device), first)
    halves.save(str(folder / "halves.pt"))
    assert td.load(folder / "halves.pt", device=second, weights_only=False)(second).device == second.device
