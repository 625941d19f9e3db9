"""The operations of one namespace, each matched with torch's signatures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from tools.rules.catalogue import listed
from tools.stubs import declared
from tools.stubs.corrections import corrected
from tools.stubs.matching import TENSOR, Match, match
from tools.stubs.special_cases import SIGNATURES
from typeddev._rules import table
from typeddev._rules.model import Operation, Role


def operations(owner: str) -> Iterator[tuple[str, Operation]]:
    """What the table has, by short name, if the installed torch has it too or a measured one added it."""
    for full_name in sorted(table.operation_names()):
        prefix, _, name = full_name.rpartition(".")
        is_private = name.startswith("_") and not name.endswith("__")
        if prefix == owner and not is_private and (_is_installed(owner, name) or listed("released", full_name)):
            operation = table.operation(full_name)
            assert operation is not None
            yield name, operation


@cache
def matches(owner: str) -> dict[str, list[Match]]:
    """Each function or method that takes or gives a tensor. A receiver alone does not count."""
    found = {}
    for name, operation in operations(owner):
        if not operation.is_property:
            in_torch = declared.function_signatures(owner, name) if _is_installed(owner, name) else []
            signatures = SIGNATURES.get(operation.name) or in_torch
            signatures = [corrected(operation.name, signature) for signature in signatures]
            matched = match(signatures, operation.overloads, is_method=owner == "Tensor")
            if any(map(_involves_devices, matched)):
                found[name] = matched
    return found


def _is_installed(owner: str, name: str) -> bool:
    return hasattr(declared.namespace(owner), name)


def _involves_devices(each: Match) -> bool:
    needs_cpu = any(param.role is Role.CPU for param in each.params.values())
    return needs_cpu or bool(TENSOR.search(str(each.signature))) or "return_types" in each.signature.returns
