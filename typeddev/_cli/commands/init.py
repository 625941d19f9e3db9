"""`typeddev init`: its options, and the order of its steps."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from typeddev._cli.adopting.project import Setup
from typeddev._cli.commands import check
from typeddev._cli.formats import lines
from typeddev._cli.workspace.display import count, printable, relative
from typeddev._cli.workspace.outcome import Outcome
from typeddev._cli.workspace.survey import Survey

_BASELINE = "typeddev-baseline.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0 if the project is set up, with findings or without, and otherwise 2."
    parser.add_argument(
        "--baseline",
        action=argparse.BooleanOptionalAction,
        help="accept the current findings, so that only new ones fail (default: ask, in a terminal)",
    )


def main(args: argparse.Namespace) -> int:
    project = Setup(os.getcwd())
    project.add_plugin()
    settings_file = project.add_settings()
    outcome = _check(project.root)
    for line in lines.render(outcome, notes=False):
        print(line)
    print()
    offer = f"{count(len(outcome.diagnostics), 'finding')} for now, so that only new ones fail"
    is_offered = bool(outcome.diagnostics) and not (project.old_settings and project.old_settings.baseline)
    is_taken = is_offered and (_confirm(f"Accept {offer}?") if args.baseline is None else args.baseline)
    if is_taken:
        settings_file.add_section("typeddev")  # an INI file may have held only overrides
        settings_file.add_option("typeddev", "baseline", _BASELINE)
    elif is_offered:
        print(f"To accept {offer}: typeddev init --baseline")
    project.require_writable()
    if is_taken:  # first, since settings that name a missing baseline are an error
        folder = os.path.dirname(settings_file.path)
        check.save_baseline(os.path.join(folder, _BASELINE), folder, outcome)
    project.save()
    for line in _summary(project):
        print(printable(line))
    return 0


def _check(root: str) -> Outcome:
    parser = argparse.ArgumentParser()
    check.add_arguments(parser)
    return Survey(parser.parse_args([root])).run()


def _confirm(question: str) -> bool:
    """Ask only a person who can both see the question and answer it."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _summary(project: Setup) -> Iterator[str]:
    for file in project.changed:
        yield from (f"{relative(file.path)}: {change}" for change in file.changes)
    if not project.changed:
        yield "The project is already set up"
    if project.mypy_file is None:
        cause = f"{project.other_checker} takes no plugins" if project.other_checker else "mypy is not installed"
        yield f'{cause}, so "typeddev check" is the gate'
        gate = "typeddev check"
    else:
        gate = "mypy" if project.mypy_file.options("mypy").keys() & {"files", "packages", "modules"} else "mypy ."
        yield 'mypy also reports ordinary type errors. For a gate on devices alone, use "typeddev check"'
        if _has_isolated_mypy_hook(project.root):
            yield 'pre-commit runs mypy in an environment of its own: add typeddev to its "additional_dependencies"'
    yield ""
    yield "Next:" if project.root == os.getcwd() else f"Next, in {project.root}:"
    yield "  typeddev annotate .  # writes device signatures, which make typeddev a dependency of the project"
    yield f"  {gate:19}  # fails on a device error; run it in CI"


def _has_isolated_mypy_hook(root: str) -> bool:
    """Tell whether pre-commit runs a mypy that could not import the plugin."""
    file = Path(root, ".pre-commit-config.yaml")
    hooks = file.read_bytes() if file.is_file() else b""
    return b"mirrors-mypy" in hooks and b"typeddev" not in hooks
