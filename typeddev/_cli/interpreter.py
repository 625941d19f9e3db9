"""Run a program in this process as `python` would, from setting up `__main__` to its last exit handler."""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import io
import os
import pkgutil
import runpy
import sys
import threading
from pathlib import Path
from types import ModuleType, TracebackType

INTERRUPTED = 130
_KEPT = {"__main__", "torch", "typeddev"}  # a second copy would not know of the simulation
_MACHINERY = (str(Path(__file__).parents[1]) + os.sep, "<frozen runpy>", runpy.__file__)


def extend_path(target: str, is_module: bool) -> None:
    """Have imports look first where `python TARGET` or `python -m TARGET` would."""
    if not sys.flags.safe_path:
        del sys.path[0]  # the folder of our own command
    if not is_module and _is_importable(target):
        _search_first(os.path.abspath(target))
    elif not sys.flags.safe_path:
        _search_first(os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))


def _search_first(folder: str) -> None:
    """A program's own `profile.py` comes before the module of that name that the simulator has imported."""
    sys.path.insert(0, folder)
    hidden = set()
    for _, name, _ in pkgutil.iter_modules([folder]):
        ours = getattr(sys.modules.get(name), "__spec__", None)
        theirs = importlib.machinery.PathFinder.find_spec(name, [folder])
        if (
            ours
            and ours.has_location
            and theirs
            and os.path.realpath(ours.origin) != os.path.realpath(theirs.origin or "")
        ):
            hidden.add(name)
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden - _KEPT]:
        del sys.modules[name]


def run(program: list[str], is_module: bool) -> int:
    """Run the program, wait for its threads, call its exit handlers, and return its status.

    Python does the last two only after our command has returned, which is too late to simulate or report on them.
    """
    try:
        status = _run_main(program, is_module)
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt:
        status = INTERRUPTED
    atexit._run_exitfuncs()
    # Python would now stop the daemon threads, so what befalls them from here on is not the program's doing.
    threading.excepthook = lambda _: None
    return status


def _run_main(program: list[str], is_module: bool) -> int:
    # The module stays to the end, since pickle finds the program's classes through it. `runpy.run_path` takes it away.
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    target, *arguments = program
    sys.argv = ["-m" if is_module else target, *arguments]
    try:
        if is_module or _is_importable(target):
            runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            _run_file(os.path.join(os.getcwd(), target), main)
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error.__traceback__ = traceback = _without_our_frames(error.__traceback__)
        vars(sys).update(last_exc=error, last_type=type(error), last_value=error, last_traceback=traceback)
        sys.excepthook(type(error), error, traceback)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _is_importable(path: str) -> bool:
    """Whether the path is a folder or a zip file, whose `__main__.py` is then the program."""
    return pkgutil.get_importer(os.path.abspath(path)) is not None


def _run_file(path: str, main: ModuleType) -> None:
    is_compiled = path.endswith(".pyc")
    loader = importlib.machinery.SourcelessFileLoader if is_compiled else importlib.machinery.SourceFileLoader
    vars(main).update(__file__=path, __cached__=None, __loader__=loader("__main__", path))
    with io.open_code(path) as file:
        code = pkgutil.read_code(file) if is_compiled else compile(file.read(), path, "exec", dont_inherit=True)
    if code is None:
        raise RuntimeError("Bad magic number in .pyc file")
    exec(code, vars(main))


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(_MACHINERY):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
