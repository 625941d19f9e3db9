"""Try proposals on the checker's overlays, and keep those that give no new error.

One signature tells of its callers and callees, so it goes on in rounds until one changes nothing. A round depends on
the text alone, which is why a second run finds nothing to do.
"""

from __future__ import annotations

import ast
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from typeddev._checker.driver.inference.proposals import RETURN, Proposal, Proposals, Slot
from typeddev._checker.report import FileReport, Span
from typeddev._cli.annotating.spelling import Source
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace.document import Document

if TYPE_CHECKING:
    from typeddev._checker.project import Project


class Left(NamedTuple):
    """A parameter or a result that stays without a device."""

    function: Span  # in the annotated text
    name: str
    slot: str
    reason: str

    @property
    def text(self) -> str:
        subject = "the result" if self.slot == RETURN else f'"{self.slot}"'
        return f'Left {subject} of "{self.name}": {self.reason}'


class Key(NamedTuple):
    """Of a slot, whatever the edits around it."""

    path: str
    function: str
    slot: str


class _Trial(NamedTuple):
    proposal: Proposal
    slot: Slot

    @property
    def path(self) -> str:
        return self.proposal.span.path

    @property
    def key(self) -> Key:
        return Key(self.path, self.proposal.name, self.slot.name)


class Annotator:
    """All paths are the checker's."""

    def __init__(self, project: Project, documents: Mapping[str, Document], barred: Mapping[Key, str]) -> None:
        """`barred` has slots that are to stay as they are, each with the reason."""
        self._project, self._barred = project, barred
        self.drafts = {path: Draft.of(document) for path, document in documents.items()}
        self.written: list[tuple[Key, Slot]] = []
        self._overlaid: dict[str, str] = {}
        self._overlay(self.drafts)
        self.reports = {path: project.check(path) for path in documents}
        self._proposals: dict[str, Proposals] = {}
        self._sources: dict[str, Source] = {}
        self._refused: dict[tuple[Span, str], str] = {}
        self._star_imported = {name for document in documents.values() for name in _star_imported(document)}

    @property
    def functions(self) -> list[Proposal]:
        return [function for path in self.drafts for function in self._proposals[path].functions]

    def left(self) -> Iterator[Left]:
        for function in self.functions:
            refused = {slot.name: self._refused[function.span, slot.name] for slot in function.slots}
            for slot, reason in (function.left | refused).items():
                yield Left(function.span, function.name, slot, reason)

    def run(self) -> None:
        stale = set(self.drafts)
        while stale:
            self._overlay(self.drafts)
            for path in sorted(stale):
                self._proposals[path] = self._project.infer(path)
                self._sources[path] = self._source(path)
            stale = self._affected(self._round())

    def _source(self, path: str) -> Source:
        module = os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
        return Source(Document.of_text(path, self.drafts[path].text), module in self._star_imported)

    def _affected(self, changed: Iterable[str]) -> set[str]:
        edited = set(changed)
        return edited | {path for path, report in self.reports.items() if report.dependencies.keys() & edited}

    def _round(self) -> set[str]:
        """The files that it changed."""
        self._refused.clear()
        trials = []
        for function in self.functions:
            source = self._sources[function.span.path]
            if function.slots and source.has_type_comment(source.function(function.span)):
                reason = "the function has a type comment"
                self._refused.update({(function.span, slot.name): reason for slot in function.slots})
            else:
                trials += [_Trial(function, slot) for slot in function.slots]
        barred = (each for each in trials if each.key in self._barred)
        self._refused.update({(each.proposal.span, each.slot.name): self._barred[each.key] for each in barred})
        watched: set[str] = set()
        kept = [each for each in trials if each.key not in self._barred]
        while True:
            drafts = self._edited(kept)
            self._overlay(drafts)
            edited = {trial.path for trial in kept if drafts[trial.path].text != self.drafts[trial.path].text}
            reports = {path: self._project.check(path) for path in sorted(self._affected(edited))}
            harmed = {path for path, report in reports.items() if self._harm(report)}
            if not harmed:
                break
            # Only a file that was harmed is checked at each step, and only what it reads can be to blame.
            read = {each for path in harmed for each in (path, *reports[path].dependencies)}
            watched |= harmed
            innocent = [trial for trial in kept if trial.path not in read]
            fewer = self._accepted(innocent, [trial for trial in kept if trial.path in read], sorted(watched))
            kept = fewer if len(fewer) < len(kept) else self._accepted([], kept, sorted(self.drafts))
        for trial in kept:
            self._refused[trial.proposal.span, trial.slot.name] = "its annotation is broken over lines"
        self.drafts = drafts
        self.written += [(trial.key, trial.slot) for trial in kept if trial.path in edited]
        self.reports.update(reports)
        return edited

    def _accepted(self, kept: list[_Trial], doubted: list[_Trial], paths: Sequence[str]) -> list[_Trial]:
        """`kept`, and as many of `doubted` as do `paths` no harm, found by halving."""
        self._overlay(self._edited([*kept, *doubted]))
        harm = next(filter(None, (self._harm(self._project.check(path)) for path in paths)), None)
        if harm is None:
            return [*kept, *doubted]
        if len(doubted) <= 1:
            self._refused.update({(each.proposal.span, each.slot.name): harm for each in doubted})
            return kept
        middle = len(doubted) // 2
        # The parameters of one function are tried together before they are tried apart.
        cuts = [n for n in range(1, len(doubted)) if doubted[n].proposal is not doubted[n - 1].proposal]
        cut = min(cuts, key=lambda n: abs(n - middle), default=1)
        return self._accepted(self._accepted(kept, doubted[:cut], paths), doubted[cut:], paths)

    def _harm(self, report: FileReport) -> str | None:
        """What is wrong with a file now that was not before."""
        before = self.reports[report.path]
        if report.unreadable or len(report.internal_errors) > len(before.internal_errors):
            return "the checker could not follow the code with it"
        known = Counter((each.scope, each.code) for each in before.findings if not each.opt_in)
        messages = {(each.scope, each.message) for each in before.findings}
        errors = (each for each in report.findings if not each.opt_in)
        for finding in sorted(errors, key=lambda each: (each.scope, each.message) not in messages):
            known[finding.scope, finding.code] -= 1
            if known[finding.scope, finding.code] < 0:
                where = (
                    f'"{finding.scope}"' if finding.scope else os.path.basename(self.drafts[report.path].original.path)
                )
                return f"it would give an error in {where}: {finding.message}"
        return None

    def _edited(self, trials: Sequence[_Trial]) -> dict[str, Draft]:
        barred = {span for each in self._proposals.values() for span in each.not_generic}
        generic = {trial.proposal.owner.span for trial in trials if trial.proposal.owner} - barred
        by_file: dict[str, list[_Trial]] = {}
        for trial in trials:
            by_file.setdefault(trial.path, []).append(trial)
        edits = {path: self._sources[path].edits(own, generic) for path, own in by_file.items()}
        return self.drafts | {path: self.drafts[path].edited(own) for path, own in edits.items()}

    def _overlay(self, drafts: Mapping[str, Draft]) -> None:
        for path, draft in drafts.items():
            if self._overlaid.get(path) != (text := draft.text):
                self._project.overlay(path, text)
                self._overlaid[path] = text


def _star_imported(document: Document) -> Iterator[str]:
    """The last names of the modules that it imports with `*`, where it also has a use for what they might hide."""
    tree = ast.parse(document.text)
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    if any((alias.asname or alias.name) in ("Tensor", "Scalar", "Device") for each in imports for alias in each.names):
        yield from ((each.module or "").rpartition(".")[2] for each in imports if each.names[0].name == "*")
