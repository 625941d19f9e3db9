"""The stubs of torch's functions, one for each namespace."""

from __future__ import annotations

from collections.abc import Collection

from tools.stubs import template
from tools.stubs.operations import matches
from tools.stubs.placing import FUNCTION, place, result_class
from tools.stubs.signature import define, unshadow
from tools.stubs.tensors import result_shapes


def functions_stub(owner: str, taken: Collection[str] = ()) -> list[str]:
    """`taken` are the names that mean something else in the strict tier."""
    functions = [
        line
        for name, matched in matches(owner).items()
        if name not in taken and not name.startswith("_")
        for line in define(name, (signature for each in matched for signature in place(each, FUNCTION)))
    ]
    shadowed = sorted(template.defined(functions) & {"bool", "complex", "float", "int"})
    types = ["Device", "Other", "Scalar", "Tensor", *map(result_class, result_shapes([owner]))]
    return [
        "import builtins",
        "from collections.abc import Callable, Sequence",
        "from typing import Any, Literal, overload",
        "",
        "import torch",
        "",
        "from typeddev import Cpu, Dev",
        f"from typeddev_stubs.strict.tensors import {', '.join(types)}",
        "",
        *(unshadow(functions, shadowed) if shadowed else functions),
    ]
