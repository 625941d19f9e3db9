"""`typeddev explain`: the page of an error code, generated from its declaration."""

from __future__ import annotations

import argparse
import sys

from typeddev._cli.formats.code_pages import manual, markdown, plain
from typeddev._codes import CODES, PARENT
from typeddev._config.settings import known_codes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="such as device-mismatch; without it, list the codes")
    parser.add_argument("--markdown", action="store_true", help="print Markdown; without CODE, every code's page")


def main(args: argparse.Namespace) -> int:
    name = (args.code or PARENT).strip("[]").lower()  # as pasted from the end of an error line
    (name,) = known_codes([f"{PARENT}-{name}" if f"{PARENT}-{name}" in CODES else name], "the command")
    if args.markdown:
        print(manual() if name == PARENT else markdown(CODES[name]))
    elif name == PARENT:
        for code in CODES.values():
            print(f"{code.name:<20}{'on' if code.default else 'opt-in':<8}{code.summary}")
    elif sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(markdown(CODES[name])))
    else:
        print(plain(CODES[name]))
    return 0
