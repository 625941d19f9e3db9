"""What the strict tier's stubs add to a cold mypy run.

The same transformer is checked twice with no cache: as it is in examples/, and respelled with torch's own names.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/strict_transformer.py"


def in_plain_torch(source: str) -> str:
    for pattern, replacement in (
        (r"import typeddev\.strict as ts\n", ""),
        (r"from typeddev\.strict import .*", "from torch import Tensor, nn"),
        (r"typeddev\.strict", "torch"),
        (r"\bts\.(cpu|cuda)\(\)", r'torch.device("\1")'),
        (r"\bts\.", "torch."),
        (r"\[(Dev|Cpu)\]", ""),
        (r"\bScalar\b", "Tensor"),
        (r"\bDevice\b", "torch.device"),
    ):
        source = re.sub(pattern, replacement, source)
    return source


def cold_run(source: str) -> tuple[float, float]:
    """CPU seconds and peak MiB of one mypy run with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(source)
        process = subprocess.Popen(
            [sys.executable, "-m", "mypy", "--config-file=", "--no-error-summary", "model.py"], cwd=folder
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("mypy did not accept the program, so its time means nothing")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    strict = EXAMPLE.read_text()
    sources = {"torch": in_plain_torch(strict), "typeddev.strict": strict}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in sources}
    for round_number in range(rounds):
        for name in sorted(sources, reverse=round_number % 2 == 1):  # alternate, so that drift favours neither
            runs[name].append(cold_run(sources[name]))
    for name, measured in runs.items():
        seconds, memory = map(statistics.median, zip(*measured, strict=True))
        print(f"{name:16} {seconds:6.2f} s of CPU  {memory:5.0f} MiB")
    added = [ours[0] / theirs[0] - 1 for theirs, ours in zip(*runs.values(), strict=True)]
    print(
        f"The stubs add {statistics.median(added):.1%} (from {min(added):.1%} to {max(added):.1%} in {rounds} rounds)"
    )


if __name__ == "__main__":
    main()
