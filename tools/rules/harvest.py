"""Collect calls from torch's own test data, OpInfo and ModuleInfo. Calls that those make in turn are collected too."""

import contextlib
import hashlib
import importlib.util
import inspect
import os
import pickle
import random
import sys
import unittest
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from tools.rules.sample import Sample
from tools.rules.workers import in_child

KEPT = 90  # for each stem
LARGEST = 20_000  # elements
OPINFO_SEED = 1234  # what torch's own tests draw each sample with
CACHE = Path(os.environ.get("ORACLE_HOME", Path.home() / ".cache/typeddev-oracle")) / "samples"


def stem(name: str) -> str:
    """What an operation's spellings share: `torch.add`, `Tensor.add_` and `Tensor.__add__` use the same samples."""
    member = name.rpartition(".")[2].strip("_")
    return member.removeprefix("linalg_").removeprefix("special_").removeprefix("fft_")


def harvested(name: str, held_out: bool = False) -> list[Sample]:
    """Every third sample is held out of the sweep, for the differential test."""
    samples: list[Sample] = pickle.loads(pool()[stem(name)]) if stem(name) in pool() else []
    return [sample for position, sample in enumerate(samples) if (position % 3 == 2) == held_out]


@cache
def pool() -> dict[str, bytes]:
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("harvest.py", "sample.py")]
    path = CACHE / hashlib.sha256(b"".join([torch.__version__.encode(), *sources])).hexdigest()[:16]
    if not path.exists():
        # torch's test modules start CUDA as they load, after which this process could no longer fork.
        content = pickle.dumps(in_child(_harvest))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(content)
        partial.replace(path)
    stored: dict[str, bytes] = pickle.loads(path.read_bytes())
    return stored


def call_through(mode: TorchFunctionMode, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Make a call that `mode` was handed. Where torch can, show the mode the calls inside a Python function too."""
    redispatch = getattr(torch.overrides, "redispatch_function", None)
    if redispatch and inspect.isfunction(func) and func.__module__ in ("torch.nn.functional", "torch.functional"):
        with mode:
            return redispatch(func, types, args, kwargs)
    return func(*args, **kwargs)


def import_test_data(name: str) -> ModuleType:
    """Import one of torch's test modules. They need expecttest only as the base of their test classes."""
    if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
        vars(sys.modules.setdefault("expecttest", ModuleType("expecttest"))).update(TestCase=unittest.TestCase)
    return importlib.import_module(f"torch.testing._internal.{name}")


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.samples: dict[str, dict[frozenset[str], Sample]] = defaultdict(dict)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.keep(getattr(func, "__name__", ""), Sample(tuple(args), kwargs))
        return call_through(self, func, types, args, kwargs)

    def keep(self, name: str, sample: Sample) -> None:
        tensors = [leaf for leaf in sample.leaves() if isinstance(leaf, torch.Tensor)]
        # Many kernels return early for an empty tensor, before they check anything.
        if all(t.layout is torch.strided and not t.is_nested and 0 < t.numel() <= LARGEST for t in tensors):
            kept, key = self.samples[stem(name)], frozenset(sample.features())
            if key not in kept and "out" not in {key for key, value in sample.kwargs.items() if value is not None}:
                copy = sample.map(lambda leaf: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf)
                with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
                    kept[key] = pickle.loads(pickle.dumps(copy))


def _harvest() -> dict[str, bytes]:
    recorder = Recorder()
    for info in import_test_data("common_methods_invocations").op_db:
        for call in _operator_inputs(info):
            # Some entries are wrappers for tests of CUDA or of sparse tensors, which cannot run here.
            with recorder, contextlib.suppress(Exception):
                info.op(call.input, *call.args, **call.kwargs)
            for alias in info.aliases:
                recorder.keep(alias.name, Sample((call.input, *call.args), call.kwargs))
    for info in import_test_data("common_modules").module_db:
        for module, call in _module_inputs(info):
            recorder.keep(type(module).__name__, Sample((module, *call.args), call.kwargs))
            with recorder, contextlib.suppress(Exception):
                module(*call.args, **call.kwargs)
    pools = {name: list(samples.values()) for name, samples in recorder.samples.items()}
    for samples in pools.values():
        random.Random(0).shuffle(samples)
    return {name: pickle.dumps(samples[:KEPT]) for name, samples in pools.items()}


def _operator_inputs(info: Any) -> Iterator[Any]:
    supported = info.supported_dtypes("cpu")
    for dtype in [d for d in (torch.float32, torch.int64, torch.complex64, torch.bool) if d in supported][:1]:
        # `info.sample_inputs` gives the same, but walks the stack for each sample, which doubles the whole harvest.
        _seed(0)
        calls = iter(info.sample_inputs_func(info, "cpu", dtype, False))
        _seed(OPINFO_SEED)
        for call in calls:
            yield call
            _seed(OPINFO_SEED)


def _module_inputs(info: Any) -> Iterator[tuple[torch.nn.Module, Any]]:
    if info.is_lazy or info.module_cls not in vars(torch.nn).values():
        return
    for training in (True, False) if info.train_and_eval_differ else (True,):
        _seed(0)
        for case in info.module_inputs_func(info, "cpu", torch.float32, requires_grad=False, training=training):
            if case.forward_input is not None:
                module = info.module_cls(*case.constructor_input.args, **case.constructor_input.kwargs)
                yield module.train(training), case.forward_input


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
