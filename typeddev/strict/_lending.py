"""At run time the strict tier owns nothing: each of its modules lends out typeddev's and torch's own objects."""

from __future__ import annotations

import builtins
import importlib
import sys

import typeddev
from typeddev.strict._names import NAMES


def lend(module_name: str) -> None:
    """Give a module of `typeddev.strict` the names of its stub, from the module of torch that it mirrors."""
    module = sys.modules[module_name]
    mirrored = module_name.replace("typeddev.strict", "torch")
    source = typeddev._import_needing_torch(mirrored, "typeddev.strict")
    ours = {*dir(typeddev)} if mirrored == "torch" else set()
    submodules = {name for name in NAMES[module_name] if f"{module_name}.{name}" in NAMES}
    # An older torch lacks some of the names.
    names = {name for name in NAMES[module_name] if name in ours or name in submodules or hasattr(source, name)}

    # Nothing is cached, as the simulator and mocks replace torch's functions for a while.
    def __getattr__(name: str) -> object:
        if name in submodules:
            return importlib.import_module(f"{module_name}.{name}")
        if name in names:
            return getattr(typeddev if name in ours else source, name)
        hint = f". It has no device type: use {mirrored}.{name}" if name[0] != "_" and hasattr(source, name) else ""
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}{hint}")

    vars(module).update(
        __getattr__=__getattr__,
        __dir__=lambda: sorted(names),
        __all__=sorted(name for name in names if not hasattr(builtins, name)),
    )
