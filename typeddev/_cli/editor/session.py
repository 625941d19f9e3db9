"""The editor's open buffers, checked as they are typed, against whatever is on disk for the rest."""

from __future__ import annotations

import os
from dataclasses import dataclass

from typeddev._checker.project import Project
from typeddev._checker.report import FileReport, Finding
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.fixing.repair import Repairer
from typeddev._cli.workspace import discovery
from typeddev._cli.workspace.document import Document, Library
from typeddev._cli.workspace.outcome import Diagnostic, Outcome
from typeddev._cli.workspace.scope import ProjectKey
from typeddev._config.baseline import Baseline
from typeddev._config.digests import Digests
from typeddev._config.settings import Settings, SettingsError


@dataclass
class CheckedDocument:
    document: Document
    scope: ProjectKey
    report: FileReport
    outcome: Outcome
    trouble: str | None  # a fault in the settings or the baseline, which were done without
    fixable: list[Diagnostic] | None = None  # None until fixes are asked for


class Session:
    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._buffers: dict[str, Document] = {}
        self._projects: dict[ProjectKey, Project] = {}
        self._scopes: dict[tuple[Settings, tuple[str, ...]], ProjectKey] = {}
        self._digests = Digests()
        self._results: dict[str, CheckedDocument] = {}
        self._last_parsed: dict[str, CheckedDocument] = {}
        self.stale: set[str] = set()  # open files whose result may be out of date

    def edit(self, path: str, text: str | None) -> None:
        """The buffer holds `text` now. None closes it."""
        if text is None:
            for table in (self._buffers, self._results, self._last_parsed):
                table.pop(path, None)
            self.stale.discard(path)
        else:
            text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
            self._buffers[path] = Document.of_text(path, text)
            self.stale.add(path)
        for project in self._projects.values():
            project.overlay(path, text)
        reports = (result.report for result in self._results.values())
        self.stale.update(each.path for each in reports if path in each.dependencies or path in each.found)

    def refresh(self) -> None:
        """Something on disk changed. The next check of each file finds out what."""
        self._scopes.clear()
        self.stale.update(self._buffers)

    def is_open(self, path: str) -> bool:
        return path in self._buffers

    def result(self, path: str) -> CheckedDocument:
        if path in self.stale or path not in self._results:
            self.stale.discard(path)
            result = self._results[path] = self._check(path)
            if result.report.unreadable is None:
                self._last_parsed[path] = result
        return self._results[path]

    def diagnostics(self, path: str) -> list[tuple[Diagnostic, CheckedDocument, int]]:
        """Each with the result that it is from, and the number of lines by which it has moved since.

        While a file does not parse, its last findings stay, apart from those on the lines being typed.
        """
        result = self.result(path)
        if result.report.unreadable is None or path not in self._last_parsed:
            return [(each, result, 0) for each in result.outcome.diagnostics]
        last = self._last_parsed[path]
        old, new = last.document.lines, result.document.lines
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        return [
            (each, last, 0 if each.place.end_line <= head else len(new) - len(old))
            for each in last.outcome.diagnostics
            if each.place.end_line <= head or each.place.line > len(old) - tail
        ]

    def fixable(self, path: str) -> list[Diagnostic]:
        """Return the file's diagnostics that have a fix, each with that fix."""
        result = self.result(path)
        if result.fixable is None:
            shown = {each.finding: each for each in result.outcome.diagnostics}
            found = self._projects[result.scope].check(path, fixes=shown.__contains__).findings
            result.fixable = [shown[each._replace(fix=None)]._replace(finding=each) for each in found if each.fix]
        return result.fixable

    def repair(self, path: str, findings: list[Finding], *, elsewhere: bool, unsafe: bool) -> dict[str, Draft]:
        """Verified edits of this file, and if `elsewhere`, of the project's other files."""
        result = self.result(path)
        project = self._projects[result.scope]
        reports = {path: result.report}
        for fix in (finding.fix for finding in findings if finding.fix and elsewhere):
            target = fix.span.path
            if target not in reports and "site-packages" not in target.split(os.sep):
                reports[target] = project.check(target)
        repairer = Repairer(project, result.outcome.library, reports, unsafe=unsafe)
        try:
            return repairer.repair(findings)[0]
        finally:
            for each in repairer.touched:
                project.overlay(each, self._buffers[each].text if each in self._buffers else None)

    def _check(self, path: str) -> CheckedDocument:
        trouble, accepted = None, []
        settings = Settings(os.path.dirname(path))
        try:
            settings = discovery.settings_for(os.path.dirname(path))
            accepted = [Baseline(settings.baseline, settings.root)] if settings.baseline else []
        except SettingsError as error:
            trouble = str(error)
        key = (settings, discovery.projects_of(os.path.dirname(path)))
        if key not in self._scopes:
            self._scopes[key] = ProjectKey.of(*key, self._python)
        scope = self._scopes[key]
        project = self._project(scope)
        report = project.check(path, hints=True)
        # Not every editor watches files, so a report's own dependencies tell whether it saw the disk as it is now.
        for _ in range(5):
            on_disk = ((each, then) for each, then in report.dependencies.items() if each not in self._buffers)
            changed = [each for each, then in on_disk if self._digests.of(each) != then]
            changed += [each for each in report.found if each not in self._buffers and not os.path.lexists(each)]
            if not changed:
                break
            for each in changed:
                project.forget(each)
            report = project.check(path, hints=True)
        library = Library()
        for document in self._buffers.values():
            library.add(document)
        outcome = Outcome(library)
        outcome.add(path, report, settings, accepted)
        return CheckedDocument(self._buffers[path], scope, report, outcome, trouble)

    def _project(self, scope: ProjectKey) -> Project:
        if scope not in self._projects:
            in_use = {scope, *(result.scope for result in self._results.values())}
            self._projects = {each: project for each, project in self._projects.items() if each in in_use}
            self._projects[scope] = scope.project()
            for path, document in self._buffers.items():
                self._projects[scope].overlay(path, document.text)
        return self._projects[scope]


def _common(first: list[str], second: list[str]) -> int:
    """The length of the start that both share."""
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
