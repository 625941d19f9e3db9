"""The private modules under which the first release pickled public names, as in a model that holds `td.move_like`."""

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
    "checked": "checking.decorator",
    "construction": "creation.construction",
    "devices": "base.devices",
    "import_hook": "checking.import_hook",
    "loading": "serialization.loading",
    "portable": "tracing.portable",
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
