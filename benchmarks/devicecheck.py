"""Put correct models through `td.devicecheck`, and time it beside one plain call of each.

python benchmarks/devicecheck.py layers [--most N]    every layer of torch.nn, on torch's own samples
python benchmarks/devicecheck.py models               30 small models; it needs timm and transformers
"""

from __future__ import annotations

import argparse
import functools
import importlib
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import torch

import typeddev as td

Sample = tuple[str, torch.nn.Module, tuple[Any, ...], dict[str, Any]]

TIMM = """test_resnet test_efficientnet test_convnext test_vit test_vit3 test_byobnet test_nfnet test_mambaout
mobilenetv3_small_050 regnetx_002 xcit_nano_12_p16_224 edgenext_xx_small mobilevit_xxs levit_128s efficientvit_m0"""
FIXED_SIZE = ("test_vit", "test_vit3", "levit_128s", "efficientvit_m0")
TRANSFORMERS = "bert roberta distilbert albert electra deberta-v2 gpt2 gpt_neox llama mistral qwen2 gemma2 opt t5 bart"
SMALL = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "pad_token_id": 0}
SMALL |= {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 16, "word_embed_proj_dim": 32}
SMALL |= {"decoder_layers": 1, "num_decoder_layers": 1, "decoder_attention_heads": 2, "d_ff": 32}


def layers(most: int | None) -> Iterator[Sample]:
    """Yield the samples of each layer, or an even spread of `most` of them."""
    for info in importlib.import_module("torch.testing._internal.common_modules").module_db:
        samples = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=True)
        samples = [sample for sample in samples if sample.forward_input is not None]
        for sample in samples[:: -(-len(samples) // most) if most else 1]:
            module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
            yield info.name, module.float(), sample.forward_input.args, sample.forward_input.kwargs


def models() -> Iterator[Sample]:
    timm, transformers = map(importlib.import_module, ("timm", "transformers"))
    for name in TIMM.split():
        size = {"img_size": 64} if name in FIXED_SIZE else {}
        yield name, timm.create_model(name, num_classes=4, **size), (torch.rand(2, 3, 64, 64),), {}
    for name in TRANSFORMERS.split():
        config = transformers.AutoConfig.for_model(name, **SMALL)
        tokens = torch.randint(3, 64, (2, 6))
        kwargs = {"attention_mask": torch.ones_like(tokens)}
        kwargs |= {"decoder_input_ids": tokens} if config.is_encoder_decoder else {}
        yield name, transformers.AutoModel.from_config(config), (tokens,), kwargs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=("layers", "models"))
    parser.add_argument("--most", type=int, metavar="N", help="samples of each layer")
    options = parser.parse_args()
    torch.set_num_threads(1)
    names, failures, seconds, ratios = set(), 0, [], []
    for name, module, args, kwargs in layers(options.most) if options.kind == "layers" else models():
        names.add(name)
        times = []
        for step in (
            functools.partial(td.devicecheck, module, args, kwargs),
            functools.partial(module, *args, **kwargs),
        ):
            start = time.process_time()
            try:
                with warnings.catch_warnings(action="error", category=td.UncheckedWarning):
                    step()
            except Exception as error:
                failures += 1
                print(f"{name}: {type(error).__name__}: {error}", flush=True)
                break
            times.append(time.process_time() - start)
        else:
            seconds.append(times[0])
            ratios.append(times[0] / times[1])
    print(f"{len(seconds)} of {len(seconds) + failures} calls pass, of {len(names)} {options.kind}")
    median, ratio = statistics.median(seconds), statistics.median(ratios)
    print(f"The median check takes {median:.2f} s, or {ratio:.0f} plain calls. The longest takes {max(seconds):.2f} s")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
