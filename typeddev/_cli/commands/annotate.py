"""`typeddev annotate`: its options, and the order of its steps."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence

from typeddev import _codes
from typeddev._checker.driver.inference.proposals import RETURN
from typeddev._checker.source import UnreadableError
from typeddev._cli.annotating.annotator import Annotator
from typeddev._cli.commands import check
from typeddev._cli.fixing import files
from typeddev._cli.fixing.files import Change
from typeddev._cli.workspace import document, notebook
from typeddev._cli.workspace.display import count, printable, relative
from typeddev._cli.workspace.document import Document
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.survey import Survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0, or 1 if --diff has changes to show, or 2 if a file could not be read or written."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="files and folders")
    add("--diff", action="store_true", help="print what would change, and change nothing")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip files that match, as in .gitignore")
    add("--config", metavar="FILE", help="take the settings from this TOML or INI file")
    add("--python", metavar="PATH", help="the environment or interpreter that has the project's dependencies")


def main(args: argparse.Namespace) -> int:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise CommandError("The working directory no longer exists; change to one that does") from None
    survey = Survey(_as_for_check(args))
    for warning in survey.warnings():
        print(printable(f"typeddev: warning: {warning}"), file=sys.stderr)
    outcome = survey.run()
    annotators, seen = [], set()
    for scope, paths in survey.scopes.items():
        documents = {}
        for path in paths:
            if not outcome.reports[path].unreadable and os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))  # once, however many links it has
                documents[notebook.module_path(path)] = outcome.library[path]
        annotators.append(Annotator(scope.project(), documents))
        annotators[-1].run()
    changes = [change for annotator in annotators for change in _changes(annotator)]
    if args.diff:
        for change in changes:
            sys.stdout.buffer.writelines(files.diff(change))
        sys.stdout.flush()
    else:
        files.write(changes)
    for place, message in outcome.unreadable:
        print(printable(f"{place.file_and_line}: error: {message}"), file=sys.stderr)
    for line in _report(annotators, changes, args.diff):
        print(printable(line), file=sys.stderr if args.diff else sys.stdout)
    return 2 if outcome.unreadable else 1 if changes and args.diff else 0


def _as_for_check(args: argparse.Namespace) -> argparse.Namespace:
    """It finds files and settings as `check` does."""
    parser = argparse.ArgumentParser()
    check.add_arguments(parser)
    return argparse.Namespace(**vars(parser.parse_args(["--no-cache", "--no-baseline"])) | vars(args))


def _changes(annotator: Annotator) -> Iterator[Change]:
    for draft in annotator.drafts.values():
        path = draft.original.path
        if draft.text == draft.original.text:
            continue
        try:
            old = document.read(path)
            if Document.of_bytes(path, old).text != draft.original.text:
                raise ValueError("it changed meanwhile")
            yield Change(path, old, draft.encode(old))
        except (ValueError, UnreadableError) as error:
            cure = "nothing was changed; leave that file out with --exclude"
            raise CommandError(f"Cannot annotate {relative(path)} ({error}); {cure}") from None


def _report(annotators: Sequence[Annotator], changes: Sequence[Change], is_diff: bool) -> Iterator[str]:
    written = {} if is_diff else {each.path: Document.of_bytes(each.path, each.new) for each in changes}
    for annotator in annotators:
        for span, name, slot, reason in annotator.left():
            draft = annotator.drafts[span.path]
            line = span.line if draft.original.path in written else draft.origins[span.line - 1]
            place = written.get(draft.original.path, draft.original).place(span._replace(line=line, end_line=line))
            subject = "the result" if slot == RETURN else f'"{slot}"'
            yield f'{place.file_and_line}: note: Left {subject} of "{name}": {reason}'
    total = sum(annotator.written for annotator in annotators)
    yield f"{'Would write' if is_diff else 'Wrote'} {count(total, 'annotation')} in {count(len(changes), 'file')}"
    functions = [each for annotator in annotators for each in annotator.functions if each.takes_tensor]
    signed = sum(each.has_contract for each in functions)
    yield f"Functions that take a tensor and {'would ' * is_diff}have a device signature: {signed} of {len(functions)}"
    findings = (each for annotator in annotators for report in annotator.reports.values() for each in report.findings)
    if gaps := sum(each.code == _codes.UNPROVED.name for each in findings):
        yield f'Gaps in their proofs: {gaps} ("typeddev check --select {_codes.UNPROVED.name}" shows them)'
