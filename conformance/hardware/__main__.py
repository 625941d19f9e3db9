"""Compare the probes, the bug cases, the rule table and td.guard's waits with this machine's GPU, and write a report.

Run it from the repository's root: python -m conformance.hardware
"""

import argparse
import importlib.util
import os
import sys
import time
from pathlib import Path

USUAL = ("probes", "cases", "calls", "waits", "features")
PARTS = (*USUAL, "dtypes")
SECONDS = 420  # so that the whole command ends within 8 minutes
MOST_JOBS = 8  # each takes about 2 GB of memory, and 1 GB of the GPU's


def main() -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser(prog="python -m conformance.hardware", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: not dtypes)")
    parser.add_argument("--output", type=Path, default=Path("hardware-report.md"), help="(default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, MOST_JOBS), help="(default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="stop after this long (default: %(default)s)")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(PARTS)):
        parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}")
    if min(options.jobs, options.seconds) < 1:
        parser.error("--jobs and --seconds must be at least 1")
    if options.output.is_dir() or not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write the report to {options.output}. Name another file with --output")
    if not hasattr(os, "fork"):
        parser.error("this needs Linux. On Windows, run it in WSL")
    if missing := [name for name in ("torch", "numpy") if importlib.util.find_spec(name) is None]:
        parser.error(f"this needs torch, and NumPy for torch's own sample calls. Run: pip install {' '.join(missing)}")

    from conformance.hardware import report

    machine = report.describe_machine()
    if machine is None:
        parser.error("torch finds no CUDA GPU. Without one, run the command with conformance/oracle/python")
    results = report.compare([p for p in PARTS if p in (options.parts or USUAL)], options.jobs, began + options.seconds)
    text = report.write(machine, results, time.monotonic() - began)
    options.output.write_text(text, encoding="utf-8")
    print(f"{text}\nThis report is in {options.output}")
    return int(not all(result.holds for result in results))


if __name__ == "__main__":
    sys.exit(main())
