"""Pinned real packages for the benchmarks, unpacked outside the project, and the findings in them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HOME = Path(os.environ.get("TYPEDDEV_CORPUS", Path.home() / ".cache/typeddev-corpus"))
LIBRARIES = ("timm", "kornia", "torchmetrics", "gpytorch", "stable_baselines3")
PINS = {
    "timm": "timm==1.0.32",
    "kornia": "kornia==0.9.2",
    "torchmetrics": "torchmetrics==1.9.0",
    "gpytorch": "gpytorch==1.15.2",
    "stable_baselines3": "stable-baselines3==2.9.2",
    "transformers": "transformers==5.27.1",
    "diffusers": "diffusers==0.43.0",
    "monai": "monai==1.6.2",
    "torch_geometric": "torch-geometric==2.8.1",
}


def install(spec: str) -> Path:
    """The folder that holds a release such as "timm==1.0.32" and nothing else, downloaded on first use."""
    target = HOME / spec.replace("==", "-")
    if not target.is_dir():
        HOME.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            options = ["--quiet", "--no-deps", "--no-compile", "--ignore-requires-python", f"--target={scratch}/site"]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, spec], check=True)
            Path(scratch, "site").rename(target)
    return target


def fetch(package: str) -> Path:
    """The folder of a pinned, importable package. Its parent holds no other package."""
    return install(PINS[package]) / package


def findings(folder: Path, *words: str, statuses: tuple[int, ...] = (0, 1)) -> list[Any]:
    """Those of a cold `typeddev check WORDS` in the folder, which must end with one of the statuses."""
    command = [sys.executable, "-m", "typeddev", "check", "--no-cache", "--format=json", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in statuses or not done.stdout:
        raise SystemExit(f"Could not check {words[-1]} in {folder}:\n{done.stderr or done.stdout}")
    return list(json.loads(done.stdout)["findings"])
