"""The public names that the table must cover, and the objects behind them."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

NAMESPACES = (
    "torch",
    "Tensor",
    "torch.nn.functional",
    "torch.linalg",
    "torch.fft",
    "torch.special",
    "torch.nn.init",
    "torch.nn.utils",
    "torch.nn.utils.rnn",
)


def lookup(name: str) -> Any:
    root, *path = name.split(".")
    return functools.reduce(getattr, path, torch.Tensor if root == "Tensor" else torch)


def caller(name: str) -> Callable[..., Any]:
    """What to call to run an operation. A method or a property takes its receiver first."""
    target = lookup(name)
    return target if callable(target) else operator.attrgetter(name.removeprefix("Tensor."))


def public_operations() -> Iterator[str]:
    """Every public function, method, operator and tensor property."""
    for namespace in NAMESPACES:
        for member in dir(lookup(namespace)):
            is_dunder = namespace == "Tensor" and member.startswith("__") and member.endswith("__")
            if is_dunder or not member.startswith("_"):
                target = getattr(lookup(namespace), member)
                is_routine = callable(target) and not inspect.isclass(target) and not inspect.ismodule(target)
                is_borrowed = (getattr(target, "__module__", None) or "torch").partition(".")[0] != "torch"
                if (is_routine and not is_borrowed) or (inspect.isdatadescriptor(target) and not is_dunder):
                    yield f"{namespace}.{member}"


def public_layers() -> dict[str, type[torch.nn.Module]]:
    members = inspect.getmembers(torch.nn, inspect.isclass)
    return {name: member for name, member in members if issubclass(member, torch.nn.Module)}
