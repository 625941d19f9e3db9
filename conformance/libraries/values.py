"""The names that examples.txt may use, beside the libraries' own."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._C._distributed_c10d import HashStore

_BOXES = [[0.0, 0, 4, 4], [1, 1, 5, 6]]
_TENSORS: dict[str, Callable[[], torch.Tensor]] = {
    "number": lambda: torch.tensor(0.5),
    "number2": lambda: torch.tensor(0.75),
    "number3": lambda: torch.tensor(0.6),
    "count": lambda: torch.tensor(3),
    "count2": lambda: torch.tensor(4.0),
    "vector": lambda: torch.tensor([0.1, 0.3, 0.4, 0.6, 0.7, 0.9]),
    "vector2": lambda: torch.tensor([0.2, 0.25, 0.5, 0.55, 0.8, 0.85]),
    "vector3": lambda: torch.rand(6),
    "flags": lambda: torch.tensor([0, 1, 1, 0, 1, 0]),
    "flags2": lambda: torch.tensor([0, 1, 0, 0, 1, 1]),
    "classes": lambda: torch.tensor([0, 1, 2, 0, 1, 2]),
    "scores": lambda: torch.rand(6, 3).softmax(1),
    "scores2": lambda: torch.rand(6, 3).softmax(1),
    "multilabels": lambda: torch.eye(3).long().repeat(2, 1),
    "matrix": lambda: torch.eye(3) + 0.5,
    "matrix2": lambda: torch.eye(3) + 1,
    "pair": lambda: torch.tensor([0.9, 0.4]),
    "pair2": lambda: torch.tensor([0.5, 0.2]),
    "indices": lambda: torch.tensor([0, 1]),
    "boxes": lambda: torch.tensor(_BOXES),
    "boxes2": lambda: torch.tensor(_BOXES) + 1,
    "regions": lambda: torch.tensor([[0.0, 0, 0, 4, 4]]),
    "masks": lambda: torch.ones(2, 16, 16, dtype=torch.bool),
    "image": lambda: torch.rand(3, 16, 16),
    "image_bytes": lambda: torch.randint(255, (3, 16, 16), dtype=torch.uint8),
    "images": lambda: torch.rand(2, 3, 16, 16),
    "images2": lambda: torch.rand(2, 3, 16, 16),
    "photos": lambda: torch.rand(2, 3, 64, 64),
    "wave": lambda: torch.rand(1, 1600) - 0.5,
    "wave2": lambda: torch.rand(1, 1600) - 0.5,
    "window": lambda: torch.hann_window(400),
    "spectrum": lambda: torch.rand(1, 201, 9),
    "complex_spectrum": lambda: torch.rand(1, 201, 9, dtype=torch.complex64),
    "ids": lambda: torch.tensor([[1, 3, 4, 2]]),
    "ids2": lambda: torch.tensor([[1, 4, 3, 2]]),
    "mask": lambda: torch.tensor([[1, 1, 1, 0]]),
}


def _placer(make: Callable[[], torch.Tensor]) -> Callable[[torch.device], torch.Tensor]:
    return lambda device: make().to(device)


PLACED: dict[str, Callable[[torch.device], Any]] = {name: _placer(make) for name, make in _TENSORS.items()}
"""What an example is run with on each device: the tensors above, and `device` itself."""
PLACED["device"] = lambda device: device

_SIZES = {"vocab_size": 8, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
_SIZES |= {"num_key_value_heads": 2, "head_dim": 4, "image_size": 16, "patch_size": 8, "hidden_dim": 8}
_SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
_SIZES |= dict.fromkeys(("encoder_layers", "decoder_layers", "decoder_attention_heads"), 2)
_SIZES |= {"num_conv_pos_embedding_groups": 2, "max_source_positions": 4, "num_decoder_layers": 1}


@functools.cache
def checkpoint(class_name: str) -> str:
    """The folder of a tiny transformers model of that class, with random weights, a tokenizer and a processor."""
    transformers = importlib.import_module("transformers")
    cls = getattr(transformers, class_name)
    parts = dict.fromkeys(cls.config_class.sub_configs, _SIZES)
    cls(cls.config_class(**(parts or _SIZES))).save_pretrained(class_name)
    words = ["[PAD]", "[CLS]", "[SEP]", "a", "b", "[UNK]", "[MASK]"]
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    tokenizer.chat_template = "{{ messages[0].content }}"
    tokenizer.save_pretrained(class_name)
    pictures = transformers.CLIPImageProcessor(size=16, crop_size=16)
    (transformers.CLIPProcessor(pictures, tokenizer) if "CLIP" in class_name else pictures).save_pretrained(class_name)
    return class_name


@functools.cache
def diffusion_checkpoint(class_name: str) -> str:
    """The folder of a tiny diffusers model or scheduler of that class."""
    cls = getattr(importlib.import_module("diffusers"), class_name)
    sizes = {"block_out_channels": (8,), "norm_num_groups": 2, "in_channels": 3, "out_channels": 3}
    if class_name.startswith("UNet"):
        sizes |= {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    if class_name == "UNet2DConditionModel":
        sizes |= {"cross_attention_dim": 3}
    made = cls() if class_name.endswith("Scheduler") else cls(**sizes)
    made.save_pretrained(class_name)
    return class_name


@functools.cache
def adapter() -> str:
    """The folder of a LoRA adapter for the tiny Llama."""
    peft, transformers = importlib.import_module("peft"), importlib.import_module("transformers")
    model = transformers.LlamaForCausalLM.from_pretrained(checkpoint("LlamaForCausalLM"))
    peft.get_peft_model(model, peft.LoraConfig()).save_pretrained("adapter")
    return "adapter"


@functools.cache
def speech_checkpoint() -> str:
    importlib.import_module("transformers").WhisperFeatureExtractor(chunk_length=1).save_pretrained("speech")
    return "speech"


def picture(name: str = "") -> Any:
    """A PIL image or, given a name, the file that it was saved to."""
    image = importlib.import_module("PIL.Image").new("RGB", (16, 16))
    if name:
        image.save(name)
    return name or image


def weights_file() -> str:
    importlib.import_module("safetensors.torch").save_file({"w": torch.ones(2)}, "weights")
    return "weights"


def contents(name: str) -> bytes:
    return Path(name).read_bytes()


@functools.cache
def process_group() -> Any:
    """A group of this process alone, over a store in memory."""
    torch.distributed.init_process_group("gloo", store=HashStore(), rank=0, world_size=1)
    return torch.distributed.group.WORLD


def forget_global_state() -> None:
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        os.environ.pop("ACCELERATE_USE_CPU", None)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
