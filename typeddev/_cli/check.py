"""`typeddev check`."""

from __future__ import annotations

import argparse
import gc
import sys
from dataclasses import replace

from typeddev._checker.project import Project
from typeddev._cli import discovery, environment
from typeddev._cli.document import Library
from typeddev._cli.formats import lines
from typeddev._cli.outcome import Outcome
from typeddev._settings import Override, known_codes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", default=["."], metavar="PATH")
    parser.add_argument("--select", action="append", default=[])
    parser.add_argument("--ignore", action="append", default=[])


def main(args: argparse.Namespace) -> int:
    gc.disable()
    select = known_codes([c for each in args.select for c in each.split(",")], "--select")
    ignore = known_codes([c for each in args.ignore for c in each.split(",")], "--ignore")
    last = Override(None, select, ignore)
    files = discovery.select(args.paths, lambda each: replace(each, overrides=(*each.overrides, last))).files
    projects = {
        each: Project(
            each.import_roots(),
            environment.installed_folders(each.root),
            default_device_known=each.default_device_known,
        )
        for each in set(files.values())
    }
    outcome = Outcome(Library(files))
    for path, settings in files.items():
        if not path.endswith(".ipynb"):
            outcome.add(path, projects[settings].check(path), settings)
    for place, message in outcome.faults:
        print(f"{place.file_and_line}: warning: {message}", file=sys.stderr)
    print("\n".join(lines.render(outcome)))
    return outcome.status
