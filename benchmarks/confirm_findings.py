"""Run the programs that confirm a suite's findings. `gpu_user.py --confirm` starts it on the oracle."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import torch
from reproduce import failure
from torch.overrides import TorchFunctionMode


class Mended(TorchFunctionMode):
    """Stand in for the repair of earlier findings in a call: move each tensor that is made at their places."""

    def __init__(self, device: str, places: list[str]) -> None:
        self._device, self._places = device, tuple(places)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, caller = func(*args, **kwargs or {}), sys._getframe(1)
        is_mended = f"{caller.f_code.co_filename}:{caller.f_lineno}".endswith(self._places)
        return result.to(self._device) if is_mended and isinstance(result, torch.Tensor) else result


def main(suite: dict[str, Any]) -> int:
    confirmed = 0
    for cause, entry in suite["confirm"].items():
        program, fails = suite.get("setup", "") + entry["program"], entry.get("fails", cause)
        on_cpu, _ = failure(program, "cpu")
        with Mended("cuda", entry.get("past", [])):
            on_gpu, places = failure(program, "cuda")
        is_confirmed = not on_cpu and any(place.endswith(fails) for place in places)
        confirmed += is_confirmed
        inside = [os.path.relpath(place) for place in places if place.startswith(os.getcwd())]
        verdict = "confirmed" if is_confirmed else f"NOT confirmed (it stops at {inside[-1:]})"
        print(f"{verdict} {cause}: {on_cpu or on_gpu or 'it ran'}", flush=True)
    print(f"{confirmed} of {len(suite['confirm'])} pass on the CPU, and fail on the GPU at the stated line")
    return int(confirmed < len(suite["confirm"]))


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
