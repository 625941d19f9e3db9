"""Python imports this as a child of a simulating process starts. The child joins in if it imports torch."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys


def _join(_: object) -> None:
    if importlib.util.find_spec("typeddev") is not None:  # the child may be another environment's Python
        importlib.import_module("typeddev._simulator")


def _start() -> None:
    importlib.import_module("typeddev_imports").AfterImport("torch", _join)
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden is not None and hidden.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start()
