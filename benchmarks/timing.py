"""The CPU time of one run of a checker."""

from __future__ import annotations

import resource
import subprocess
import sys
from pathlib import Path


def run_module(*words: str, folder: Path | None = None) -> tuple[float, str]:
    """The seconds and the output of `python -m WORDS`. It may report errors, but must finish its check."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", *words], cwd=folder, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1):
        raise SystemExit(f"The check did not finish:\n{done.stdout[-2000:]}{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout
