"""`typeddev annotate`: its options, and the order of its steps."""

from __future__ import annotations

import argparse
import contextlib
import glob
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from typeddev._checker.report import Span
from typeddev._checker.source import UnreadableError
from typeddev._cli.annotating import summary, surroundings
from typeddev._cli.annotating.plan import Plan, refusal
from typeddev._cli.commands import check
from typeddev._cli.fixing import files
from typeddev._cli.workspace import atomic, cache, document, notebook
from typeddev._cli.workspace.display import printable
from typeddev._cli.workspace.document import Document, Place
from typeddev._cli.workspace.outcome import Notice
from typeddev._cli.workspace.scope import ProjectKey
from typeddev._cli.workspace.survey import Survey

_OLDEST_MINOR = 11  # of the Python 3 that typeddev needs
_REQUIRED_PYTHON = re.compile(r"""(?:requires-python|python_requires|^python)\s*=\s*["']?\s*[>~^]=?\s*3\.(\d+)""", re.M)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0, or 1 if --diff has changes to show, or 2 if a file could not be read or written."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="files and folders")
    add("--diff", action="store_true", help="print what would change, and change nothing")
    add("--no-mypy", action="store_true", help="do not run mypy to list the errors that it would newly report")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip files that match, as in .gitignore")
    add("--config", metavar="FILE", help="take the settings from this TOML or INI file")
    add("--python", metavar="PATH", help="the environment or interpreter that has the project's dependencies")


def main(args: argparse.Namespace) -> int:
    survey = Survey(_as_for_check(args))
    for warning in survey.warnings():
        _warn(f"typeddev: warning: {warning}")
    unreadable = survey.unlisted
    plans = list(_plans(survey, unreadable))
    changes = [change for plan in plans for change in plan.changes()]
    notes = _review(survey, plans) if changes and not args.no_mypy and importlib.util.find_spec("mypy") else {}
    if args.diff:
        for change in changes:
            sys.stdout.buffer.writelines(files.diff(change))
        sys.stdout.flush()
    else:
        _write(changes)
    for place, message in unreadable:
        _warn(f"{place.file_and_line}: error: {message}")
    for line in summary.lines(survey, plans, changes, notes, args.diff):
        print(printable(line), file=sys.stderr if args.diff else sys.stdout)
    if changes and (minor := _oldest_python(survey.home.root)) < _OLDEST_MINOR:
        needs = f"The annotated code imports typeddev, which needs Python 3.{_OLDEST_MINOR}"
        _warn(f"typeddev: warning: {needs}, and this project also supports 3.{minor}")
    return 2 if unreadable else 1 if changes and args.diff else 0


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


def _plans(survey: Survey, unreadable: list[Notice]) -> Iterator[Plan]:
    """Yield a plan for each scope, and add the files that cannot be read to `unreadable`."""
    seen = set()
    scopes: dict[ProjectKey, dict[str, Document]] = {}
    for scope, paths in survey.scopes.items():
        documents = scopes[scope] = {}
        for path in sorted(paths, key=os.path.islink):
            try:
                if os.path.realpath(path) not in seen:  # once, however many links it has
                    seen.add(os.path.realpath(path))
                    documents[notebook.module_path(path)] = Document.of_bytes(path, document.read(path))
            except UnreadableError as error:
                unreadable.append(Notice(Place(path, error.problem.line), error.problem.message))
    named = (each.text for documents in scopes.values() for each in documents.values())
    is_scripted = surroundings.uses_torchscript(named) or surroundings.uses_torchscript(_tests(survey.home.root))
    for scope, documents in scopes.items():
        plan = Plan(scope, dict(sorted(documents.items())), is_scripted)
        for path, source in documents.items():
            problems = (plan.before[path].unreadable, *(source.notebook.unparsed if source.notebook else ()))
            spans = ((Span(path, each.line, 0, each.line, 0), each.message) for each in problems if each)
            unreadable += (Notice(source.place(span), message) for span, message in spans)
        yield plan


def _tests(root: str) -> Iterator[str]:
    """Yield the text of a project's tests, which show how it is used even if they are not to be annotated."""
    return (_text(path) for path in glob.iglob(os.path.join(glob.escape(root), "test*", "**", "*.py"), recursive=True))


def _text(path: str) -> str:
    try:
        return Path(path).read_text("utf-8", "replace") if os.path.isfile(path) else ""
    except OSError:
        return ""


def _oldest_python(root: str) -> int:
    """Return the minor version of the oldest Python that a project says it supports, or else typeddev's."""
    texts = (_text(os.path.join(root, name)) for name in ("pyproject.toml", "setup.cfg", "setup.py"))
    return next((int(minor) for text in texts for minor in _REQUIRED_PYTHON.findall(text)), _OLDEST_MINOR)


def _review(survey: Survey, plans: Sequence[Plan]) -> dict[Span, str]:
    """Return a note on each line with an error that is new to mypy."""
    from typeddev._cli.annotating import review
    from typeddev._mypy.without_plugin import StoppedError

    drafts = {path: draft for plan in plans for path, draft in plan.drafts.items()}
    try:
        with _mypy_cache(survey) as folder:
            errors, has_plugin = review.new_errors(drafts, folder)
    except StoppedError as error:
        _warn(f"typeddev: warning: mypy stopped, so it may have new errors in the annotated code ({error})")
        return {}
    if not has_plugin:
        _warn('typeddev: warning: Add "typeddev.mypy" to "plugins" in mypy\'s settings, or it checks no devices')
    return {Span(e.path, e.line, n, e.line, n): f"New under mypy: {e.message}" for n, e in enumerate(errors)}


def _write(changes: Sequence[files.Change]) -> None:
    for change in changes:
        if document.read(change.path) != change.old:
            raise refusal(change.path, "it changed meanwhile")
    try:
        atomic.write_all({change.path: change.new for change in changes})
    except OSError as error:
        raise refusal(error.filename, str(error.strerror).lower()) from None
