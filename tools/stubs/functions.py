"""The stubs of torch's functions, one for each namespace."""

from __future__ import annotations

import builtins
from collections.abc import Collection, Iterable

import torch

import typeddev
from tools.stubs import template
from tools.stubs.operations import matches
from tools.stubs.placing import FUNCTION, place, result_class
from tools.stubs.signature import define, unshadow
from tools.stubs.tensors import result_shapes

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


def functions_stub(owner: str, exports: Iterable[str] = (), taken: Collection[str] = ()) -> list[str]:
    """`exports` are import lines of public names. `taken` are the names that mean something else here."""
    functions = [
        line
        for name, matched in matches(owner).items()
        if name not in taken and not name.startswith("_")
        for line in define(name, (signature for each in matched for signature in place(each, FUNCTION)))
    ]
    exports = list(exports)
    shadowed = sorted(template.defined([*functions, *exports]) & {"bool", "complex", "float", "int"})
    types = ["Device", "Other", "Scalar", "Tensor", *map(result_class, result_shapes([owner]))]
    return [
        "import builtins",
        "from collections.abc import Callable, Sequence",
        "from typing import Any, Literal, overload",
        "",
        "import torch",
        "",
        *([] if exports else ["from typeddev import Cpu, Dev"]),
        f"from typeddev.strict._types import {', '.join(name for name in types if name not in taken)}",
        *exports,
        "",
        *(unshadow(functions, shadowed) if shadowed else functions),
    ]


def package_stub(types: list[str], factories: list[str], submodules: Iterable[str]) -> list[str]:
    """The stub of `typeddev.strict`. A name means typeddev's where it has one, and otherwise torch's."""
    homes = dict.fromkeys(_PLAIN, "torch") | dict.fromkeys(typeddev.__all__, "typeddev")
    retyped = template.defined(types) & {*typeddev.__all__, "device", "manual_seed"}
    homes |= dict.fromkeys(retyped, "typeddev.strict._types")
    homes |= dict.fromkeys(template.defined(factories), "typeddev.strict._factories")
    homes |= dict.fromkeys(submodules, "typeddev.strict")
    del homes["load_ipython_extension"]
    exports = sorted(f"from {home} import {name} as {name}" for name, home in homes.items())
    return functions_stub(torch.__name__, exports, homes)


def starred(names: Iterable[str]) -> list[str]:
    """What `import *` takes: nothing that would hide a builtin."""
    return [name for name in names if not hasattr(builtins, name)]
