"""Route mypy's hooks to their callbacks.

Note [Canary]
The plugin leans on mypy's internals, and a run that silently checks no device looks like a clean one. So all that
it relies on is tested as it runs, and a failure is an error that names the versions to use.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, FunctionContext, MethodContext, Plugin, ReportConfigContext
from mypy.types import Type

from typeddev import _settings
from typeddev._mypy import compatibility, fingerprint, internals, markers, phantoms
from typeddev._mypy.drivers import Batch, Daemon, Driver


class DevicePlugin(Plugin):
    """The first plugin to claim a name wins, so this one claims only the names that carry a device."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._eraser = phantoms.Eraser(self)
        self._settings = _read_settings(options.config_file)
        # Without the project's place, so that projects can share a cache folder, and a moved one keeps its own.
        valid = self._settings if isinstance(self._settings, _settings.Settings) else None
        self._fingerprint = fingerprint.take(valid and replace(valid, root="", file=None))

    @cached_property
    def _driver(self) -> Driver:
        """Made at the first hook: before that there is no build, and an error would come with a traceback."""
        if isinstance(self._settings, _settings.SettingsError):
            raise compatibility.refusal(str(self._settings))
        manager = internals.build_manager(self)
        if manager is None:
            raise compatibility.refusal(compatibility.uncooperative("it cannot reach mypy's list of errors"))
        return (Daemon if self.options.fine_grained_incremental else Batch)(manager, self._settings, self._fingerprint)

    def set_modules(self, modules: dict[str, MypyFile]) -> None:
        super().set_modules(modules)
        self._eraser.modules = modules
        self._driver  # noqa: B018  (in a worker of a parallel run, no other hook comes early enough)

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return self._driver.cache_data(ctx)

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        self._driver.module_parsed(file)
        return []

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        self._driver.module_checked(file)
        return set()

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        return self._eraser.type_hook(fullname)

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return self._eraser.constructor_hook(fullname)

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname == markers.METHOD and isinstance(self._driver, Daemon):
            return self._driver.marker_callback
        return None


def _read_settings(config_file: str | None) -> _settings.Settings | _settings.SettingsError:
    """Those in or beside mypy's own configuration, or else the ones that `typeddev check` would find from here."""
    try:
        if not config_file:
            return _settings.load()
        folder, name = os.path.split(os.path.abspath(config_file))
        beside = _settings.in_folder(folder) if name in _settings.FILE_NAMES else _settings.from_file(config_file)
        return beside or _settings.load()
    except _settings.SettingsError as error:
        return error
