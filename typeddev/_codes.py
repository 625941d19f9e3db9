"""Every error code, declared once, with the page that `typeddev explain` shows for it."""

from __future__ import annotations

from typing import NamedTuple

# What goes with each note that suggests a buffer.
BUFFER_HAZARDS = (
    '".half()" rounds a buffer, and from_pretrained in transformers 5 leaves a non-persistent one uninitialised'
)


class Code(NamedTuple):
    name: str
    summary: str
    default: bool  # reported unless switched off
    what: str
    why: str
    example: str  # a program that gives this code on the line marked "# error"
    fix: str
    repair: str  # what that line should be

    @property
    def fixed(self) -> str:
        """The example, put right."""
        lines = self.example.splitlines(keepends=True)
        return "".join(f"{self.repair}\n" if "# error" in line else line for line in lines)


PARENT = "device"

MISMATCH = Code(
    name="device-mismatch",
    summary="An operation mixes devices",
    default=True,
    what="Tensors that an operation needs on one device are on different ones, or a tensor is passed, assigned or "
    "returned where an annotation names another device. The notes say where each tensor came from.",
    why='On a GPU, PyTorch raises "Expected all tensors to be on the same device". On a machine without one, '
    "everything is on the CPU, so the tests pass.",
    example="""\
import torch
from torch import nn


class Positions(nn.Module):
    def forward(self, x):
        return x + torch.arange(x.shape[-1])  # error: the positions are always on the CPU
""",
    fix="Make the new tensor on the device of the one that it meets. Register a module's constant tensors as "
    "buffers, and keep its layers in `nn.ModuleList` or `nn.ModuleDict`, so that `.to()` moves them. "
    "A buffer has its hazards: `.half()` rounds it, and `from_pretrained` in transformers 5 leaves a non-persistent "
    "one uninitialised.",
    repair="        return x + torch.arange(x.shape[-1], device=x.device)",
)

NEEDS_CPU = Code(
    name="device-needs-cpu",
    summary="A tensor that may be on a GPU is used where only the CPU will do",
    default=True,
    what="A tensor that is on a GPU, or on a device that is declared or picked by the code, reaches "
    "an operation that takes only CPU tensors, such as `.numpy()` or the lengths of `pack_padded_sequence`.",
    why="NumPy cannot read GPU memory, and PyTorch never copies to the CPU on its own. The line works until the "
    "model is first moved.",
    example="""\
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
scores = torch.rand(4, device=device)
print(scores.numpy())  # error: the scores may be on a GPU
""",
    fix="Call `.cpu()` first. It costs nothing when the tensor is on the CPU already.",
    repair="print(scores.cpu().numpy())",
)

UNUSED_MOVE = Code(
    name="device-unused-move",
    summary="The result of moving a tensor is dropped",
    default=True,
    what="A statement calls `.to()`, `.cuda()` or `.cpu()` on a tensor, and does nothing with the result. It is "
    "reported in annotated code and in programs that pick a device.",
    why="A module moves in place, but a tensor does not: the call returns a copy, and the original stays where it was.",
    example="""\
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
batch = torch.ones(8, 4)
batch.to(device)  # error: "batch" is still on the CPU
""",
    fix="Keep the result.",
    repair="batch = batch.to(device)",
)

ANNOTATION = Code(
    name="device-annotation",
    summary="A device annotation is not valid",
    default=True,
    what="The argument of `Tensor`, `Scalar`, `Device` or `DeviceLike` is not a device. It must be `Cpu`, `Cuda`, "
    "`Cuda[Literal[n]]`, `Mps`, `Xpu`, `Meta`, a union of those, or a type variable such as `Dev`. "
    "It is also an error to give a device to torch's own `Tensor`.",
    why="Such an annotation promises nothing, so the code behind it would pass without being checked.",
    example="""\
import typeddev as td


def double(x: td.Tensor[float]):  # error: "float" is not a device
    return 2 * x
""",
    fix="Name a device. For dtypes and shapes, wrap the annotation in jaxtyping's.",
    repair="def double(x: td.Tensor[td.Dev]):",
)

REQUIRED = Code(
    name="device-required",
    summary="A tensor is made or loaded without naming its device",
    default=False,
    what="A `torch` factory or `torch.load` is called without a device. On typeddev's own factories, such as "
    "`td.zeros`, a missing device is reported even when this code is not selected.",
    why="The tensor lands on the default device, or wherever the file was saved from. Most mixed-device errors start "
    "there, so a project that always names the device rules them out at the source.",
    example="""\
import torch


def read_weights(path, device):
    return torch.load(path)  # error: no device is named
""",
    fix='Pass `device=`, or `map_location=` to `torch.load`. Write `device="cpu"` where the CPU is meant.',
    repair="    return torch.load(path, map_location=device)",
)

ASSUMES_CPU = Code(
    name="device-assumes-cpu",
    summary="Code works only when a tensor that nothing places is on the CPU",
    default=False,
    what="Any tensor whose device the code does not fix is taken to be on a GPU, and whatever would then fail is "
    'reported. The setting `outside-tensors = "any"` selects this code too.',
    why="That is fine for code that only ever sees CPU tensors, such as preprocessing. It fails once a caller passes "
    "a GPU tensor, or a file was saved from a GPU.",
    example="""\
import torch


def ranked(scores):
    return scores.softmax(-1) * torch.arange(4)  # error: works only when "scores" is on the CPU
""",
    fix="Follow the tensor's device. If it is meant to be on the CPU, say so with `Tensor[Cpu]`.",
    repair="    return scores.softmax(-1) * torch.arange(4, device=scores.device)",
)

HARD_CODED = Code(
    name="device-hard-coded",
    summary="A GPU is named outright, so the code runs nowhere else",
    default=False,
    what='The code calls `.cuda()`, or passes a literal device such as `"cuda:0"`.',
    why="It fails on a laptop, on another vendor's accelerator and in CI, and with several GPUs it may pick the "
    "wrong one.",
    example="""\
import torch


def make_targets(size, device):
    return torch.zeros(size).cuda()  # error: needs CUDA, whatever "device" says
""",
    fix="Choose the device once, and pass it down or take it from a tensor at hand.",
    repair="    return torch.zeros(size, device=device)",
)

UNSUPPORTED = Code(
    name="device-unsupported",
    summary="A backend lacks the dtype, the operation or the device that the code asks for",
    default=True,
    what="Code that runs on CUDA fails on an Apple GPU (MPS). It makes a `float64` or `complex128` tensor there, moves "
    "one there, calls an operation that has no MPS kernel, or calls `.cuda()` with no test for CUDA. This is reported "
    "for a tensor that is declared or fixed to be on MPS, and with `--backend mps` for any that may be.",
    why="MPS has no 64-bit floats, which are NumPy's default, and it lacks some of CUDA's kernels. Tests on Linux "
    "cannot show either, so users on a Mac find out first.",
    example="""\
import torch


def frequencies(size):
    return torch.arange(size, dtype=torch.float64, device="mps")  # error: MPS has no float64
""",
    fix="Use `float32`, or do that step on the CPU and move its result. A test of the device's type, such as "
    '`x.device.type == "mps"`, lets other devices keep `float64`.',
    repair='    return torch.arange(size, dtype=torch.float32, device="mps")',
)

UNPROVED = Code(
    name="device-unproved",
    summary="A device in an annotated function is not proved to be right",
    default=False,
    what="In a function that has a typeddev annotation, an operation, argument, return or store depends on a device "
    "that the checker does not know. The notes say what is unknown, and why.",
    why="The other codes report only devices that are known to clash, so an unknown one passes. With this code on, an "
    "annotated function that passes cannot raise a mixed-device error, as long as its callers keep to its signature.",
    example="""\
import torch

from typeddev import Dev, Tensor


def project(x: Tensor[Dev], path: str) -> Tensor[Dev]:
    return x @ torch.load(path)  # error: the file may have been saved from any device
""",
    fix="Move the tensor, assert its device with `td.assert_device`, or annotate the place that it comes from.",
    repair="    return x @ torch.load(path, map_location=x.device)",
)

SYNC = Code(
    name="device-sync",
    summary="An operation makes the host wait for a GPU",
    default=False,
    what="An annotated function, a module's `forward`, or what they call reads a value from a GPU, needs a result "
    "whose size depends on values, or copies between the host and a GPU. Under a `td.guard` that minds waits, this is "
    "reported in any function, even when the code is not selected.",
    why="The host stops queueing work until the GPU has caught up, and then the GPU idles. A CUDA graph cannot "
    "capture such a step. On the CPU the same line costs nothing, so no profile taken there shows it.",
    example="""\
import torch
from torch import nn


class Scaled(nn.Module):
    def forward(self, x):
        return x / x.max().item()  # error: the host waits for the number
""",
    fix="Keep values as tensors, choose with `torch.where`, and make constants once, as buffers. Where the wait is "
    "meant, silence it with a comment.",
    repair="        return x / x.max()",
)

_ALL = (MISMATCH, NEEDS_CPU, UNUSED_MOVE, ANNOTATION, REQUIRED, ASSUMES_CPU, HARD_CODED, UNSUPPORTED, UNPROVED, SYNC)
CODES = {code.name: code for code in _ALL}
