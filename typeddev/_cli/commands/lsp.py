"""`typeddev lsp`."""

from __future__ import annotations

import argparse
import importlib.util
import sys

from typeddev._cli.workspace import environment
from typeddev._cli.workspace.errors import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="the environment that has the project's dependencies")
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # many clients pass it unasked


def main(args: argparse.Namespace) -> int:
    if importlib.util.find_spec("pygls") is None or importlib.util.find_spec("pygls.lsp.server") is None:
        raise CommandError('The language server needs the "lsp" extra: in a clone of typeddev, pip install ".[lsp]"')
    if sys.stdin is None:
        raise CommandError("Standard input is closed; the language server is started by an editor, which writes to it")
    environment.installed_folders((), args.python)  # a wrong path is better refused now than at every keystroke
    from typeddev._cli.editor.server import serve

    return serve(args.python)
