"""What a check found, after settings and ignore comments, in the terms that every output format shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from typeddev._checker.report import FileReport, Finding, Problem, Span
from typeddev._cli.workspace.display import count, printable
from typeddev._cli.workspace.document import Library, Place
from typeddev._codes import UNPROVED
from typeddev._config.baseline import Baseline
from typeddev._config.ignore_comments import IgnoreComments
from typeddev._config.mypy_proof import MypyProof
from typeddev._config.settings import Settings


class PlacedNote(NamedTuple):
    message: str
    place: Place | None


class Diagnostic(NamedTuple):
    place: Place
    notes: tuple[PlacedNote, ...]
    finding: Finding


class Notice(NamedTuple):
    """Something other than a finding that is said about a place."""

    place: Place
    message: str


class Shortfall(NamedTuple):
    """Fewer operations were checked than `fail-under` asks for."""

    checked: int
    operations: int
    minimum: float  # in percent
    source: str  # the option or the setting that asks

    @classmethod
    def of(cls, reports: Collection[FileReport], minimum: float, source: str) -> Shortfall | None:
        checked, operations = sum(each.checked for each in reports), sum(each.operations for each in reports)
        if operations and 100 * checked / operations < minimum:
            return cls(checked, operations, minimum, source)
        return None

    @property
    def message(self) -> str:
        share = 10_000 * self.checked // self.operations / 100  # rounded down, so that it never looks like enough
        return (
            f"Only {share:g}% of the tensor operations were checked, and {self.source} asks for {self.minimum:g}%; "
            "--coverage lists the others"
        )


@dataclass
class ProofTotals:
    """How far the proof reaches."""

    is_wanted: bool = False  # in any file
    annotated: int = 0  # functions, in the files where it is wanted
    proved: int = 0
    outside: int = 0  # functions that use tensors, and have no annotation or are in another file
    silenced: int = 0  # gaps, by comments

    def add(self, report: FileReport, is_wanted: bool) -> None:
        self.is_wanted |= is_wanted
        self.annotated += report.annotated if is_wanted else 0
        self.proved += report.proved if is_wanted else 0
        self.outside += report.unannotated + (0 if is_wanted else report.annotated)

    @property
    def message(self) -> str:
        return (
            f"Proved {self.proved} of {count(self.annotated, 'annotated function')}; "
            f"{count(self.outside, 'function')} with tensors outside the proof; "
            f"{count(self.silenced, 'gap')} silenced by comments"
        )


@dataclass
class Outcome:
    library: Library
    reports: dict[str, FileReport] = field(default_factory=dict)  # of the files that could be checked
    diagnostics: list[Diagnostic] = field(default_factory=list)
    unreadable: list[Notice] = field(default_factory=list)
    internal_errors: list[Notice] = field(default_factory=list)
    reveals: list[Notice] = field(default_factory=list)
    shortfalls: list[Shortfall] = field(default_factory=list)
    proof: ProofTotals = field(default_factory=ProofTotals)
    baselined: int = 0
    outdated: int = 0  # entries of the baseline that matched nothing
    fixed: int | None = None  # None unless fixes were tried
    allows_unsafe: bool = False
    unsafe_fixes: int = 0  # how many more --unsafe-fixes repairs, where that was tried
    _mypy_proof: MypyProof = field(default_factory=MypyProof)

    def add(self, path: str, report: FileReport, settings: Settings, baselines: Sequence[Baseline] = ()) -> None:
        if report.unreadable is not None:
            self.unreadable.append(Notice(self._line(path, report.unreadable), report.unreadable.message))
            return
        self.reports[path] = report
        self.unreadable += (Notice(self._line(path, each), each.message) for each in report.unparsed)
        for stub in report.broken_stubs:
            if all(place.path != stub.path for place, _ in self.unreadable):
                message = f"This device stub is not used. {stub.problem.message}"
                self.unreadable.append(Notice(Place(stub.path, stub.problem.line), message))
        wants_proof = self._wants_proof(path, report, settings)
        self.proof.add(report, wants_proof)
        shown = self._shown(path, report, settings, wants_proof)
        new = shown
        for baseline in baselines if shown else ():
            new = baseline.new(new, path, self.library[path].lines)
        self.baselined += len(shown) - len(new)
        self.outdated += max(max((each.count(path) for each in baselines), default=0) - len(shown) + len(new), 0)
        self.diagnostics += map(self._diagnostic, new)
        if report.internal_errors:
            comments = IgnoreComments(self.library[path].text, for_proof=True)
            skipped = (each for each in report.internal_errors if not comments.excuse(each))
            self.internal_errors += (Notice(self._line(path, each), each.message) for each in skipped)
        for reveal in report.reveals:
            self.reveals.append(Notice(self.library.place(reveal.span), f'Revealed device type is "{reveal.text}"'))

    def _wants_proof(self, path: str, report: FileReport, settings: Settings) -> bool:
        """Where typeddev's settings and options are silent, mypy's decide."""
        if settings.excludes(path):
            return False
        if (choice := settings.choice(UNPROVED.name, path)) is not None:
            return choice
        text = self.library[path].text if report.findings or report.annotated else ""
        return self._mypy_proof.is_enabled(path, text, settings)

    def _shown(self, path: str, report: FileReport, settings: Settings, wants_proof: bool) -> list[Finding]:
        """Return the findings that neither the settings nor a comment silence."""
        findings = [
            each
            for each in report.findings
            if (wants_proof if each.code == UNPROVED.name else settings.shows(each, path))
        ]
        if not findings:
            return []
        comments = IgnoreComments(self.library[path].text, for_proof=wants_proof)
        self.proof.silenced += sum(each.code == UNPROVED.name and comments.silence(each) for each in findings)
        return [each for each in findings if not comments.silence(each)]

    def _line(self, path: str, problem: Problem) -> Place:
        return self.library.place(Span(path, problem.line, 0, problem.line, 0))._replace(end_line=0, end_column=0)

    def _diagnostic(self, finding: Finding) -> Diagnostic:
        notes = []
        for note in finding.notes:
            place = note.place and self.library.place(note.place)
            notes.append(PlacedNote(note.text.replace("{place}", place.file_and_line) if place else note.text, place))
        return Diagnostic(self.library.place(finding.span), tuple(notes), finding)

    @property
    def checked(self) -> int:
        return sum(report.checked for report in self.reports.values())

    @property
    def operations(self) -> int:
        return sum(report.operations for report in self.reports.values())

    @property
    def failures(self) -> list[Notice]:
        """The files, cells and functions that could not be checked."""
        return [*self.unreadable, *self.internal_errors]

    @property
    def status(self) -> int:
        return 2 if self.failures else 1 if self.diagnostics or self.shortfalls else 0

    def is_fixable(self, finding: Finding) -> bool:
        """Whether --fix, with this run's options, will try a fix."""
        return finding.fix is not None and (finding.fix.is_safe or self.allows_unsafe)

    def summary(self) -> list[str]:
        lines = [] if self.fixed is None else [f"Fixed {count(self.fixed, 'error')}"]
        files = count(len({each.place.path for each in self.diagnostics}), "file")
        found = f"Found {count(len(self.diagnostics), 'error')} in {files}" if self.diagnostics else "Found no errors"
        lines.append(found + (f", apart from {self.baselined} in the baseline" if self.baselined else ""))
        lines[-1] += f" (--fix --unsafe-fixes would repair {self.unsafe_fixes})" if self.unsafe_fixes else ""
        if self.outdated:
            lines.append(f"No longer seen: {count(self.outdated, 'finding')} of the baseline; rewrite it to drop them")
        if self.failures:
            parts = Counter("cell" if place.path in self.reports else "file" for place, _ in self.unreadable)
            parts.update("function" for _ in self.internal_errors)
            lines.append(f"Could not check {' and '.join(count(number, noun) for noun, number in parts.items())}")
        lines += (printable(each.message) for each in self.shortfalls)
        lines += [self.proof.message] if self.proof.is_wanted else []
        operations = count(self.operations, "tensor operation")
        return [*lines, f"Checked {self.checked} of {operations} in {count(len(self.reports), 'file')}"]
