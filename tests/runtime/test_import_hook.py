import contextlib
import importlib
import subprocess
import sys
import traceback
from pathlib import Path

import jaxtyping
import pytest
import torch

import typeddev as td
from typeddev import DeviceError

cpu, meta = torch.ones(2), torch.ones(2, device="meta")

SOURCE = '''\
"""A docstring."""
from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Generic, no_type_check

import torch
from jaxtyping import Float

from typeddev import Cpu, Dev, Tensor

def first(a: Float[Tensor[Dev], "n"], b: Float[Tensor[Dev], "n"], count: int = 1):
    return a

def to_host(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(torch.ones(2))
    return wrapper

@to_host
def on_host(x: Tensor[Cpu]):
    return x

@dataclass
class Batch:
    x: Tensor[Cpu]

class Block(torch.nn.Linear, Generic[Dev]):
    def forward(self, x: Tensor[Dev]):
        return x

@no_type_check
def exempt(x: Tensor[Cpu]):
    return x

def outer(x):
    def inner(y: Tensor[Cpu]):
        raise KeyError
    return inner(x)
'''


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The name of a package that has not been imported."""
    name = f"shop_{tmp_path.name}"
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").touch()
    (tmp_path / name / "model.py").write_text(SOURCE)
    (tmp_path / f"{name}_other.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield name
    forget(name)


def forget(package):
    for name in [name for name in sys.modules if name.startswith(package)]:
        del sys.modules[name]


def assert_checked(model):
    assert model.first(meta, meta) is meta
    assert model.on_host(meta).is_cpu
    for call in (lambda: model.first(cpu, meta), lambda: model.Batch(meta), lambda: model.Block(1, 1)(meta)):
        with pytest.raises(DeviceError):
            call()


def test_a_package_is_checked_and_its_neighbour_is_not(package):
    before = list(sys.meta_path)
    with td.install_import_hook(package):
        model, other = importlib.import_module(f"{package}.model"), importlib.import_module(f"{package}_other")
    assert sys.meta_path == before
    assert_checked(model)
    assert model.__doc__ == "A docstring."
    assert model.exempt(meta) is meta and other.first(cpu, meta) is cpu
    with pytest.raises(DeviceError, match="inner"):
        model.outer(meta)
    with pytest.raises(KeyError) as caught:
        model.outer(cpu)
    assert traceback.extract_tb(caught.tb)[-1].line == "raise KeyError"


def test_bytecode_is_kept_apart_and_follows_an_edit(package, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", None)
    for hooked in (True, False, True, False):
        with td.install_import_hook([package]) if hooked else contextlib.nullcontext():
            assert hasattr(importlib.import_module(f"{package}.model").first, "__wrapped__") == hooked
        forget(package)
    assert len(list(tmp_path.glob(f"{package}/__pycache__/model.*.pyc"))) == 2
    (tmp_path / package / "model.py").write_text(f"{SOURCE}edited = True\n")
    with td.install_import_hook(package):
        assert importlib.import_module(f"{package}.model").edited


@pytest.mark.parametrize("ours_first", [True, False])
def test_it_composes_with_jaxtypings_hook(package, ours_first):
    hooks = [
        lambda: td.install_import_hook(package),
        lambda: jaxtyping.install_import_hook(package, "beartype.beartype"),
    ]
    with contextlib.ExitStack() as stack:
        for hook in hooks if ours_first else reversed(hooks):
            stack.enter_context(hook())
        model = importlib.import_module(f"{package}.model")
    assert_checked(model)
    with pytest.raises(jaxtyping.TypeCheckError):
        model.first(cpu, torch.ones(3))


def test_it_composes_with_beartypes_hook(package, python):
    # In a process of its own, as that hook cannot be removed. It comes after ours once, and before it once.
    python(f"""
import importlib, beartype.claw, beartype.roar, pytest, torch, typeddev as td
for name in ("{package}.model", "{package}_other"):
    td.install_import_hook(name)
    beartype.claw.beartype_package(name)
    model, cpu = importlib.import_module(name), torch.ones(2)
    with pytest.raises(td.DeviceError):
        model.first(cpu, cpu.to("meta"))
    with pytest.raises(td.DeviceError):
        model.Batch(cpu.to("meta"))
    with pytest.raises(beartype.roar.BeartypeCallHintViolation):
        model.first(cpu, cpu, "not a count")
""")


def test_a_package_may_install_it_for_itself(package, tmp_path):
    own = "import typeddev\nwith typeddev.install_import_hook(__name__):\n    from . import model\n"
    (tmp_path / package / "__init__.py").write_text(own)
    assert_checked(importlib.import_module(package).model)


@pytest.mark.filterwarnings("error")
def test_only_unresolved_annotations_about_devices_warn(package, tmp_path):
    source = "def plain(x: 'np.ndarray'): ...\ndef placed(x: 'Tensor[Dev]'): ...\n"
    (tmp_path / package / "lazy.py").write_text(source)
    with td.install_import_hook(package):
        lazy = importlib.import_module(f"{package}.lazy")
    lazy.plain(1)
    with pytest.warns(td.DeviceWarning, match=r"Tensor\[Dev\]"):
        lazy.placed(1)


def test_too_late_and_bad_names_install_nothing(package):
    importlib.import_module(package)
    before = list(sys.meta_path)
    with pytest.raises(RuntimeError, match=f'Too late to check "{package}": already imported'):
        td.install_import_hook(["unseen", package])
    for wrong in ("a,b", [sys], sys, ""):
        with pytest.raises(ValueError, match="is not the name of a package"):
            td.install_import_hook(wrong)
    assert sys.meta_path == before


def test_off_installs_nothing(package, monkeypatch):
    monkeypatch.setenv("TYPEDDEV_CHECKS", "off")
    with td.install_import_hook(package):
        assert importlib.import_module(f"{package}.model").first(cpu, meta) is cpu


def test_the_pytest_option(package, pytester):
    pytester.makeconftest(f"import {package}.model")
    pytester.makepyfile(f"""
        import torch
        from {package}.model import first

        def test_mixed():
            first(torch.ones(1), torch.ones(1, device="meta"))
    """)
    pytester.runpytest().assert_outcomes(passed=1)
    result = pytester.runpytest(f"--typeddev-packages={package}, mispelt")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(['*DeviceError: first(): argument "b" is on "meta"*', '*"mispelt" was never imported*'])
    late = pytester.runpytest("--typeddev-packages=torch")
    assert late.ret == pytest.ExitCode.USAGE_ERROR
    late.stderr.fnmatch_lines(['*Too late to check "torch"*'])


def test_the_hook_holds_a_modules_attributes(package, tmp_path):
    (tmp_path / package / "cached.py").write_text(
        "from typing import Generic\nimport torch\nfrom typeddev import Dev, Tensor\n"
        "class Cached(torch.nn.Linear, Generic[Dev]):\n"
        "    def fill(self):\n"
        "        self.mask: Tensor[Dev] = torch.ones(2)\n"
    )
    with td.install_import_hook(package):
        cached = importlib.import_module(f"{package}.cached").Cached(2, 2)
    cached.fill()
    with pytest.raises(DeviceError, match=r'attribute "self\.mask" is on "cpu"'):
        cached.to("meta").fill()


def test_a_spawned_process_checks_what_its_parent_does(tmp_path):
    for name in ("kept", "closed", "pending", "plain"):
        (tmp_path / f"{name}.py").write_text("import typeddev as td\ndef f(x: td.Tensor[td.Cuda]): ...\n")
    program = Path(__file__).parent / "programs/spawned.py"
    done = subprocess.run([sys.executable, program, tmp_path], capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == ["spawn kept closed pending", "forkserver kept closed pending"], done.stderr
