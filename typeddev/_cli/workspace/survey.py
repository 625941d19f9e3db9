"""The files that a command line names, under their settings, checked into an `Outcome`."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Iterator
from dataclasses import replace

from typeddev._checker.report import FileReport
from typeddev._cli.workspace import batch, cache, discovery, progress
from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.document import Library, Place
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.outcome import Notice, Outcome, Shortfall
from typeddev._cli.workspace.scope import ProjectKey
from typeddev._codes import CODES, PARENT
from typeddev._config import overrides
from typeddev._config import settings as _settings
from typeddev._config.baseline import Baseline
from typeddev._config.settings import Override, Settings

_ALL_LEFT_OUT = "Every file is left out by the settings, --exclude or .gitignore"


class Survey:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._codes = Override(None, _codes(args.select, "--select"), _codes(args.ignore, "--ignore"))
        self._backends = _settings.known_backends(_names(args.backend), "--backend")
        self._fail_under = None if args.fail_under is None else _settings.percentage(args.fail_under, "--fail-under")
        self._exclude = _settings.known_patterns(args.exclude, "--exclude")
        fixed = _named_settings(args.config) if args.config else None
        self._selection = discovery.select(args.paths, self._adjust, fixed)
        self.home = fixed or discovery.home(args.paths)
        scope_of, projects_of = functools.cache(ProjectKey.of), functools.cache(discovery.projects_of)
        self.scopes: dict[ProjectKey, list[str]] = {}
        for path, settings in self._selection.files.items():
            scope = scope_of(settings, projects_of(os.path.dirname(path)), args.python)
            self.scopes.setdefault(scope, []).append(path)
        if not (self.scopes or self._selection.excluded or self._selection.unlisted):
            raise CommandError(f"There are no Python files or notebooks in {', '.join(args.paths)}")

    def settings(self, path: str) -> Settings:
        return self._selection.files[path]

    @property
    def unlisted(self) -> list[Notice]:
        """The folders whose files could not be listed."""
        return [Notice(Place(path, 1), reason) for path, reason in self._selection.unlisted.items()]

    def require_files(self) -> None:
        """Refuse a check that would pass only because it, or the proof that it asks for, reaches no file."""
        # pre-commit passes the files that changed, and a commit may well touch only excluded ones.
        if not (self.scopes or self._selection.unlisted or os.environ.get("PRE_COMMIT")):
            raise CommandError(f"{_ALL_LEFT_OUT}, so nothing was checked; name other files, or exclude fewer")
        for settings in dict.fromkeys(self._selection.files.values()):
            overrides.require_matches(settings, self._selection.files)

    def _adjust(self, settings: Settings) -> Settings:
        """The command line has the last word."""
        return replace(
            settings,
            overrides=(*settings.overrides, self._codes),
            exclude=(*settings.exclude, *(_rebased(pattern, settings.root) for pattern in self._exclude)),
            respect_gitignore=settings.respect_gitignore and not self._args.no_respect_gitignore,
            backends=self._backends or settings.backends,
        )

    def warnings(self) -> Iterator[str]:
        if not self.scopes and self._selection.excluded:
            yield _ALL_LEFT_OUT
        selected = self._codes.select
        settings = {self.home, *self._selection.files.values()}
        ignores = any(layer.ignore for each in settings for layer in (Override(ignore=each.ignore), *each.overrides))
        if selected and not ignores and all(name in CODES and CODES[name].default for name in selected):
            yield f"--select adds to the default codes; to see only {', '.join(selected)}, add --ignore {PARENT}"

    def run(self) -> Outcome:
        args, files = self._args, self._selection.files
        read = functools.cache(Baseline)
        accepted = {
            each: [read(*named) for named in sorted(self._baselines(each))] for each in dict.fromkeys(files.values())
        }
        jobs, folder = args.jobs or batch.default_jobs(), self.cache_folder()
        checking = (
            report
            for scope, paths in self.scopes.items()
            for report in batch.check(scope, paths, jobs=jobs, cache_folder=folder)
        )
        reports = {report.path: report for report in progress.track(checking, len(files))}
        outcome = Outcome(Library(files))
        outcome.unreadable += self.unlisted
        for path, settings in files.items():
            outcome.add(path, reports[path], settings, accepted[settings])
        outcome.shortfalls += filter(None, self._shortfalls(outcome))
        return outcome

    def _baselines(self, settings: Settings) -> set[tuple[str, str]]:
        """Each as its file and the root that its paths count from. A part of a monorepo may have one of its own."""
        if self._args.no_baseline or self._args.write_baseline:
            return set()
        if self._args.baseline:
            return {(os.path.abspath(self._args.baseline), self.home.root)}
        return {(each.baseline, each.root) for each in (settings, self.home) if each.baseline}

    def _shortfalls(self, outcome: Outcome) -> Iterator[Shortfall | None]:
        """The option holds for all the files together, and a setting for the files that are under it."""
        if self._fail_under is not None:
            yield Shortfall.of(outcome.reports.values(), self._fail_under, "--fail-under")
            return
        groups: dict[tuple[float, str], list[FileReport]] = {}
        for path, report in outcome.reports.items():
            settings = self._selection.files[path]
            if settings.fail_under is not None and settings.file is not None:
                groups.setdefault((settings.fail_under, settings.file), []).append(report)
        for (minimum, file), reports in groups.items():
            yield Shortfall.of(reports, minimum, f'"fail-under" in {relative(file)}')

    def cache_folder(self) -> str | None:
        if self._args.no_cache:
            return None
        named = self._args.cache_dir or os.environ.get("TYPEDDEV_CACHE_DIR")
        # Code that is no project, such as an installed package, is not written to.
        root = self.home.root if _settings.is_root(self.home.root) else os.getcwd()
        usual = os.path.join(root, cache.FOLDER)
        # A link there came with the checked project, and could lead anywhere.
        return os.path.abspath(named) if named else None if os.path.islink(usual) else usual


def _names(options: list[str]) -> list[str]:
    return [name for option in options for name in option.replace(",", " ").split()]


def _codes(options: list[str], where: str) -> tuple[str, ...]:
    return _settings.known_codes(_names(options), where)


def _named_settings(file: str) -> Settings:
    settings = _settings.from_file(file)
    if settings is None:
        raise CommandError(f"{file} has no [{'tool.' * _settings.is_toml(file)}typeddev] section; add one")
    return settings


def _rebased(pattern: str, root: str) -> str:
    """A pattern with a folder in it is typed from the working directory, and matched from the settings' root."""
    if "/" not in pattern.rstrip("/") or pattern.startswith(("**/", "!")):
        return pattern
    is_absolute = pattern.startswith(os.path.join(root, ""))
    path = os.path.abspath(pattern if is_absolute else pattern.lstrip("/"))
    return "/" + path.removeprefix(os.path.join(root, "")).replace(os.sep, "/")
