"""The parts of a mypy build that its plugin interface does not hand out. Note [Canary] in `plugin` guards them."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from mypy.build import BuildManager
from mypy.checkmember import analyze_member_access
from mypy.modulefinder import BuildSource
from mypy.nodes import Context, Expression, Statement
from mypy.options import BuildType
from mypy.plugin import CheckerPluginInterface, Plugin
from mypy.types import Type

if TYPE_CHECKING:
    from mypy.checker import TypeChecker
    from mypy.server.update import FineGrainedBuildManager

PROGRAM_TEXT = "<string>"  # the path of a program given with `mypy -c`
_MANAGER_NEEDS = ("errors", "modules", "search_paths", "shadow_map", "all_types", "source_set")
_ERRORS_NEED = ("report", "set_file", "error_info_map", "ignored_files", "flushed_files", "used_ignored_lines")


def build_manager(plugin: Plugin) -> BuildManager | None:
    """The manager that runs this plugin. Ask early: the search covers the heap, and mypy later freezes it."""
    for manager in gc.get_referrers(plugin.options):
        if isinstance(manager, BuildManager) and plugin in getattr(manager.plugin, "_plugins", ()):
            complete = all(hasattr(manager, name) for name in _MANAGER_NEEDS)
            return manager if complete and all(hasattr(manager.errors, name) for name in _ERRORS_NEED) else None
    return None


def update_manager(manager: BuildManager) -> FineGrainedBuildManager | None:
    """What drives the daemon's updates, once its first build is over."""
    from mypy.server.update import FineGrainedBuildManager

    return next((each for each in gc.get_referrers(manager) if isinstance(each, FineGrainedBuildManager)), None)


def is_worker(manager: BuildManager) -> bool:
    return bool(getattr(manager, "parallel_worker", False))


def has_workers(manager: BuildManager) -> bool:
    return bool(getattr(manager.options, "num_workers", 0))


def checked_sources(manager: BuildManager) -> list[str]:
    """List the paths of the modules that mypy was asked to check, without stubs and those under `ignore_errors`."""
    named = manager.source_set.source_modules.items()
    wanted = (path for module, path in named if not manager.options.clone_for_module(module).ignore_errors)
    return [os.path.abspath(path) for path in wanted if path.endswith(".py")]


def program_text(manager: BuildManager) -> str | None:
    if manager.options.build_type != BuildType.PROGRAM_TEXT:
        return None
    return next((each.text for each in gc.get_objects() if isinstance(each, BuildSource) and each.text), None)


def module_body(api: CheckerPluginInterface) -> list[Statement]:
    """Return the statements of the module that is being checked."""
    return cast("TypeChecker", api).tree.defs


def drops_errors(api: CheckerPluginInterface) -> bool:
    """Tell whether mypy reports no errors in the module that is being checked."""
    return api.path in api.msg.errors.ignored_files


def member_type(api: CheckerPluginInterface, owner: Type, name: str, context: Context) -> Type:
    """Return the type of `owner.name`, and report no error."""
    with api.msg.filter_errors():
        return analyze_member_access(
            name,
            owner,
            context,
            is_lvalue=False,
            is_super=False,
            is_operator=False,
            original_type=owner,
            chk=cast("TypeChecker", api),
            in_literal_context=False,
        )


def call_after_each_module(manager: BuildManager, callback: Callable[[], None]) -> None:
    """For a mypy with no such hook. It exports a module's types at the very point where later versions have one."""
    wanted = manager.options.export_types

    class TypeExport(dict[Expression, Type]):
        def update(self, *args: Any, **kwargs: Any) -> None:
            if wanted:
                super().update(*args, **kwargs)
            callback()

    manager.all_types = TypeExport()
    manager.options.export_types = True
