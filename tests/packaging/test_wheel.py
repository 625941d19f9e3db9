"""A wheel built from the source archive works away from the checkout. Needs no network."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MIXED = 'import torch\ntorch.ones(3, device="cuda") + torch.ones(3)\n'


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "MYPY"))}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    done = run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The commands of a new environment that holds the wheel, and borrows its dependencies from this one."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python = shutil.which("python", path=paths["scripts"])
    done = run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel, cwd=home)
    assert done.returncode == 0, done.stdout + done.stderr
    # The .pth files in a folder added this way are not read, so an editable install of the checkout stays out of reach.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return Path(paths["scripts"])


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mixed.py").write_text(MIXED)
    return tmp_path


def test_the_wheel_holds_every_file_of_the_two_packages_and_no_other_package(wheel):
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    for package in (ROOT / "typeddev", ROOT / "stubs/typeddev_stubs"):
        files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        assert {path.relative_to(package.parent).as_posix() for path in files} <= shipped
        assert f"{package.name}/py.typed" in shipped
    assert {name.split("/")[0] for name in shipped} == {"typeddev", "typeddev_stubs"}


def test_the_base_install_needs_neither_torch_nor_mypy(wheel):
    archive = zipfile.ZipFile(wheel)
    [metadata] = [name for name in archive.namelist() if name.endswith("/METADATA")]
    required = [line for line in archive.read(metadata).decode().splitlines() if line.startswith("Requires-Dist:")]
    heavy = [line for line in required if "torch" in line or "mypy" in line]
    assert heavy and all("extra ==" in line for line in heavy)


def test_the_installed_copy_is_the_one_in_use_and_loads_no_torch(scripts, project):
    program = "import json, sys, typeddev.mypy as m; print(json.dumps([m.__file__, 'torch' in sys.modules]))"
    file, has_torch = json.loads(run(scripts / "python", "-c", program, cwd=project).stdout)
    assert Path(file).is_relative_to(scripts.parent)
    assert not has_torch


def test_the_command(scripts, project):
    done = run(scripts / "typeddev", "check", ".", cwd=project)
    assert done.returncode == 1, done.stderr
    assert "mixed.py:2:" in done.stdout and "[device-mismatch]" in done.stdout


def test_the_plugin(scripts, project):
    (project / "mypy.ini").write_text("[mypy]\nplugins = typeddev.mypy\n[mypy-torch.*]\nfollow_imports = skip\n")
    done = run(scripts / "python", "-m", "mypy", ".", cwd=project)
    assert done.returncode == 1, done.stderr
    assert "mixed.py:2:" in done.stdout and "[device-mismatch]" in done.stdout
