"""Parse the command line, and hand over to a subcommand."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from typeddev import __version__
from typeddev._cli.workspace.display import printable
from typeddev._cli.workspace.errors import CommandError
from typeddev._config.settings import SettingsError

# Each is a module of the package `commands`.
_COMMANDS = {
    "init": "Add the mypy plugin and the settings to this project's configuration",
    "check": "Find device errors in Python files and notebooks, without running them",
    "annotate": "Write the device signatures that the checker can infer",
    "run": "Run a script on simulated GPUs",
    "explain": "Describe an error code, or list them all",
    "lsp": "Start the language server on standard input and output",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:  # the script's streams and exceptions are its own
        try:
            return _dispatch(words)
        except CommandError as error:
            return _fail(str(error))
    sys.stderr = sys.stderr or io.StringIO()  # Python has None for a stream that the caller closed
    if sys.stdout is None:
        return _fail("Standard output is closed; to drop the output, redirect it to /dev/null")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(words)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _give_up(sys.stdout)
        _give_up(sys.stderr)
        return 141
    except (CommandError, SettingsError, OSError) as error:
        _give_up(sys.stdout)
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # Python's own status, 1, would pass for findings
        sys.excepthook(type(error), error, error.__traceback__)
        return _fail("A fault in typeddev stopped the run; please report it")
    return status


def _fail(message: str) -> int:
    with contextlib.suppress(OSError):
        print(f"typeddev: error: {printable(message)}", file=sys.stderr)
    _give_up(sys.stderr)
    return 2


def _give_up(stream: TextIO) -> None:
    """If it cannot be written, as on a full disk, Python would complain again when it flushes at exit."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="typeddev", description="Find PyTorch's mixed-device errors without a GPU.")
    parser.add_argument("-V", "--version", action="version", version=f"typeddev {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    is_named = bool(words) and words[0] in _COMMANDS
    # Only the chosen subcommand is imported, which keeps a recheck quick.
    chosen = importlib.import_module(f"typeddev._cli.commands.{words[0]}") if is_named else None
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if chosen is not None and name == words[0]:
            chosen.add_arguments(command)
    if words[:1] == ["check"] and os.environ.get("PRE_COMMIT"):
        # pre-commit appends file names with no "--" before them, and one in the hook would cut off the user's options.
        words = [f"./{word}" if word.startswith("-") and os.path.isfile(word) else word for word in words]
    args = parser.parse_args(words)
    if chosen is None:
        parser.print_help(sys.stderr)
        return 2
    if words[0] in ("init", "check", "annotate"):
        _require_working_directory()
    return int(chosen.main(args))


def _require_working_directory() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise CommandError("The working directory no longer exists; change to one that does") from None
