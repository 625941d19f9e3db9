"""What a file's report depends on besides source: where imports are sought, and the default device."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker.report import FileReport
from typeddev._checker.source import UnreadableError
from typeddev._cli.workspace import environment, notebook
from typeddev._config.settings import Settings

if TYPE_CHECKING:
    from typeddev._checker.project import Project


class Scope(NamedTuple):
    roots: tuple[str, ...]
    installed: tuple[str, ...]
    default_device_known: bool

    @classmethod
    def of(cls, settings: Settings, python: str | None = None) -> Scope:
        installed = environment.installed_folders(settings.root, python)
        return cls(tuple(settings.import_roots()), tuple(installed), settings.default_device_known)

    def project(self) -> Project:
        # A run that finds everything in the cache never pays for importing the checker and its rules.
        from typeddev._checker.project import Project

        return Project(self.roots, self.installed, default_device_known=self.default_device_known)


def check_file(project: Project, path: str) -> FileReport:
    """Check a Python file or a notebook as it is on disk. A notebook's spans have its `module_path`."""
    if not notebook.is_notebook(path):
        return project.check(path, fingerprint=True)
    try:
        text = notebook.convert(notebook.read(path)).text
    except UnreadableError as error:
        return FileReport(path, unreadable=error.problem)
    module = notebook.module_path(path)
    project.overlay(module, text)
    report = project.check(module)
    project.overlay(module, None)
    report.path = path
    report.dependencies.pop(module, None)
    return report
