"""`typeddev check`: its options, and the order of its steps."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from typing import TYPE_CHECKING

from typeddev._cli.formats import coverage, lines
from typeddev._cli.workspace import atomic
from typeddev._cli.workspace.display import count, printable, relative
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.outcome import Outcome
from typeddev._cli.workspace.survey import Survey
from typeddev._config import baseline as _baseline
from typeddev._config.settings import Settings

if TYPE_CHECKING:
    from typeddev._cli.fixing.files import Change

_FORMATS = ("text", "concise", "json", "github", "sarif")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0 if no error was found, 1 if one was, and 2 if something could not be checked."
    parser.add_argument("paths", nargs="*", default=["."], metavar="PATH", help="files and folders (default: .)")

    add = parser.add_argument_group("what to report").add_argument
    add("--select", action="append", default=[], metavar="CODES", help="switch codes on, besides the default ones")
    add("--ignore", action="append", default=[], metavar="CODES", help='switch codes off ("device" is all of them)')
    add("--backend", action="append", default=[], metavar="NAME", help="check for cuda (default) or mps; may repeat")
    add("--fail-under", metavar="PERCENT", help="fail if a smaller share of the tensor operations was checked")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip files that match, as in .gitignore")
    add("--no-respect-gitignore", action="store_true", help="also check files that git ignores")
    add("--baseline", metavar="FILE", help="report only findings that are not in FILE")
    add("--no-baseline", action="store_true", help="report everything, though the settings name a baseline")

    actions = parser.add_argument_group("what to do")
    add = actions.add_mutually_exclusive_group().add_argument
    add("--fix", action="store_true", help="repair the findings that have a safe fix")
    add("--diff", action="store_true", help="print what --fix would change, and change nothing")
    add("--write-baseline", metavar="FILE", help="record the current findings in FILE")
    actions.add_argument("--unsafe-fixes", action="store_true", help="also make fixes that may change a working run")

    add = parser.add_argument_group("output").add_argument
    add("--format", "--output-format", choices=_FORMATS, default="text", help="(default: text)")
    add("--color", choices=("auto", "always", "never"), default="auto", help="(default: in a terminal)")
    add("--coverage", action="store_true", help="show where devices are unknown, and what to annotate")

    add = parser.add_argument_group("how to run").add_argument
    add("--config", metavar="FILE", help="take the settings from this TOML or INI file")
    add("--python", metavar="PATH", help="the environment or interpreter that has the project's dependencies")
    add("-j", "--jobs", type=_positive, metavar="N", help="processes to use (default: one a core, up to 8)")
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    add("--cache-dir", metavar="DIR", help="(default: $TYPEDDEV_CACHE_DIR, or .typeddev_cache in the project)")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def main(args: argparse.Namespace) -> int:
    if args.diff and args.format not in ("text", "concise"):
        raise CommandError(f"--diff prints a patch, so it cannot be combined with --format {args.format}")
    survey = Survey(args)
    survey.require_files()
    for warning in survey.warnings():
        _warn(f"typeddev: warning: {warning}")
    outcome = survey.run()
    outcome.allows_unsafe = args.unsafe_fixes
    if args.diff:
        return _diff(survey, outcome)
    if args.fix:
        outcome = _fix(survey, outcome)
    if args.write_baseline:
        return _write_baseline(os.path.abspath(args.write_baseline), survey.home, outcome)
    if args.format == "json" and outcome.diagnostics:  # it says which findings have a fix
        from typeddev._cli.fixing import files

        for scope, paths in survey.scopes.items():
            files.propose(scope, paths, outcome)
    _print(outcome, args)
    return outcome.status


def _warn(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _warn_of_failures(outcome: Outcome) -> None:
    for place, message in outcome.failures:
        _warn(f"{place.file_and_line}: error: {message}")


def _plan(survey: Survey, outcome: Outcome, *, unsafe: bool) -> tuple[list[Change], int]:
    from typeddev._cli.fixing import files

    plans = [files.plan(scope, paths, outcome, unsafe=unsafe) for scope, paths in survey.scopes.items()]
    return [change for changes, _ in plans for change in changes], sum(repaired for _, repaired in plans)


def _fix(survey: Survey, outcome: Outcome) -> Outcome:
    from typeddev._cli.fixing import files

    unsafe = outcome.allows_unsafe
    changes, fixed = _plan(survey, outcome, unsafe=unsafe)
    files.write(changes)
    outcome = survey.run() if changes else outcome
    outcome.fixed, outcome.allows_unsafe = fixed, unsafe
    if not unsafe:
        with contextlib.suppress(CommandError):  # a file that cannot take a fix has none on offer
            outcome.unsafe_fixes = _plan(survey, outcome, unsafe=True)[1]
    return outcome


def _diff(survey: Survey, outcome: Outcome) -> int:
    from typeddev._cli.fixing import files

    changes, repaired = _plan(survey, outcome, unsafe=outcome.allows_unsafe)
    for change in changes:
        sys.stdout.buffer.writelines(files.diff(change))
    sys.stdout.flush()
    _warn_of_failures(outcome)
    summary = f"Would fix {repaired} of {count(len(outcome.diagnostics), 'error')}, in {count(len(changes), 'file')}"
    with contextlib.suppress(CommandError):
        if not outcome.allows_unsafe and (more := _plan(survey, outcome, unsafe=True)[1] - repaired) > 0:
            summary += f" (--unsafe-fixes would fix {more}{' more' * bool(repaired)})"
    _warn(summary)
    return 2 if outcome.failures else 1 if changes else 0


def save_baseline(file: str, root: str, outcome: Outcome) -> None:
    """Record the findings in the file, with paths that count from `root`."""
    found = [
        _baseline.entry(finding, place.path, outcome.library[place.path].lines, root)
        for place, _, finding in outcome.diagnostics
    ]
    text, total = _baseline.updated(file, root, found, outcome.reports)
    try:
        os.makedirs(os.path.dirname(file), exist_ok=True)
        atomic.write(file, text.encode())
    except OSError as error:
        raise CommandError(f"{relative(file)}: Cannot write the baseline: {error.strerror}") from None
    print(printable(f"Wrote {count(total, 'finding')} to {relative(file)}"))


def _write_baseline(file: str, settings: Settings, outcome: Outcome) -> int:
    _warn_of_failures(outcome)
    save_baseline(file, settings.root, outcome)
    if file != settings.baseline:
        print('To use it, name it in the "baseline" setting, or pass it with --baseline')
    print(outcome.summary()[-1])
    return 2 if outcome.failures else 0


def _print(outcome: Outcome, args: argparse.Namespace) -> None:
    if args.coverage and args.format != "json":
        for line in coverage.render(outcome):
            print(line, file=sys.stderr if args.format == "sarif" else sys.stdout)
    terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if args.format == "text" and (terminal or args.color == "always"):
        from typeddev._cli.formats import snippets

        snippets.show(outcome, color=args.color == "always" or (args.color == "auto" and not os.getenv("NO_COLOR")))
        return
    if args.format == "json":
        from typeddev._cli.formats import json

        rendered = json.render(outcome, coverage=args.coverage)
    elif args.format == "sarif":
        from typeddev._cli.formats import sarif

        rendered = sarif.render(outcome)
    elif args.format == "github":
        from typeddev._cli.formats import github

        rendered = github.render(outcome)
    else:
        rendered = lines.render(outcome, notes=args.format == "text")
    for line in rendered:
        print(line)
