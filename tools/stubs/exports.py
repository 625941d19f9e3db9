"""The public modules of `typeddev.strict`: which names each offers, and which stub declares them."""

from __future__ import annotations

import builtins
import textwrap
from collections.abc import Mapping

import typeddev
from tools.stubs import template

HOME = "typeddev_stubs.strict"
# What a program needs from torch beside tensors. None of it bears on a device's type.
_PLAIN = (
    *("Generator", "Size", "SymInt", "dtype", "finfo", "iinfo", "amp", "autograd", "jit", "optim"),
    *("autocast", "compile", "enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"),
    *("broadcast_shapes", "get_default_dtype", "is_tensor", "promote_types", "save", "set_default_dtype"),
    *("channels_last", "contiguous_format", "preserve_format", "e", "inf", "nan", "pi"),
    *("bool", "uint8", "int8", "int16", "int32", "int64", "short", "int", "long", "bfloat16", "half", "float"),
    *("double", "float16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "cfloat", "cdouble"),
    *("complex32", "complex64", "complex128"),
)

Homes = dict[str, str]  # each name, and the module that it is imported from


def declared_in(stub: str, lines: list[str]) -> Homes:
    return {name: f"{HOME}.{stub}" for name in template.defined(lines) if not name.startswith("_")}


def not_torchs(tensors: list[str], factories: list[str]) -> Homes:
    """The names of `typeddev.strict` but for torch's tensor functions. Where both have a name, it is typeddev's."""
    homes = dict.fromkeys(_PLAIN, "torch") | dict.fromkeys(typeddev.__all__, "typeddev")
    del homes["load_ipython_extension"]
    retyped = {*typeddev.__all__, "device", "manual_seed"}
    homes |= {name: home for name, home in declared_in("tensors", tensors).items() if name in retyped}
    homes |= declared_in("factories", factories)
    return homes | dict.fromkeys(("fft", "linalg", "nn", "special"), "typeddev.strict")


def exporting_stub(homes: Homes) -> list[str]:
    # `import *` takes nothing that would hide a builtin.
    starred = [name for name in sorted(homes) if not hasattr(builtins, name)]
    imports = sorted(f"from {home} import {name} as {name}" for name, home in homes.items())
    return [*imports, "", *_wrapped(f"__all__ = {starred}")]


def names_module(modules: Mapping[str, Homes]) -> list[str]:
    lines = ['"""The names that each module offers at run time: those that its stub declares."""', "", "NAMES = {"]
    for module, homes in modules.items():
        lines += [f'    "{module}": (', *_wrapped(f"{str(sorted(homes))[1:-1]},", " " * 8), "    ),"]
    return [*lines, "}"]


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text.replace("'", '"'), 120, initial_indent=indent, subsequent_indent=indent or "    ")
