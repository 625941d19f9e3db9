"""Find the other names under which the libraries export what the stubs declare."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Iterator

from conformance.libraries.stubs import Stubs

# `lightning.fabric` is also distributed by itself, under another name.
_COPIES = {"lightning_fabric.Fabric": "lightning.fabric.Fabric"}


def of(stubs: Stubs, chosen: tuple[str, ...]) -> dict[str, str]:
    """Map each such name to the one that the stubs use."""
    declared = {name for name in stubs.public_names() if name.startswith(chosen)}
    found = {other: name for name in sorted(declared) for other in _on_the_way(name) if other not in declared}
    return found | {other: name for other, name in _COPIES.items() if name in declared}


def _on_the_way(name: str) -> Iterator[str]:
    """List a thing's names in the public packages from the top one down to the module that defines it."""
    thing, last = pkgutil.resolve_name(name), name.rpartition(".")[2]
    parts = (getattr(inspect.unwrap(thing), "__module__", None) or "").split(".")
    for end in range(1, len(parts) + 1):
        if parts[0] != name.partition(".")[0] or parts[end - 1].startswith("_"):
            return
        module = ".".join(parts[:end])
        if getattr(importlib.import_module(module), last, None) is thing:
            yield f"{module}.{last}"
