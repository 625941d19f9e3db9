"""Route mypy's hooks to their callbacks.

Note [Canary]
The plugin leans on mypy's internals, and a run that silently checks no device looks like a clean one. So all that
it relies on is tested as it runs, and a failure is an error that names the versions to use.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import (
    AttributeContext,
    ClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    Plugin,
    ReportConfigContext,
)
from mypy.types import FunctionLike, Type

from typeddev._config.settings import SettingsError
from typeddev._mypy import compatibility, configuration, fingerprint, internals, markers, phantoms
from typeddev._mypy.configuration import Configuration
from typeddev._mypy.drivers import Batch, Daemon, Driver
from typeddev._mypy.modules.hooks import ModuleTypes


class DevicePlugin(phantoms.ErasingPlugin):
    """The first plugin to claim a name wins, so this one claims only names of modules and those that carry a device."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._configuration: Configuration | SettingsError
        self._module_types = Plugin(options)  # which has no hooks
        try:
            self._configuration = configuration.read(options)
            self._fingerprint = fingerprint.take(self._configuration.identity)
            if self._configuration.settings.module_types:
                self._module_types = ModuleTypes(options)
        except SettingsError as error:
            self._configuration = error
            self._fingerprint = fingerprint.take(None)

    @cached_property
    def _driver(self) -> Driver:
        """Made at the first hook: before that there is no build, and an error would come with a traceback."""
        if isinstance(self._configuration, SettingsError):
            raise compatibility.refusal(str(self._configuration))
        manager = internals.build_manager(self)
        if manager is None:
            raise compatibility.refusal(compatibility.uncooperative("it cannot reach mypy's list of errors"))
        driver = Daemon if self.options.fine_grained_incremental else Batch
        return driver(manager, self._configuration, self._fingerprint)

    def set_modules(self, modules: dict[str, MypyFile]) -> None:
        super().set_modules(modules)
        self._module_types.set_modules(modules)
        self._driver  # noqa: B018  (in a worker of a parallel run, no other hook comes early enough)

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return self._driver.cache_data(ctx)

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        self._driver.module_parsed(file)
        return []

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        self._driver.module_checked(file)
        return set()

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname == markers.METHOD and isinstance(self._driver, Daemon):
            return self._driver.marker_callback
        return self._module_types.get_method_hook(fullname)

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return self._module_types.get_function_hook(fullname) or super().get_function_hook(fullname)

    def get_function_signature_hook(self, fullname: str) -> Callable[[FunctionSigContext], FunctionLike] | None:
        return self._module_types.get_function_signature_hook(fullname)

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        return self._module_types.get_attribute_hook(fullname)

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return self._module_types.get_base_class_hook(fullname)
