"""What a file's report depends on besides source: where imports are sought, and which devices there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker.report import FileReport, Finding
from typeddev._checker.source import UnreadableError, digest
from typeddev._cli.workspace import environment, notebook
from typeddev._codes import SYNC
from typeddev._config import mypy_config
from typeddev._config.settings import Settings

if TYPE_CHECKING:
    from typeddev._checker.project import Project


class ProjectKey(NamedTuple):
    roots: tuple[str, ...]
    installed: tuple[str, ...]
    default_device_known: bool
    stub_paths: tuple[str, ...]
    backends: tuple[str, ...]
    finds_waits: bool = False

    @classmethod
    def of(cls, settings: Settings, projects: Sequence[str], python: str | None = None) -> ProjectKey:
        """`projects` are the roots above the file, nearest first."""
        tops = [*projects, settings.root]
        for_mypy = mypy_config.search_path(tops[0], settings.file)
        return cls(
            roots=tuple(dict.fromkeys([*settings.import_roots(projects), *for_mypy])),
            installed=tuple(environment.installed_folders(tops, python)),
            default_device_known=settings.default_device_known,
            stub_paths=tuple(dict.fromkeys([*settings.stub_paths, *for_mypy])),
            backends=settings.backends,
            finds_waits=settings.may_select(SYNC.name),
        )

    def project(self, remembers: bool = True) -> Project:
        # A run that finds everything in the cache never pays for importing the checker and its rules.
        from typeddev._checker.project import Project

        return Project(
            self.roots,
            self.installed,
            default_device_known=self.default_device_known,
            stub_paths=self.stub_paths,
            backends=self.backends,
            remembers=remembers,
            finds_waits=self.finds_waits,
        )


def check_file(
    project: Project, path: str, fingerprint: bool = False, fixes: Callable[[Finding], bool] | None = None
) -> FileReport:
    """Check a Python file or a notebook as it is on disk. A notebook's spans have its `module_path`."""
    if not notebook.is_notebook(path):
        return project.check(path, fingerprint=fingerprint, fixes=fixes)
    try:
        converted = notebook.convert(data := notebook.read(path))
    except UnreadableError as error:
        return FileReport(path, unreadable=error.problem)
    module = notebook.module_path(path)
    project.overlay(module, converted.text)
    report = project.check(module, fixes=fixes)
    project.overlay(module, None)
    report.path, report.digest, report.unparsed = path, digest(data), converted.unparsed
    report.dependencies.pop(module, None)
    return report
