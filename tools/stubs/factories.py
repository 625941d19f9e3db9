"""The stub of the factories: typeddev's own signatures, with the device carried into the result."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import typeddev
from tools.stubs import declared
from tools.stubs.matching import TENSOR
from tools.stubs.signature import Parameter, Passing, Signature, define

_SOURCE = Path(typeddev.__file__).parent / "_runtime/creation/factories.pyi"
_SCALARS = frozenset({"scalar_tensor"})


def factories_stub() -> list[str]:
    body = ast.parse(_SOURCE.read_text(encoding="utf-8")).body
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    functions = [
        line
        for node in body
        if isinstance(node, ast.FunctionDef)
        for line in define(node.name, [_placed(node.name, declared.read(node, _as_written), classes)])
    ]
    aliases = [ast.unparse(node.target) for node in body if isinstance(node, ast.AnnAssign)]
    used = sorted(name for name in (*aliases, *classes) if any(name in line for line in functions))
    return [
        "from collections.abc import Sequence",
        "from typing import Any",
        "",
        "import torch",
        "",
        "from typeddev import Dev",
        f"from typeddev._runtime.creation.factories import {', '.join(used)}",
        "from typeddev_stubs.strict.tensors import Device, Scalar, Tensor",
        "",
        *functions,
    ]


def _as_written(node: ast.expr | None) -> str:
    return ast.unparse(node) if node else ""


def _placed(name: str, signature: Signature, classes: dict[str, ast.ClassDef]) -> Signature:
    parameters: list[Parameter] = []
    for parameter in signature.parameters:
        if parameter.passing is Passing.KEYWORDS:  # spelled out, so that `out` can name the device
            parameters += _options(classes[parameter.annotation.removeprefix("Unpack[").removesuffix("]")], classes)
        else:
            parameters.append(parameter)
    placed = (
        replace(p, annotation=TENSOR.sub("Tensor[Dev]" if p.name == "out" else "torch.Tensor", p.annotation))
        for p in dict.fromkeys(parameters)
    )
    result = Signature(tuple(placed), "Scalar[Dev]" if name in _SCALARS else "Tensor[Dev]")
    return result.annotating("device", "Device[Dev] | Tensor[Dev]")


def _options(options: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> Iterator[Parameter]:
    for base in map(ast.unparse, options.bases):
        if base in classes:
            yield from _options(classes[base], classes)
    for field in options.body:
        if isinstance(field, ast.AnnAssign):
            yield Parameter(ast.unparse(field.target), ast.unparse(field.annotation), "...", Passing.KEYWORD)
