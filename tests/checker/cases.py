"""Small programs with one device bug each. In `bugs/*.txt`, "# error" marks where it is reported and "# fix:" cures it.

Run as a script on PyTorch's CUDA build, it prints how each of those ends, and each correct program of `legal.txt`.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
IMPORTS = """\
import argparse, copy, functools, io
from dataclasses import dataclass
import numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""


class Case(NamedTuple):
    name: str
    broken: str
    cured: str
    line: int


def sections(file):
    parts = (part.partition("\n") for part in re.split(r"^== ", file.read_text(), flags=re.MULTILINE)[1:])
    return {name: IMPORTS + body for name, _, body in parts}


def legal():
    return sections(HERE / "legal.txt")


def load():
    cases = []
    for file in sorted(HERE.glob("bugs/*.txt")):
        for name, broken in sections(file).items():
            cured = re.sub(r"^( *).*# (?:error; )?fix: (.*)$", r"\1\2", broken, flags=re.MULTILINE)
            line = broken.count("\n", 0, broken.index("# error")) + 1
            cases.append(Case(name, re.sub(r"  # (error|fix).*", "", broken), cured, line))
    return cases


def ending(program):
    import torch

    try:
        exec(program, {"__name__": "__main__"})
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        torch.set_default_device(None)
    return "ok"


if __name__ == "__main__":
    correct = legal() | {case.name: case.cured for case in load()}
    broken = {case.name: ending(case.broken) for case in load()}
    print(json.dumps({"broken": broken, "correct": {name: ending(text) for name, text in correct.items()}}))
