"""Try cures on the checker's overlays, and keep one only if its finding goes away and none appears."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from typeddev._checker.report import FileReport, Finding, Span
from typeddev._cli.fixing import edits
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace import notebook
from typeddev._cli.workspace.document import Document, Library

if TYPE_CHECKING:
    from typeddev._checker.project import Project

# The result of a reported operation is unknown, so in `(x - self.mean) / self.std` one cure uncovers the next finding.
_LONGEST_CHAIN = 12
_Key = tuple[object, ...]


@dataclass(frozen=True)
class _State:
    drafts: dict[str, Draft]
    reports: dict[str, FileReport]  # of the files that were checked again


class Repairer:
    """All paths are the checker's. The caller resets the overlays of `touched` when it is done."""

    def __init__(self, project: Project, library: Library, reports: Mapping[str, FileReport]) -> None:
        """`reports` are those of the files that may be edited, and must not get worse."""
        self._project = project
        self._library = library
        self._reports = reports
        self._overlaid: dict[str, Draft] = {}
        self.touched: set[str] = set()

    def repair(self, wanted: Sequence[Finding]) -> tuple[dict[str, Draft], int]:
        """The edited files, and how many of the findings they no longer give."""
        start = _State({}, {})
        # A file that imports an edited one is checked once at the end, and at every step only if that did it harm.
        watched: set[str] = set()
        while True:
            state = start
            for finding in wanted:
                state = self._cure(state, self._key(start, finding), finding.span.path, watched) or state
            importers = [path for path, report in self._reports.items() if report.dependencies.keys() & state.drafts]
            end = self._check(state, [*importers, *state.reports]) or start
            harmed = {path for path in end.reports if self._keys(end, [path]) - self._keys(start, [path])}
            if harmed <= watched:
                break
            watched |= harmed
        if harmed:
            return {}, 0
        gone = self._keys(start, end.reports) - self._keys(end, end.reports)
        return end.drafts, (gone & Counter(self._key(start, finding) for finding in wanted)).total()

    def _report(self, state: _State, path: str) -> FileReport:
        return state.reports.get(path) or self._reports[path]

    def _key(self, state: _State, finding: Finding) -> _Key:
        """What tells a finding from the others, and stays the same while lines are edited and added."""
        path, line = finding.span.path, finding.span.line
        line = state.drafts[path].origins[line - 1] if path in state.drafts else line
        return path, line, finding.code, finding.message, finding.opt_in

    def _keys(self, state: _State, paths: Iterable[str]) -> Counter[_Key]:
        return Counter(
            self._key(state, finding) for path in set(paths) for finding in self._report(state, path).findings
        )

    def _cure(self, before: _State, key: _Key, path: str, watched: set[str]) -> _State | None:
        state = before
        paths, owed = {path, *watched}, Counter([key])
        for _ in range(_LONGEST_CHAIN):
            found = (each for file in sorted(paths) for each in self._report(state, file).findings)
            cure = next((each.fix for each in found if each.fix and self._key(state, each) in owed), None)
            if cure is None or cure.span.path not in self._reports:
                return None
            target = cure.span.path
            draft = state.drafts.get(target) or Draft.of(self._library[target])
            if not (changes := edits.spell(cure, Document.of_text(target, draft.text))):
                return None
            paths.add(target)
            edited = self._check(_State({**state.drafts, target: draft.edited(changes)}, state.reports), paths)
            if edited is None:
                return None
            # A device that the checker cannot follow makes a finding go away too, without curing anything.
            sees_less = self._report(edited, path).checked < self._report(state, path).checked
            if cure.kind == "add-device" and sees_less and not self._is_placed(cure.span):
                return None
            state = edited
            owed = self._keys(state, paths) - (self._keys(before, paths) - Counter([key]))
            if not owed:
                return state
        return None

    def _is_placed(self, call: Span) -> bool:
        """Whether the checker knows the device of a call's result, now that the call has grown."""
        hints = self._project.check(call.path, hints=True).hints
        return any(hint.span[:3] == call[:3] and hint.span > call for hint in hints)

    def _check(self, state: _State, paths: Iterable[str]) -> _State | None:
        """The state with fresh reports for `paths`; None if one of them can no longer be checked in full."""
        paths = set(paths)
        notebooks = {path for path in paths - self.touched if notebook.is_module_path(path)}
        for path in {*state.drafts, *self._overlaid, *notebooks}:
            draft = state.drafts.get(path)
            if path not in self.touched or draft is not self._overlaid.get(path):
                self._project.overlay(path, draft.text if draft else self._library[path].text)
                self.touched.add(path)
        self._overlaid = state.drafts
        reports = dict(state.reports)
        for path in sorted(paths):
            report = self._project.check(path)
            if report.unreadable or len(report.internal_errors) > len(self._reports[path].internal_errors):
                return None
            reports[path] = report
        return _State(state.drafts, reports)
