"""All that `typeddev annotate` would do to the files of one scope: infer, edit, and check what comes of it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping

from typeddev._checker.driver.inference import signatures
from typeddev._checker.driver.inference.facts import RETURN, Proposal
from typeddev._checker.report import Finding, Span
from typeddev._checker.source import UnreadableError
from typeddev._cli.annotating import comparison, verification
from typeddev._cli.annotating.spelling import Source
from typeddev._cli.annotating.surroundings import RestOfProject
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.fixing.files import Change
from typeddev._cli.workspace import document, progress
from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.document import Document
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.scope import ProjectKey


class Plan:
    """All paths are the checker's."""

    def __init__(self, scope: ProjectKey, documents: Mapping[str, Document], is_scripted: bool) -> None:
        self._project, self._is_scripted = scope.project(), is_scripted
        self.drafts = {path: Draft.of(each) for path, each in documents.items()}
        for path in (path for path, each in documents.items() if each.notebook):
            self._project.overlay(path, documents[path].text)
        inferred = list(progress.track(map(self._project.infer, documents), len(documents)))
        self.before = {each.report.path: each.report for each in inferred}
        self.after = dict(self.before)
        readable = [documents[path].text for path, report in self.before.items() if not report.unreadable]
        self._surroundings = RestOfProject(readable)
        self._summaries = [summary for each in inferred for summary in each.summaries]
        read = (each for each in self._summaries if each.name.rpartition(".")[2] in self._surroundings.read)
        self._barred = {each.span: "its annotations may be read at run time" for each in read}
        self._proposals: dict[str, list[Proposal]] = {}
        self._written: dict[str, list[Proposal]] = {}
        self._attempts: Counter[Span] = Counter()
        self._check(self._edit())
        while self._withdraw_false_promises() | self._withdraw_hiding():
            self._check(self._edit())

    def _edit(self) -> set[str]:
        """Bring the drafts up to date with what is barred, and return the files that changed."""
        self._proposals = {path: [] for path in self.drafts}
        for proposal in signatures.propose(self._summaries, self._barred, self._is_scripted):
            self._proposals[proposal.span.path].append(proposal)
        changed = set()
        for path, proposals in self._proposals.items():
            wanted = [each for each in proposals if each.slots]
            if wanted != self._written.get(path, []):
                self.drafts[path] = self._edited(path, wanted)
                self._written[path] = [each for each in wanted if each.span not in self._barred]
                self._project.overlay(path, self.drafts[path].text)
                changed.add(path)
        return changed

    def _edited(self, path: str, proposals: list[Proposal]) -> Draft:
        original = self.drafts[path].original
        module = os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
        source = Source(original, self._surroundings.reserved(module), self._is_scripted)
        draft = Draft.of(original).edited(source.edits(proposals))
        self._barred |= source.left
        if verification.is_same_program(original.text, draft.text):
            return draft
        self._barred |= {each.span: "the edit would change more of the file than its annotations" for each in proposals}
        return Draft.of(original)

    def _check(self, changed: set[str]) -> None:
        """Check the files that the changes can reach."""
        stale = [
            path
            for path, report in self.after.items()
            if changed and (report is self.before[path] or path in changed or report.dependencies.keys() & changed)
        ]
        for report in progress.track(map(self._project.check, stale), len(stale)):
            self.after[report.path] = report

    def _withdraw_false_promises(self) -> bool:
        """Bar the annotations of functions that turn out to work only on a GPU, and tell whether there were any."""
        found: set[Span] = set()
        for path, written in self._written.items():
            for scope in {each.scope for each in self.after[path].findings if each.needs_gpu}:
                # In a method without a signature, the type variable is the one that the others give its module.
                owner = scope.rpartition(".")[0]
                own = {each.span for each in written if each.name == scope}
                found |= own or {each.span for each in written if each.name.startswith(f"{owner}.")}
        self._barred |= dict.fromkeys(found, signatures.MEETS_FIXED)
        return bool(found)

    def _withdraw_hiding(self) -> bool:
        """Bar the annotations that may hide a finding, and tell whether there were any.

        Each try widens the circle: the functions that it speaks of, those that they call, its file, and all
        that the file reads.
        """
        suspects: set[Span] = set()
        lost = list(comparison.lost(self.before, self.after, self.drafts, self._is_settled))
        for finding in lost:
            path, places = finding.span.path, comparison.places(finding)
            written = [each for file in (path, *self.after[path].dependencies) for each in self._written.get(file, ())]
            spoken = {each.span for each in self._summaries if any(_covers(each.span, place) for place in places)}
            called = {call.callee for each in self._summaries if each.span in spoken for call in each.calls}
            own, near = (
                [each for each in written if each.span in ring] for ring in map(self._with_bases, (spoken, called))
            )
            circles = (own, near, self._written.get(path, []), written)[min(self._attempts[finding.span], 3) :]
            suspects.update(each.span for each in next(filter(None, circles), ()))
        self._attempts.update({each.span for each in lost})
        self._barred |= dict.fromkeys(suspects, 'an annotation could hide a finding of "typeddev check"')
        return bool(suspects)

    def _is_settled(self, finding: Finding) -> bool:
        """Tell whether a finding only doubted that a callee can take its caller's own CPU tensor, which it now says."""
        path, sides = finding.span.path, comparison.places(finding)[1:]
        if not finding.opt_in or any(each.name == finding.scope for each in self._written.get(path, ())):
            return False
        callers = (each for each in self._summaries if each.span.path == path and each.name == finding.scope)
        bodies = (each.span._replace(line=each.first_line) for each in callers if each.calls)
        return any(_covers(body, side) for body in bodies for side in sides)

    def _with_bases(self, functions: set[Span]) -> set[Span]:
        """Return these functions and all that they override, whose signatures they would inherit."""
        bases = {each.span: each.overrides for each in self._summaries if each.overrides}
        while more := {bases[each] for each in functions if each in bases} - functions:
            functions = functions | more
        return functions

    @property
    def annotations(self) -> int:
        return sum(len(each.slots) for proposals in self._written.values() for each in proposals)

    def left(self) -> Iterator[tuple[Span, str]]:
        """Yield a note on each parameter and result that stays without a device, with its function."""
        for proposal in (each for proposals in self._proposals.values() for each in proposals):
            reason = self._barred.get(proposal.span, "")
            for name, why in (proposal.left | {slot.name: reason for slot in proposal.slots if reason}).items():
                subject = "the result" if name == RETURN else f'"{name}"'
                yield proposal.span, f'Left {subject} of "{proposal.name}": {why}'

    def changes(self) -> Iterator[Change]:
        for draft in self.drafts.values():
            path = draft.original.path
            if draft.text == draft.original.text:
                continue
            try:
                old = document.read(path)
                if Document.of_bytes(path, old).text != draft.original.text:
                    raise ValueError("it changed meanwhile")
                yield Change(path, old, draft.encode(old))
            except (ValueError, UnreadableError) as error:
                raise refusal(path, str(error)) from None


def _covers(function: Span, place: Span) -> bool:
    return function.path == place.path and function.line <= place.line <= function.end_line


def refusal(path: str, reason: str) -> CommandError:
    remedy = "nothing was changed; leave that file out with --exclude"
    return CommandError(f"Cannot annotate {relative(path)} ({reason}); {remedy}")
