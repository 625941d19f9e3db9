"""`typeddev run`: run a script or a module on simulated GPUs."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
from pathlib import Path

from typeddev._cli import interpreter
from typeddev._cli.workspace.errors import CommandError
from typeddev._rules import backends


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "typeddev run [--backend NAME] [--gpus N] [--keep-going] [--trace FILE] (SCRIPT | -m MODULE) [ARG ...]"
    )
    parser.add_argument("--backend", choices=backends.NAMES, default="cuda", help="the kind of GPU (default: cuda)")
    parser.add_argument("--gpus", type=int, metavar="N", help="how many GPUs (default: 1, or one per torchrun process)")
    parser.add_argument("--keep-going", action="store_true", help="carry on after a mismatch, and list all at the end")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="record each operation, in a file for Perfetto")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program and its arguments")


def main(args: argparse.Namespace) -> int:
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    gpus = args.gpus
    if gpus is None:
        gpus = 1 if backends.get(args.backend).has_one_device else int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    if not program:
        raise CommandError('Name a script, as in "typeddev run train.py", or a module, as in "typeddev run -m pytest"')
    if not args.is_module and not os.path.exists(program[0]):
        raise CommandError(f'Cannot find the script "{program[0]}". To run a module, put "-m" before its name')
    if args.trace and args.trace.suffix == ".py":
        raise CommandError(f'"--trace" would overwrite "{args.trace}". Name a file for the trace, such as "trace.json"')
    if importlib.util.find_spec("torch") is None:
        raise CommandError('This command needs the "torch" extra: in a clone of typeddev, pip install ".[torch]"')
    try:
        return _simulate(program, gpus, args)
    except ImportError as error:  # the program's own are caught where it runs
        raise CommandError(str(error)) from None


def _simulate(program: list[str], gpus: int, args: argparse.Namespace) -> int:
    from typeddev._simulator import record, session
    from typeddev._simulator.core import memory
    from typeddev._simulator.core.mismatches import summarise

    try:
        session.check_gpus(gpus, args.backend)
    except ValueError as error:
        raise CommandError(str(error).replace('"gpus"', '"--gpus"')) from None

    with session.collecting(args.keep_going) as mismatches:
        with session.running(gpus, mismatches, args.trace, args.backend), contextlib.ExitStack() as stack:
            interpreter.extend_path(program[0], args.is_module)
            if args.is_module and not _has_package(program[0]):
                raise CommandError(f'Cannot find the module "{program[0]}"')
            try:
                trace = stack.enter_context(record(session.trace_path(args.trace))) if args.trace else None
            except OSError as error:
                raise CommandError(f'Cannot write the trace "{args.trace}": {error.strerror}') from None
            process, time_of_children = os.getpid(), _time_of_children()
            status = interpreter.run(program, args.is_module)
        if os.getpid() != process:  # the program has forked, and the parent does the reporting
            return status
        found = mismatches.take() if mismatches else []
    with contextlib.suppress(AttributeError, OSError, ValueError):  # the program may have closed or dropped it
        sys.stdout.flush()
    if trace is not None:
        print(f"\n{trace.summary()}\nThe trace is in {trace.path}. Open it in Perfetto", file=sys.stderr)
    # A launcher leaves the GPUs to its child processes.
    if status == 0 and not memory.ever_allocated() and _time_of_children() == time_of_children:
        print(
            "typeddev: warning: The program put no tensor on a simulated GPU, so nothing was checked", file=sys.stderr
        )
    if found:
        print(f"\n{summarise(found)}", file=sys.stderr)
    return status or int(bool(found))


def _time_of_children() -> float:
    return os.times().children_user


def _has_package(module: str) -> bool:
    """Only the top name is looked up, since going further would import user code outside the run."""
    top = module.partition(".")[0]
    return bool(top) and importlib.util.find_spec(top) is not None
