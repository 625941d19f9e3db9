import json
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from typeddev._cli.main import main
from typeddev._cli.workspace import scope

BUG = """\
import torch
from torch import nn


class Net(nn.Module):
    def forward(self, x: torch.Tensor):
        return x + torch.ones(3)
"""


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def errors(self):
        """The "file:line" of each error."""
        lines = [line.partition(": error: ")[0] for line in self.out.splitlines() if line.endswith("]")]
        return [line.rpartition(":")[0] for line in lines if ": note: " not in line]


class Workspace:
    """A project in the working directory, and the command run on it in this process."""

    bug = BUG  # a mismatch on line 7
    fixed = BUG.replace("ones(3)", "ones(3, device=x.device)")

    def __init__(self, root, capture):
        self.root = root
        self._capture = capture

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def notebook(self, name, *cells, **extra):
        """A cell is code, unless it is given as a dict."""
        listed = [
            cell if isinstance(cell, dict) else {"cell_type": "code", "outputs": [], "source": cell.splitlines(True)}
            for cell in cells
        ]
        document = {"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4, **extra}
        return self.write(name, (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode())

    def run(self, *words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return Run(status, *(stream.decode(errors="replace") for stream in self._capture.readouterr()))

    def check(self, *words):
        return self.run("check", *words)

    def json(self, *words):
        return json.loads(self.check("--format", "json", *words).out)


@pytest.fixture
def project(tmp_path, monkeypatch, capsysbinary):
    root = tmp_path.resolve() / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    for name in ("TYPEDDEV_CACHE_DIR", "GITHUB_WORKSPACE", "VIRTUAL_ENV", "CONDA_PREFIX", "PRE_COMMIT", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("MYPYPATH", raising=False)
    return Workspace(root, capsysbinary)


@pytest.fixture
def rechecked(monkeypatch):
    """A function that gives the names of the files checked, rather than found in the cache, since its last call."""
    names = []

    def spy(project, path, fingerprint):
        names.append(Path(path).name)
        return scope.check_file(project, path, fingerprint)

    def take():
        taken, names[:] = sorted(names), []
        return taken

    monkeypatch.setattr("typeddev._cli.workspace.batch.check_file", spy)
    return take
