"""When the checker runs: once for each module in a batch run, and again at each update in the daemon."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

from mypy.build import BuildManager
from mypy.checker import TypeChecker
from mypy.errorcodes import MISC
from mypy.nodes import MypyFile
from mypy.plugin import MethodContext, ReportConfigContext
from mypy.types import Type

from typeddev._mypy import compatibility, internals, markers, reporting
from typeddev._mypy.analysis import Analysis
from typeddev._mypy.checking import Checker, Job, MypyPaths
from typeddev._mypy.configuration import Configuration
from typeddev._mypy.lookahead import Lookahead

if TYPE_CHECKING:
    from mypy.server.update import FineGrainedBuildManager


class Driver:
    """What the two ways of running have in common."""

    def __init__(self, manager: BuildManager, configuration: Configuration, run: str) -> None:
        self._manager = manager
        self._errors = manager.errors
        self._configuration = configuration
        self._run = run
        self._analysis = self._new_analysis()

    def module_parsed(self, file: MypyFile) -> None:
        """mypy skips this for a module that it parses only because one of its imports changed."""

    def module_checked(self, file: MypyFile) -> None:
        """Only from mypy 2.4 on."""

    def cache_data(self, ctx: ReportConfigContext) -> str | None:
        """Give the digest of a module's findings, which mypy stores, and checks the module again when it changes.

        mypy alone would not do so after an edit to the body of an imported function. It does not yet know which modules
        it wants errors for when it asks about its cache, so ours tells. An entry lost there costs time, not a finding.
        """
        if ctx.path.endswith(".pyi"):
            return None
        path, cache = os.path.abspath(ctx.path), self._analysis.checker.cache
        if not (ctx.is_check or self._wants(ctx.path)):
            cache.drop(path)
        elif (path in cache or not ctx.is_check) and not self._configuration.settings.excludes(path):
            return self._analysis.digest(path)
        return None

    def _new_analysis(self) -> Analysis:
        options, settings = self._manager.options, self._configuration.settings
        python = ".".join(map(str, options.python_version))
        is_kept = options.incremental and options.cache_dir != os.devnull
        folder = os.path.abspath(os.path.join(options.cache_dir, python, "@typeddev")) if is_kept else None
        job = Job(
            self._search_path(),
            settings.default_device_known,
            settings.backends,
            folder,
            self._run,
            self._configuration.finds_waits,
        )
        return Analysis(self._configuration, Checker(job, self._overlays()))

    def _wants(self, path: str) -> bool:
        """mypy ignores the errors of installed packages, of silent imports and under `ignore_errors`."""
        return not (path.endswith(".pyi") or path in self._errors.ignored_files or os.path.isdir(path))

    def _report(self) -> None:
        """Report on the module that mypy has just checked, to which `errors` is still set."""
        path = self._errors.file
        if not self._wants(path) or path in self._errors.flushed_files:
            return
        result = self._analysis.result(os.path.abspath(path))
        try:
            reporting.report(result, self._errors)
        except Exception as error:
            self._complain(f"reporting a finding failed with {error!r}")

    def _report_on(self, file: MypyFile) -> None:
        if self._wants(file.path):
            if self._errors.file != file.path:
                self._errors.set_file(file.path, file.fullname, self._manager.options.clone_for_module(file.fullname))
            self._report()

    def _complain(self, symptom: str) -> None:
        """See Note [Canary]."""
        self._errors.report(1, None, compatibility.uncooperative(symptom), MISC, origin_span=())

    def _search_path(self) -> MypyPaths:
        paths, settings = self._manager.search_paths, self._configuration.settings
        roots = dict.fromkeys([*settings.import_roots(), *paths.mypy_path, *paths.python_path])
        stub_paths = dict.fromkeys([*settings.stub_paths, *paths.mypy_path])
        return MypyPaths(tuple(roots), tuple(dict.fromkeys(paths.package_path)), tuple(stub_paths))

    def _overlays(self) -> dict[str, bytes]:
        """The unsaved text of an editor (`--shadow-file`), and a program given with `-c`."""
        overlays = {}
        for path, shadow in self._manager.shadow_map.items():
            with contextlib.suppress(OSError):  # mypy reports it
                overlays[os.path.abspath(path)] = Path(shadow).read_bytes()
        if (text := internals.program_text(self._manager)) is not None:
            overlays[os.path.abspath(internals.PROGRAM_TEXT)] = text.encode(errors="replace")
        return overlays


class Batch(Driver):
    """A plain run of mypy, or one worker of a parallel run."""

    def __init__(self, manager: BuildManager, configuration: Configuration, run: str) -> None:
        super().__init__(manager, configuration, run)
        self._builtins_written = False
        self._called = False
        self._lookahead: Lookahead | None = None
        checker = self._analysis.checker
        if not internals.is_worker(manager):
            checker.cache.tidy()
            if not (checker.overlays or internals.has_workers(manager)):
                unknown = (path for path in internals.checked_sources(manager) if path not in checker.cache)
                wanted = [path for path in unknown if not configuration.settings.excludes(path)]
                self._lookahead = Lookahead.start(checker.job, wanted)
        if compatibility.release() < compatibility.AFTER_CHECK_HOOK:
            internals.call_after_each_module(manager, self._types_exported)

    def module_checked(self, file: MypyFile) -> None:
        self._called = True
        self._report_on(file)

    def cache_data(self, ctx: ReportConfigContext) -> str | None:
        if not ctx.is_check:
            # See Note [Canary]. A new mypy starts with an empty cache, and finishes `builtins` before the user's code.
            if self._builtins_written and not self._called and self._wants(ctx.path):
                raise compatibility.refusal(compatibility.uncooperative("it is not called after each module"))
            self._builtins_written |= ctx.id == "builtins" and not self._manager.options.semantic_analysis_only
            if self._lookahead:
                self._lookahead.pass_by(os.path.abspath(ctx.path))
        return super().cache_data(ctx)

    def _types_exported(self) -> None:
        self._called = True
        self._report()


class Daemon(Driver):
    """dmypy. Its updates are driven by the calls that `markers` plants."""

    def __init__(self, manager: BuildManager, configuration: Configuration, run: str) -> None:
        super().__init__(manager, configuration, run)
        self._first_step = self._step = self._errors.error_info_map
        self._paths: dict[str, str] = {}  # of the modules that have a marker
        self._reported: set[str] = set()  # in this step
        self._updates: FineGrainedBuildManager | None = None

    def module_parsed(self, file: MypyFile) -> None:
        self._notice_changes()
        if self._wants(file.path):
            markers.insert(file)
            self._paths[file.fullname] = os.path.abspath(file.path)

    def module_checked(self, file: MypyFile) -> None:
        if self._wants(file.path) and file.path not in self._reported:
            self._report_on(file)
            if self._step is not self._first_step:
                self._complain("the daemon does not call it at each update")

    def marker_callback(self, ctx: MethodContext) -> Type:
        kind = markers.kind(ctx.context)
        # The first build may check all top levels before any function, which only `module_checked` comes after.
        is_first = self._errors.error_info_map is self._first_step
        if kind == markers.OPENING and not (is_first and compatibility.release() >= compatibility.AFTER_CHECK_HOOK):
            markers.defer_closing(cast("TypeChecker", ctx.api))
        elif kind == markers.CLOSING:
            self._notice_changes()
            self._reported.add(self._errors.file)
            self._report()
            if not is_first and self._updates is None:
                self._complain("it cannot ask the daemon to check a module again")
        return ctx.default_return_type

    def _notice_changes(self) -> None:
        """Have the daemon revisit the modules whose findings are out of date, as it revisits those with errors."""
        # The daemon takes one step for each changed module, and starts each with a new map of errors.
        if self._errors.error_info_map is self._step:
            return
        self._step = self._errors.error_info_map
        self._reported.clear()
        if self._search_path() != self._analysis.checker.job.search_path or self._manager.shadow_map:
            self._analysis = self._new_analysis()
        self._analysis.forget_changes()
        self._paths = {module: path for module, path in self._paths.items() if module in self._manager.modules}
        stale = [module for module, path in self._paths.items() if not self._analysis.has_result(path)]
        self._updates = self._updates or internals.update_manager(self._manager)
        if self._updates is not None:
            self._updates.previous_targets_with_errors.update(stale)
