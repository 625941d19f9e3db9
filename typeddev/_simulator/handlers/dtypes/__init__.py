"""The dtypes that only one of CUDA and the CPU takes. `tools/dtypes.py` measures them, in a file for each release."""

from __future__ import annotations

from pathlib import Path

import torch
from torch.torch_version import TorchVersion

FOLDER = Path(__file__).parent


def rows(verb: str) -> list[list[str]]:
    """Return the lines that start with "widen" or "refuse", for the newest measured release up to this torch's."""
    installed = TorchVersion(".".join(torch.__version__.split(".")[:2]))
    oldest, *later = sorted(TorchVersion(path.stem) for path in FOLDER.glob("*.txt"))
    release = max([oldest, *(release for release in later if release <= installed)])
    lines = (FOLDER / f"{release}.txt").read_text(encoding="utf-8").splitlines()
    return [words for first, *words in map(str.split, lines) if first == verb]
