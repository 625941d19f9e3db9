"""Check devices in a second process, while mypy reads torch.

The two meet only in the cache. mypy's process checks whatever it does not find there, so it never waits for this one,
and loses nothing if it fails.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence

from typeddev._checker import source
from typeddev._mypy.checking import Checker, Job, MypyPaths

_LEAST_BYTES = 200_000  # of source, below which starting another Python does not pay
# It takes this process's import path. Isolated, it cannot import the checked code from the working directory.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as module; module.main()"
_IMPORTS_TORCH = re.compile(rb"^\s*(import|from) torch\b", re.MULTILINE)


class Lookahead:
    def __init__(self, process: subprocess.Popen[bytes], paths: Sequence[str]) -> None:
        self._process = process
        self._ahead = set(paths)

    @classmethod
    def start(cls, job: Job, paths: Sequence[str]) -> Lookahead | None:
        """Start the process, if it is worth it and can be done."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with contextlib.suppress(OSError):
            if job.cache_folder and cores > 1 and sys.executable and sum(map(os.path.getsize, paths)) >= _LEAST_BYTES:
                imports = [each for each in sys.path if each not in ("", os.getcwd())]
                command, quiet = [sys.executable, "-I", "-c", _PROGRAM, *imports], subprocess.DEVNULL
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
                assert process.stdin
                process.stdin.write(json.dumps([__file__, job, paths]).encode() + b"\n")
                process.stdin.flush()
                return cls(process, paths)
        return None

    def pass_by(self, path: str) -> None:
        """Note that mypy is done with a file. After the last, the process has nothing to add."""
        if path in self._ahead:
            self._ahead.remove(path)
            if not self._ahead:
                self._process.communicate()


def main() -> None:
    starter, (search_path, default_device_known, backends, *rest), paths = json.loads(sys.stdin.buffer.readline())
    if not os.path.samefile(starter, __file__):  # another copy of typeddev would give other reports
        return
    threading.Thread(target=_end_with_mypy, daemon=True).start()
    gc.set_threshold(700, 10, 1000)  # a full collection scans every tree
    checker = Checker(Job(MypyPaths(*map(tuple, search_path)), default_device_known, tuple(backends), *rest), {})
    # mypy gets to the modules that need no torch first.
    for path in sorted(paths, key=lambda path: _IMPORTS_TORCH.search(source.read(path)) is not None):
        checker.report(path)
    checker.cache.save()
    os._exit(0)  # or Python would take every tree apart


def _end_with_mypy() -> None:
    """End when the pipe closes, as it does however mypy ends."""
    os.read(0, 1)
    os._exit(0)
