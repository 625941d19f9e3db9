"""`typeddev annotate`: its options, and the order of its steps."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence

from typeddev import _codes
from typeddev._cli.annotating.plan import Plan, refusal
from typeddev._cli.commands import check
from typeddev._cli.fixing import files
from typeddev._cli.fixing.files import Change
from typeddev._cli.workspace import atomic, cache, notebook
from typeddev._cli.workspace.display import count, printable
from typeddev._cli.workspace.document import Document
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.outcome import Outcome
from typeddev._cli.workspace.survey import Survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0, or 1 if --diff has changes to show, or 2 if a file could not be read or written."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="files and folders")
    add("--diff", action="store_true", help="print what would change, and change nothing")
    add("--no-mypy", action="store_true", help="do not run mypy to keep it from reporting new errors")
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
        _warn(f"typeddev: warning: {warning}")
    outcome = survey.run()
    with contextlib.nullcontext() if args.no_mypy else _mypy_cache(survey) as folder:
        plans = list(_plans(survey, outcome, folder))
    changes = [change for plan in plans for change in plan.changes()]
    if args.diff:
        for change in changes:
            sys.stdout.buffer.writelines(files.diff(change))
        sys.stdout.flush()
    else:
        _write(changes)
    for place, message in outcome.unreadable:
        _warn(f"{place.file_and_line}: error: {message}")
    for line in _report(plans, changes, args.diff):
        print(printable(line), file=sys.stderr if args.diff else sys.stdout, flush=True)
    for warning in dict.fromkeys(each for plan in plans for each in plan.warnings):
        _warn(f"typeddev: warning: {warning}")
    return 2 if outcome.unreadable else 1 if changes and args.diff else 0


def _warn(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _as_for_check(args: argparse.Namespace) -> argparse.Namespace:
    """It finds files and settings as `check` does."""
    parser = argparse.ArgumentParser()
    check.add_arguments(parser)
    return argparse.Namespace(**vars(parser.parse_args(["--no-baseline"])) | vars(args))


@contextlib.contextmanager
def _mypy_cache(survey: Survey) -> Iterator[str]:
    """Not the project's own cache for mypy, whose entries hold the results of the whole plugin."""
    folder = survey.cache_folder()
    if folder:
        with contextlib.suppress(OSError):
            cache.make_folder(folder)
    if folder and os.access(folder, os.W_OK) and not os.path.islink(os.path.join(folder, "mypy")):
        yield os.path.join(folder, "mypy")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield scratch


def _plans(survey: Survey, outcome: Outcome, mypy_cache: str | None) -> Iterator[Plan]:
    seen = set()
    for scope, paths in survey.scopes.items():
        documents = {}
        for path in sorted(paths, key=os.path.islink):
            if path in outcome.reports and os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))  # once, however many links it has
                documents[notebook.module_path(path)] = outcome.library[path]
        yield Plan(scope, dict(sorted(documents.items())), mypy_cache)


def _write(changes: Sequence[Change]) -> None:
    """One file's annotations may need another's, as `Base[Dev]` does, so none is written unless all can be."""
    for change in changes:
        try:
            atomic.check_writable(change.path)
        except OSError as error:
            raise refusal(change.path, str(error.strerror).lower()) from None
    files.write(changes)


def _report(plans: Sequence[Plan], changes: Sequence[Change], is_diff: bool) -> Iterator[str]:
    written = {} if is_diff else {each.path: Document.of_bytes(each.path, each.new) for each in changes}
    for plan in plans:
        yield from plan.notes(written)
    verb, annotators = "Would write" if is_diff else "Wrote", [plan.annotator for plan in plans]
    total = sum(len(annotator.written) for annotator in annotators)
    yield f"{verb} {count(total, 'annotation')} in {count(len(changes), 'file')}"
    if ignores := sum(plan.ignores for plan in plans):
        yield f'{verb} "# type: ignore" on {count(ignores, "line")} that mypy could not check before, and now rejects'
    functions = [each for annotator in annotators for each in annotator.functions if each.takes_tensor]
    signed = sum(each.has_contract for each in functions)
    yield f"Functions that take a tensor and {'would ' * is_diff}have a device signature: {signed} of {len(functions)}"
    findings = (each for annotator in annotators for report in annotator.reports.values() for each in report.findings)
    if gaps := sum(each.code == _codes.UNPROVED.name for each in findings):
        yield f'Gaps in their proofs: {gaps} ("typeddev check --select {_codes.UNPROVED.name}" shows them)'
