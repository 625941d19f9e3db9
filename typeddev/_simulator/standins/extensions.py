"""Compiled extensions that are called directly, past torch's dispatcher and so past any mode."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, ModuleType
from typing import Any

from typeddev._simulator.core import limits, tags
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.dispatch import mode

__tracebackhide__ = True

# pybind11 writes each function's signature into its docstring.
_TAKES_TENSORS = re.compile(r"\w+\(.*(torch\.|at::)Tensor")


def _call(name: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Refuse a compiled extension, which would hand the CPU's memory to a GPU's kernel, or take its CPU path in
    silence.
    """
    operands = tensors_in((args, [*kwargs.values()]))
    if mode.is_watching() and any(tags.is_gpu(tags.device_of(tensor)) for tensor in operands):
        limits.refuse(f'The compiled extension "{name}"', limits.SKIP_IT)
    return original(*args, **kwargs)


def _watch(patches: Patches, module: ModuleType) -> None:
    if module.__name__.partition(".")[0] == "torch":
        return
    for name, value in list(vars(module).items()):
        if isinstance(value, BuiltinFunctionType) and _TAKES_TENSORS.search(value.__doc__ or ""):
            patches.wrap(module, name, functools.partial(_call, f"{module.__name__}.{name}"))
        elif isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}":
            _watch(patches, value)


def _build(original: Callable[..., Any], name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
    if any(str(source).endswith((".cu", ".cuh")) for source in ([sources] if isinstance(sources, str) else sources)):
        limits.refuse(f'The CUDA extension "{name}"', limits.SKIP_IT)
    return original(name, sources, *args, **kwargs)


def install(patches: Patches) -> None:
    def load(original: Callable[..., Any], loader: ExtensionFileLoader, module: ModuleType) -> None:
        original(loader, module)
        _watch(patches, module)

    for module in list(sys.modules.values()):
        if type(module) is ModuleType and isinstance(vars(module).get("__loader__"), ExtensionFileLoader):
            _watch(patches, module)
    patches.wrap(ExtensionFileLoader, "exec_module", load)
    patches.after_import("torch.utils.cpp_extension", lambda module: patches.wrap(module, "_jit_compile", _build))
