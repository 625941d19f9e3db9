"""Run each program of `reproductions.toml` on the CPU and on the oracle's GPU.

    conformance/oracle/python --values benchmarks/reproduce.py [OTHER.toml]

First: `pip install torch==2.13.0 -r benchmarks/reproductions.txt`, in an environment of its own.
"""

from __future__ import annotations

import sys
import tomllib
import traceback
from pathlib import Path

import torch


def failure(program: str, device: str) -> tuple[str, list[str]]:
    """The error, if any, and the places that led to it."""
    try:
        exec(program, {"torch": torch, "device": torch.device(device)})
    except Exception as error:
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        return f"{type(error).__name__}: {str(error)[:90]}", places
    return "", []


def main() -> int:
    file = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reproductions.toml")
    programs = tomllib.loads(file.read_text(encoding="utf-8"))
    confirmed = 0
    for place, program in programs.items():
        (on_cpu, _), (on_gpu, places) = failure(program, "cpu"), failure(program, "cuda")
        is_confirmed = not on_cpu and any(each.endswith(place) for each in places)
        confirmed += is_confirmed
        print(f"{'confirmed' if is_confirmed else 'NOT confirmed'} {place}: {on_cpu or on_gpu or 'it ran'}")
    print(f"{confirmed} of {len(programs)} pass on the CPU, and fail on the GPU at the stated line")
    return int(confirmed < len(programs))


if __name__ == "__main__":
    sys.exit(main())
