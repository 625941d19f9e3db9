"""Every operation's rule before it is measured, and the lists that are kept by hand."""

import inspect
import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import torch

from tools.releases import installed_release
from tools.rules.annotated import annotated_rule
from tools.rules.native import native_rules
from tools.rules.surface import lookup, public_operations
from typeddev._rules.model import Operation, Overload
from typeddev._rules.notation import parse_overload

HERE = Path(__file__).parent


@cache
def exceptions_file() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads((HERE / "exceptions.toml").read_text())


def listed(section: str, name: str) -> list[dict[str, Any]]:
    """The entries in that section of the exceptions file whose pattern matches the name."""
    return [entry for entry in exceptions_file()[section] if re.fullmatch(entry["names"], name, re.VERBOSE)]


def is_of_another_release(name: str) -> bool:
    return any(entry["release"] != installed_release() for entry in listed("released", name))


@cache
def pinned_rules() -> dict[str, Operation]:
    return read_rules(line for entry in exceptions_file()["exception"] for line in entry["rules"].splitlines())


def read_rules(lines: Iterable[str]) -> dict[str, Operation]:
    """Lines in the table's notation. `Tensor.{a,b}(...)` stands for a line for each name."""
    rules: dict[str, Operation] = {}
    for line in lines:
        if line and not line.startswith("#"):
            head = line.partition(" ")[0].partition("(")[0]
            prefix, _, members = head.removesuffix("}").partition("{")
            for member in members.split(","):
                name = prefix + member
                earlier = rules[name].overloads if name in rules else ()
                rules[name] = Operation(name, (*earlier, parse_overload(line)), line[len(head)] != "(")
    return rules


@cache
def catalogue() -> dict[str, Operation]:
    native = native_rules()
    written = read_rules((HERE / "signatures.txt").read_text().splitlines()) | pinned_rules()
    return {
        name: written.get(name) or Operation(name, _derive(name, native))
        for name in sorted(public_operations())
        if not listed("excluded", name) and not is_of_another_release(name)
    }


def _derive(name: str, native: dict[str, tuple[Overload, ...]]) -> tuple[Overload, ...]:
    target = lookup(name)
    if name.startswith("torch.nn.init.") and hasattr(torch.nn.init, target.__name__ + "_"):
        target = lookup(name + "_")  # a deprecated alias, which takes *args
    if inspect.isfunction(target):
        return annotated_rule(target)
    for spelling in (name, f"{name.rpartition('.')[0]}.{target.__name__}", f"torch.{target.__name__}"):
        if spelling in native:
            return native[spelling]
    raise LookupError(f"{name} has no schema: add it to signatures.txt, or exclude it in exceptions.toml")
