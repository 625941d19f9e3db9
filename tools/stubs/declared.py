"""The signatures that the installed torch declares, in its own stubs or in its Python source."""

from __future__ import annotations

import ast
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from tools.stubs.signature import Parameter, Passing, Signature
from tools.stubs.spelling import spell

_TORCH = Path(torch.__file__).parent
_STUBS = {
    "Tensor": [("_C/__init__.pyi", "TensorBase")],
    "torch": [("_C/_VariableFunctions.pyi", "")],
    "torch.nn.functional": [("nn/functional.pyi", ""), ("_C/_nn.pyi", ""), ("_C/_VariableFunctions.pyi", "")],
}


def namespace(owner: str) -> object:
    """The object that "Tensor" or "torch.linalg" names."""
    found: object = torch
    for part in owner.removeprefix("torch").split("."):
        found = getattr(found, part) if part else found
    return found


def function_signatures(owner: str, name: str) -> list[Signature]:
    """Empty where torch declares nothing, as for all of `torch.linalg`."""
    candidates = (_definitions(_TORCH / file, scope).get(name) for file, scope in _STUBS.get(owner, ()))
    stubbed = next(filter(None, candidates), [])
    written = _written(getattr(namespace(owner), name))
    if written is None or (stubbed and (len(stubbed) > 1 or _takes_anything(written))):
        return stubbed
    return [_combine(written, stubbed[0])] if stubbed else [written]


def method_signatures(cls: type, name: str) -> list[Signature]:
    """The signatures of a method of a class that is written in Python."""
    owner = next(base for base in cls.__mro__ if name in vars(base))
    return _definitions(Path(inspect.getfile(owner)), owner.__name__).get(name, [])


def layer_source(cls: type) -> str:
    """The source of a layer's class and its bases, up to `Module`. `inspect.getsource` parses a file for each call."""
    texts = []
    for base in cls.__mro__:
        if issubclass(base, torch.nn.Module) and base is not torch.nn.Module:
            path = Path(inspect.getfile(base))
            node = _class(path, base.__name__)
            texts += path.read_text(encoding="utf-8").splitlines()[node.lineno : node.end_lineno]
    return "\n".join(texts)


def parse(text: str) -> Signature:
    """Read a signature such as "(input: Tensor) -> Tensor"."""
    (node,) = ast.parse(f"def f{text}: ...").body
    assert isinstance(node, ast.FunctionDef)
    return read(node)


def result_fields(annotation: str) -> tuple[str, ...]:
    """The fields of a named result such as "torch.return_types.max"."""
    fields: tuple[str, ...] = getattr(torch.return_types, annotation.rpartition(".")[2]).__match_args__
    return fields


def _written(function: object) -> Signature | None:
    function = inspect.unwrap(function) if inspect.isfunction(function) else function
    if not inspect.isfunction(function):
        return None
    first_line = function.__code__.co_firstlineno
    for node in ast.walk(_tree(Path(function.__code__.co_filename))):
        if isinstance(node, ast.FunctionDef) and first_line in (node.lineno, *(d.lineno for d in node.decorator_list)):
            return read(node)
    return None


def _takes_anything(signature: Signature) -> bool:
    return any(parameter.passing is Passing.KEYWORDS for parameter in signature.parameters)


def _combine(written: Signature, stubbed: Signature) -> Signature:
    """The source has every parameter and its default. The stub has better types, as TorchScript does not read it."""
    types = {parameter.name: parameter.annotation for parameter in stubbed.parameters if parameter.annotation != "Any"}
    parameters = (replace(p, annotation=types.get(p.name) or p.annotation) for p in written.parameters)
    return Signature(tuple(parameters), stubbed.returns or written.returns)


@cache
def _tree(path: Path) -> ast.Module:
    return ast.parse(path.read_text(encoding="utf-8"))


def _class(path: Path, name: str) -> ast.ClassDef:
    return next(node for node in _tree(path).body if isinstance(node, ast.ClassDef) and node.name == name)


@cache
def _definitions(path: Path, scope: str) -> dict[str, list[Signature]]:
    body = (_class(path, scope) if scope else _tree(path)).body
    plain: dict[str, list[Signature]] = {}
    overloaded = defaultdict(list)
    for node in body:
        if isinstance(node, ast.FunctionDef):
            if any(ast.unparse(decorator) == "overload" for decorator in node.decorator_list):
                overloaded[node.name].append(read(node))
            else:
                plain[node.name] = [read(node)]
    return plain | overloaded


def read(node: ast.FunctionDef, spell: Callable[[ast.expr | None], str] = spell) -> Signature:
    arguments = node.args
    positional = [(argument, Passing.POSITIONAL) for argument in arguments.posonlyargs]
    positional += [(argument, Passing.EITHER) for argument in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + list(arguments.defaults)
    entries = [(argument, default, passing) for (argument, passing), default in zip(positional, defaults, strict=True)]
    entries += [(arguments.vararg, None, Passing.VARIADIC)] if arguments.vararg else []
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        entries.append((argument, default, Passing.KEYWORD))
    entries += [(arguments.kwarg, None, Passing.KEYWORDS)] if arguments.kwarg else []
    parameters = (Parameter(a.arg, spell(a.annotation), _default(default), passing) for a, default, passing in entries)
    return Signature(tuple(parameters), spell(node.returns))


def _default(node: ast.expr | None) -> str:
    match node:
        case None:
            return ""
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return ast.unparse(node).replace("'", '"')
    return "..."
