"""The other tests use the install that they run in, an editable one as a rule. These use a wheel."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """\
from typeddev.strict import cpu, cuda, nn, ones
from typeddev.strict.nn import functional as F

layer = nn.Linear(2, 2, device=cuda())
F.relu(layer(ones(2, device=cuda()))) + ones(2, device=cpu())
"""


@pytest.fixture(scope="session")
def python_with_wheel(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    venv.create(folder / "venv")
    paths = sysconfig.get_paths("venv", vars={"base": folder / "venv", "platbase": folder / "venv"})
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(paths["purelib"])
    # This lends torch. The editable install stays out, as path files in a lent folder are not read.
    Path(paths["purelib"], "lent.pth").write_text(str(Path(torch.__file__).parents[1]))
    return str(Path(paths["scripts"], "python"))


def test_stubs_resolve_from_a_wheel(check, python_with_wheel, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    reported = check(tmp_path, python_with_wheel)["program.py"]
    assert list(reported) == [5]
    assert "[Cpu]" in reported[5][0]
