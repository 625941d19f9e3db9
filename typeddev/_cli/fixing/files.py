"""Repair the findings of a check, on disk or as a diff."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.source import UnreadableError
from typeddev._cli.fixing.repair import Repairer
from typeddev._cli.workspace import atomic, document, notebook
from typeddev._cli.workspace.display import printable, relative
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.outcome import Outcome
from typeddev._cli.workspace.scope import ProjectKey, check_file


class Change(NamedTuple):
    path: str
    old: bytes
    new: bytes


def propose(scope: ProjectKey, paths: Sequence[str], outcome: Outcome) -> None:
    """Give each of the outcome's findings in `paths` its fix, without trying it."""
    shown = {each.finding for each in outcome.diagnostics}
    # Fixes come from a second check of the file, which a gap in a proof is not worth, as it never has one.
    faulty = {each.place.path for each in outcome.diagnostics if each.finding.code != _codes.UNPROVED.name} & {*paths}
    if faulty:
        project = scope.project()
        reports = (check_file(project, path, fixes=shown.__contains__) for path in sorted(faulty))
        fixed = {each._replace(fix=None): each for report in reports for each in report.findings if each.fix}
        outcome.diagnostics = [
            each._replace(finding=fixed.get(each.finding, each.finding)) for each in outcome.diagnostics
        ]


def plan(scope: ProjectKey, paths: Sequence[str], outcome: Outcome, *, unsafe: bool) -> tuple[list[Change], int]:
    """The verified changes to `paths`, and the number of findings that they repair. No other file is edited."""
    reports = {notebook.module_path(path): outcome.reports[path] for path in paths if path in outcome.reports}
    wanted = [each.finding for each in outcome.diagnostics if each.finding.span.path in reports]
    if not wanted:
        return [], 0
    drafts, repaired = Repairer(scope.project(), outcome.library, reports, unsafe=unsafe).repair(wanted)
    changes = {}
    for draft in drafts.values():
        path = draft.original.path
        try:
            old = document.read(path)
            if document.Document.of_bytes(path, old).text != draft.original.text:
                raise ValueError("it changed during the check")
            changes[os.path.realpath(path)] = Change(path, old, draft.encode(old))  # once, however many links it has
        except (ValueError, UnreadableError) as error:
            remedy = "nothing was changed; fix that file by hand, or leave it out with --exclude"
            raise CommandError(f"Cannot fix {relative(path)} ({error}); {remedy}") from None
    return sorted(changes.values()), repaired


def write(changes: Sequence[Change]) -> None:
    """If it stops half way, the error names the files that were changed by then."""
    written: list[str] = []
    try:
        for change in changes:
            _write(change)
            written.append(relative(change.path))
    except (CommandError, KeyboardInterrupt) as error:
        if not written:
            raise
        cause = str(error) or "Interrupted"
        raise CommandError(f"{cause}. Fixed before that: {', '.join(written)}. No other file was changed") from None


def _write(change: Change) -> None:
    try:
        if document.read(change.path) != change.old:
            raise CommandError(f"{relative(change.path)} changed during the check, and was left alone; run again")
        atomic.write(change.path, change.new)
    except (OSError, UnreadableError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise CommandError(f"Cannot fix {relative(change.path)}, which is left as it was: {reason}") from None


def diff(change: Change) -> Iterator[bytes]:
    """In the file's own encoding and line ends, so that `git apply` takes it."""
    name = relative(change.path).replace(os.sep, "/").lstrip("/")
    old_name, new_name = (_quoted(f"{side}/{name}") for side in "ab")
    old, new = ([line + b"\n" for line in data.split(b"\n")] for data in change[1:])
    for lines in (old, new):
        last = lines.pop()
        lines += [last + b"\\ No newline at end of file\n"] if last != b"\n" else []
    return difflib.diff_bytes(difflib.unified_diff, old, new, old_name, new_name)


def _quoted(name: str) -> bytes:
    """As git spells a name that is not plain."""
    raw = os.fsencode(name)
    if printable(name) == name and '"' not in name and "\\" not in name:
        return raw + (b"\t" if b" " in raw else b"")
    return b'"' + b"".join(b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in raw) + b'"'
