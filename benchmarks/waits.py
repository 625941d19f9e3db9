"""Compare `device-sync` with the waits that small copies of transformers' models make in the simulator.

    PYTHONPATH=../libraries python benchmarks/waits.py [--verbose] [--half] [SET | MODEL ...]

A set is one of those in waits.toml. The folder holds transformers, as in conformance/README.md.
Each model's `forward` runs once in training and once in evaluation. A line counts once, however many models reach it.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import inspect
import sys
import tomllib
import warnings
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch

import typeddev as td
from typeddev._checker.project import Project
from typeddev._checker.report import Span
from typeddev._codes import SYNC

SETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MAX_PARAMETERS = 250_000_000
SHALLOW = dict.fromkeys(
    ("num_hidden_layers", "num_layers", "encoder_layers", "decoder_layers", "num_decoder_layers"), 2
)
NARROW = {
    **dict.fromkeys(("hidden_size", "d_model", "intermediate_size", "moe_intermediate_size", "d_ff"), 64),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 64),
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "num_heads"), 4),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 4),
    "head_dim": 16,
}

Line = tuple[str, int]


def _shrink(config: Any, sizes: dict[str, int]) -> None:
    for name, value in list(vars(config).items()):
        if hasattr(value, "to_dict"):
            _shrink(value, sizes)
        elif name in sizes and isinstance(value, int):
            setattr(config, name, sizes[name])
        elif name.endswith("layer_types") and isinstance(value, list) and SHALLOW.keys() <= sizes.keys():
            setattr(config, name, value[:2])


def _inputs(config: Any, taken: Collection[str]) -> dict[str, torch.Tensor]:
    vision = getattr(config, "vision_config", config)
    size = getattr(vision, "image_size", 128)
    tokens = torch.randint(3, 20, (2, 16))
    inputs = {
        "input_ids": tokens,
        "decoder_input_ids": tokens,
        "pixel_values": torch.rand(2, 3, *(size if isinstance(size, list | tuple) else (size, size))),
        "input_values": torch.rand(2, 8000),
        "past_values": torch.rand(2, 512),
    }
    if hasattr(config, "image_token_id"):  # an image would need its tokens in the text
        del inputs["pixel_values"]
    if "input_features" in taken and "input_ids" not in taken:
        inputs["input_features"] = torch.rand(2, 64, getattr(config, "num_mel_bins", 80))
    if "grid_thw" in taken:
        patch = 3 * getattr(config, "temporal_patch_size", 1) * config.patch_size**2
        inputs["hidden_states"] = inputs["pixel_values"] = torch.rand(32, patch)
        inputs["grid_thw"] = torch.tensor([[1, 4, 4], [1, 4, 4]])
    inputs = {key: value for key, value in inputs.items() if key in taken}
    if masked := next((key for key in ("input_ids", "input_values", "input_features") if key in inputs), None):
        inputs["attention_mask"] = torch.ones(inputs[masked].shape[:2], dtype=torch.long)
        inputs["attention_mask"][1, -3:] = 0
    return inputs


def _forward(name: str, sizes: dict[str, int], is_half: bool) -> Callable[[], object]:
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.for_model(name)
    _shrink(config, sizes)
    with torch.device("meta"):
        if transformers.AutoModel.from_config(config).num_parameters() > MAX_PARAMETERS:
            raise ValueError(f"{name} is too large")
    model = transformers.AutoModel.from_config(config).cuda()
    inputs = {key: value.cuda() for key, value in _inputs(config, inspect.signature(model.forward).parameters).items()}
    if is_half:
        model.half()
        inputs = {key: value.half() if value.is_floating_point() else value for key, value in inputs.items()}
    return lambda: [model.train(mode)(**inputs) for mode in (True, False)]


def observe(name: str, folder: str, is_half: bool = False) -> tuple[set[Line], set[Line]]:
    """Return the library's lines that run in a model's `forward`, and those of them that wait."""
    for sizes in (SHALLOW | NARROW, NARROW):
        with contextlib.suppress(RuntimeError, ValueError):  # some models' sizes depend on one another
            return _observe(name, folder, sizes, is_half)
    return _observe(name, folder, SHALLOW, is_half)


def _observe(name: str, folder: str, sizes: dict[str, int], is_half: bool) -> tuple[set[Line], set[Line]]:
    ran: set[Line] = set()

    def follow(frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if not code.co_filename.startswith(folder):
            return None
        if event == "line" and code.co_flags & inspect.CO_OPTIMIZED:  # a function's, and not that of an import
            ran.add((code.co_filename, frame.f_lineno))
        return follow

    torch.manual_seed(0)
    with td.simulate():
        forward = _forward(name, sizes, is_half)
        with td.record() as trace, torch.no_grad():
            sys.settrace(follow)
            try:
                forward()
            finally:
                sys.settrace(None)
    return ran, {(op.file, op.line) for op in trace if op.waits and op.file.startswith(folder)}


def reported(files: set[str]) -> set[Span]:
    """Return the operations that `device-sync` names: a finding's own, or those in other files that it leads to."""
    project = Project(installed=[str(Path(torch.__file__).parents[1])], finds_waits=True)
    spans: set[Span] = set()
    for file in sorted(file for file in files if "def forward" in Path(file).read_text(encoding="utf-8")):
        for finding in (each for each in project.check(file).findings if each.code == SYNC.name):
            elsewhere = [note.place for note in finding.notes if note.place and note.text.startswith("The host waits")]
            spans.update(elsewhere or [finding.span])
    return spans


def _covers(span: Span, line: Line) -> bool:
    return span.path == line[0] and span.line <= line[1] <= span.end_line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["unseen"])
    parser.add_argument("--verbose", action="store_true", help="list the false alarms and the misses")
    parser.add_argument("--half", action="store_true", help="run each model in float16 too, if it can")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = importlib.import_module("transformers").__path__[0]
    models = [model for name in args.names for model in SETS.get(name, [name])]
    runs = [observe(model, folder) for model in models]
    for model in models if args.half else ():
        with contextlib.suppress(RuntimeError):
            runs.append(observe(model, folder, is_half=True))
    ran, waited = (set[Line]().union(*each) for each in zip(*runs, strict=True))
    spans = reported({file for file, _ in ran})
    reached = {(span.path, span.line) for span in spans} & ran
    wrong = reached - {(span.path, span.line) for span in spans if any(map(partial(_covers, span), waited))}
    missed = {line for line in waited if not any(_covers(span, line) for span in spans)}
    for label, lines in (("false alarm", wrong), ("miss", missed)) if args.verbose else ():
        for file, number in sorted(lines):
            text = Path(file).read_text(encoding="utf-8").split("\n")[number - 1].strip()
            print(f"{label}: {Path(file).name}:{number}: {text}")
    print(f"{len(models)} models")
    print(f"{len(reached) - len(wrong)} of the {len(reached)} reported lines that run do wait")
    print(f"{len(waited) - len(missed)} of the {len(waited)} lines that wait are reported")


if __name__ == "__main__":
    main()
