"""Try fixes on the checker's overlays, and keep one only if its finding goes away and none appears.

Fixes are tried many at a time, so that the number of checks does not grow with the number of findings.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker.report import FileReport, Finding, Fix
from typeddev._cli.fixing import edits
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace import notebook
from typeddev._cli.workspace.document import Document, Library
from typeddev._config.ignore_comments import IgnoreComments

if TYPE_CHECKING:
    from typeddev._checker.project import Project

# The result of a reported operation is unknown, so in `(x - self.mean) / self.std` one fix uncovers the next finding.
_LONGEST_CHAIN = 24


class _Key(NamedTuple):
    """What tells a finding from the others, and stays the same while lines are edited and added."""

    path: str
    scope: str
    line: int
    code: str
    message: str


class _State(NamedTuple):
    drafts: dict[str, Draft]
    findings: dict[str, dict[_Key, Finding]]  # of the files that were checked again


class Repairer:
    """All paths are the checker's. The caller resets the overlays of `touched` when it is done."""

    def __init__(self, project: Project, library: Library, reports: Mapping[str, FileReport], *, unsafe: bool) -> None:
        """`reports` are those of the files that may be edited, and must not get worse."""
        self._project = project
        self._library = library
        self._reports = reports
        self._unsafe = unsafe
        self._opted_in: set[str] = set()
        self._overlaid: dict[str, Draft] = {}
        self.touched: set[str] = set()

    def repair(self, wanted: Sequence[Finding]) -> tuple[dict[str, Draft], int]:
        """The edited files, and how many of the findings they no longer give."""
        self._opted_in = {finding.code for finding in wanted if finding.opt_in}
        start = self._check(_State({}, {}), {finding.span.path for finding in wanted})  # which gives them their fixes
        if start is None:
            return {}, 0
        keys = [_key(finding, None) for finding in wanted]
        fixable = [key for key in keys if (found := start.findings[key.path].get(key)) and self._fix(found)]
        state, groups = start, [fixable]
        while groups:
            group = [key for key in groups.pop() if key in self._findings(state, key.path)]
            tried, complaints = self._try(state, group)
            if tried and not complaints:
                state = tried
            elif len(group) > 1:
                groups += _regroup(group, complaints)
        return state.drafts, sum(key not in state.findings[key.path] for key in keys) if state.drafts else 0

    def _fix(self, finding: Finding) -> Fix | None:
        fix = finding.fix
        return fix if fix and (fix.is_safe or self._unsafe) and fix.span.path in self._reports else None

    def _findings(self, state: _State, path: str) -> dict[_Key, Finding]:
        if path not in state.findings:  # neither it nor what it imports was edited
            state.findings[path] = self._keyed(self._reports[path], None)
        return state.findings[path]

    def _keyed(self, report: FileReport, draft: Draft | None) -> dict[_Key, Finding]:
        return {_key(finding, draft): finding for finding in report.findings if self._counts(finding)}

    def _counts(self, finding: Finding) -> bool:
        return not finding.opt_in or finding.code in self._opted_in

    def _try(self, before: _State, group: Collection[_Key]) -> tuple[_State | None, set[_Key]]:
        """Fix the group and what that uncovers. What is then left or new is returned; None means a broken file."""
        state, own = before, set(group)
        owed = {key: before.findings[key.path][key] for key in group}
        for _ in range(_LONGEST_CHAIN):
            drafts = self._edited(state, {fix for finding in owed.values() if (fix := self._fix(finding))})
            if not drafts:
                break
            importers = (
                path for path, report in self._reports.items() if not drafts.keys().isdisjoint(report.dependencies)
            )
            checked = self._check(_State(state.drafts | drafts, state.findings), {*drafts, *importers})
            if checked is None:
                return None, set()
            state, owed = checked, {}
            for path, findings in state.findings.items():
                known = self._findings(before, path)
                if new := {key: each for key, each in findings.items() if key in own or key not in known}:
                    comments = IgnoreComments((state.drafts.get(path) or self._library[path]).text)
                    owed |= {key: each for key, each in new.items() if not comments.silence(each)}
        return state, set(owed)

    def _edited(self, state: _State, fixes: Iterable[Fix]) -> dict[str, Draft]:
        by_path: dict[str, list[Fix]] = {}
        for fix in fixes:
            by_path.setdefault(fix.span.path, []).append(fix)
        drafts = {}
        for path, own in by_path.items():
            draft = state.drafts.get(path) or Draft.of(self._library[path])
            if spelled := edits.spell(own, Document.of_text(path, draft.text)):
                drafts[path] = draft.edited([edit for each in spelled.values() for edit in each])
        return drafts

    def _check(self, state: _State, paths: set[str]) -> _State | None:
        """The state with fresh findings for `paths`; None if one of them can no longer be checked in full."""
        notebooks = {path for path in paths - self.touched if notebook.is_module_path(path)}
        for path in {*state.drafts, *self._overlaid, *notebooks}:
            draft = state.drafts.get(path)
            if path not in self.touched or draft is not self._overlaid.get(path):
                self._project.overlay(path, draft.text if draft else self._library[path].text)
                self.touched.add(path)
        self._overlaid = state.drafts
        findings = dict(state.findings)
        for path in sorted(paths):
            report = self._project.check(path, fixes=self._counts)
            if report.unreadable or len(report.internal_errors) > len(self._reports[path].internal_errors):
                return None
            findings[path] = self._keyed(report, state.drafts.get(path))
        return _State(state.drafts, findings)


def _key(finding: Finding, draft: Draft | None) -> _Key:
    line = draft.origins[finding.span.line - 1] if draft else finding.span.line
    return _Key(finding.span.path, finding.scope, line, finding.code, finding.message)


def _regroup(group: list[_Key], complaints: set[_Key]) -> list[list[_Key]]:
    """Smaller groups to try, last first. A complaint is put down to a fix in its own function, if there is one."""
    if not complaints.isdisjoint(group):
        return [[key for key in group if key not in complaints]]
    blamed = {key[:2] for key in complaints}
    sizes = Counter(key[:2] for key in group if key[:2] in blamed)
    if not sizes:
        return [group[len(group) // 2 :], group[: len(group) // 2]]
    halves: list[list[_Key]] = [[], []]
    seen = Counter[tuple[str, str]]()
    for key in group:
        if sizes[key[:2]] != 1:
            seen[key[:2]] += 1
            halves[key[:2] not in blamed or seen[key[:2]] <= sizes[key[:2]] // 2].append(key)
    return halves
