"""What `typeddev annotate` tells the user: what it left, what it uncovered, and how far the signatures reach."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from typeddev import _codes
from typeddev._checker.report import Span
from typeddev._cli.annotating import comparison
from typeddev._cli.annotating.plan import Plan
from typeddev._cli.fixing.files import Change
from typeddev._cli.workspace.display import count, relative
from typeddev._cli.workspace.document import Document, Library
from typeddev._cli.workspace.outcome import Outcome
from typeddev._cli.workspace.survey import Survey


def lines(
    survey: Survey, plans: Sequence[Plan], changes: Sequence[Change], notes: Mapping[Span, str], is_diff: bool
) -> Iterator[str]:
    """`notes` have their places in the plain code. What is shown has its place in the annotated code."""
    drafts = {path: draft for plan in plans for path, draft in plan.drafts.items()}
    outcome = Outcome(Library(draft.original.path for draft in drafts.values()))
    for change in changes:
        outcome.library.add(Document.of_bytes(change.path, change.new))
    for span, text in sorted([*notes.items(), *(each for plan in plans for each in plan.left())], key=lambda n: n[0]):
        if draft := drafts.get(span.path):
            line = len(draft.origins) - draft.origins[::-1].index(span.line)  # after any import that was put before it
            place = outcome.library.place(span._replace(line=line, end_line=line)).file_and_line
        else:
            place = f"{relative(span.path)}:{span.line}"
        yield f"{place}: note: {text}"
    for plan in plans:
        for path, report in plan.after.items():
            shown = drafts[path].original.path
            new = [e for e in comparison.surplus(report.findings, plan.before[path].findings) if not e.opt_in]
            outcome.add(shown, replace(report, findings=new), survey.settings(shown))
    for where, remarks, finding in outcome.diagnostics:
        yield f"{where.file_and_line}:{where.column}: error: {finding.message}  [{finding.code}]"
        yield from (f"{where.file_and_line}:{where.column}: note: {each.message}" for each in remarks)
    verb, reports = "Would write" if is_diff else "Wrote", outcome.reports.values()
    yield f"{verb} {count(sum(plan.annotations for plan in plans), 'annotation')} in {count(len(changes), 'file')}"
    signed, plain = sum(each.annotated for each in reports), sum(each.unannotated for each in reports)
    yield f"Functions that use tensors and {'would ' * is_diff}have a device signature: {signed} of {signed + plain}"
    if outcome.diagnostics:
        yield f"The annotations uncover {count(len(outcome.diagnostics), 'error')}"
    findings = (each for plan in plans for report in plan.after.values() for each in report.findings)
    if gaps := sum(each.code == _codes.UNPROVED.name for each in findings):
        yield f'Gaps in their proofs: {gaps} ("typeddev check --select {_codes.UNPROVED.name}" shows them)'
