"""The module paths of version 0.1.0, which its pickles and the import hook's cached bytecode still name."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_PREFIX = "typeddev._runtime."
_MOVED = {
    "assertions": "checking.assertions",
    "audit": "auditing.audit",
    "baked": "tracing.baked",
    "captures": "auditing.captures",
    "checked": "checking.decorator",
    "checks": "checking.checks",
    "construction": "creation.construction",
    "contract": "checking.contract",
    "devices": "base.devices",
    "dynamo": "base.dynamo",
    "errors": "base.errors",
    "factories": "creation.factories",
    "factory": "creation.required_device",
    "graphs": "tracing.graphs",
    "import_hook": "checking.import_hook",
    "loading": "serialization.loading",
    "phantom": "device_types.phantom",
    "planner": "checking.planner",
    "portable": "tracing.portable",
    "programs": "serialization.programs",
    "registries": "device_types.registries",
    "scope": "device_types.scope",
    "script_pickles": "serialization.script_pickles",
    "scripted": "checking.scripted",
    "shortcut": "checking.shortcut",
    "specs": "device_types.specs",
    "types": "device_types.types",
    "violations": "checking.violations",
    "wrapper": "checking.wrapper",
}


class FormerPaths:
    """An import finder that answers for a former path with the module that is now elsewhere."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        moved = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in _MOVED
        return ModuleSpec(name, self) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        former = module.__name__
        sys.modules[former] = importlib.import_module(_PREFIX + _MOVED[former.removeprefix(_PREFIX)])
