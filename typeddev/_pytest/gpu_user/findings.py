"""Turn the cases that tests showed into the checker's findings, under the project's settings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from typeddev._checker.report import FileReport, Finding, Note, Span
from typeddev._cli.workspace.display import count
from typeddev._cli.workspace.document import Library
from typeddev._cli.workspace.outcome import Outcome
from typeddev._config.baseline import Baseline
from typeddev._config.settings import Settings
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.source import Spot

_MOST_PLACES = 3


class Sighting(NamedTuple):
    case: Case
    test: str

    @classmethod
    def decode(cls, fields: list[Any], test: str) -> Sighting:
        case = Case(*fields)
        return cls(case._replace(failure=Spot(*case.failure), made=case.made and Spot(*case.made)), test)

    @property
    def finding(self) -> Finding:
        case = self.case
        notes = [Note(case.story, _span(case.made))] if case.made else []
        scenario = f', replayed in the scenario "{case.scenario}"' if case.scenario else ""
        notes += [Note(f"Shown by {self.test}{scenario}"), Note(case.doubt or case.advice)]
        return Finding(_span(case.failure), case.code, case.message, tuple(notes), scope=case.failure.scope)


def _span(spot: Spot) -> Span:
    return Span(spot.path, spot.line, spot.column, spot.end_line, spot.end_column)


@dataclass
class SuiteOutcome(Outcome):
    """Where the checker counts the operations that it could check, a suite counts those that ran on the GPU."""

    on_gpu: int = 0
    executed: int = 0
    closing: list[str] = field(default_factory=list)

    @property
    def checked(self) -> int:
        return self.on_gpu

    @property
    def operations(self) -> int:
        return self.executed

    def summary(self) -> list[str]:
        return [*super().summary()[:-1], *self.closing]


def distinct(sightings: Iterable[Sighting]) -> list[Sighting]:
    """One for each cause and place, by the same test in whatever order the tests ran. A sure one comes first."""
    chosen: dict[tuple[str, Spot], Sighting] = {}
    for sighting in sorted(sightings, key=_rank):
        chosen.setdefault((sighting.case.cause, sighting.case.failure), sighting)
    return list(chosen.values())


def _rank(sighting: Sighting) -> tuple[object, ...]:
    case = sighting.case
    return bool(case.doubt), bool(case.scenario), case.failure, sighting.test


def settled(sightings: list[Sighting], cleared: Iterable[Case]) -> list[Sighting]:
    """Drop the unsure cases that a replay has confirmed or cleared, and what a replay only showed again."""
    harmless = {(case.cause, case.failure) for case in cleared}
    cases = [each.case for each in sightings]
    confirmed = {case.failure for case in cases if case.scenario and not case.doubt}
    shown = {case.failure for case in cases if not case.scenario and not case.doubt}
    seen = {case.failure for case in cases if not case.scenario}

    def stands(case: Case) -> bool:
        if case.doubt and (case.failure in confirmed or (case.cause, case.failure) in harmless):
            return False
        return not case.scenario or case.failure not in (seen if case.doubt else shown)

    return [each for each in sightings if stands(each.case)]


def filtered(findings: Iterable[Finding], settings: Settings, baselines: Sequence[Baseline] = ()) -> SuiteOutcome:
    by_file = defaultdict[str, list[Finding]](list)
    for finding in sorted(findings, key=lambda finding: finding.span):
        by_file[finding.span.path].append(finding)
    outcome = SuiteOutcome(Library())
    for path, found in by_file.items():
        outcome.add(path, FileReport(path, found), settings, baselines)
    return outcome


def by_cause(sightings: list[Sighting], settings: Settings, baselines: Sequence[Baseline] = ()) -> SuiteOutcome:
    """One finding for each cause. Places are silenced first, so that ignoring one does not hide the others."""
    causes = {sighting.finding: sighting.case.cause for sighting in sightings}
    by_place = filtered(causes, settings, baselines)
    groups = defaultdict[str, list[Finding]](list)
    for diagnostic in by_place.diagnostics:
        groups[causes[diagnostic.finding]].append(diagnostic.finding)
    outcome = filtered(map(_merged, groups.values()), settings)
    outcome.baselined = by_place.baselined
    return outcome


def _merged(findings: list[Finding]) -> Finding:
    first = findings[0]
    others = {finding.span[:2]: finding.span for finding in findings if finding.span[:2] != first.span[:2]}
    notes = [Note("It also fails at {place}", span) for span in list(others.values())[:_MOST_PLACES]]
    if len(others) > _MOST_PLACES:
        notes.append(Note(f"It fails on {count(len(others) - _MOST_PLACES, 'more line')}"))
    return first._replace(notes=(*first.notes[:-2], *notes, *first.notes[-2:]))
