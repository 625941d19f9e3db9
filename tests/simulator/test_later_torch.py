"""A release of torch may drop any name. That costs the simulator one feature at most."""

import importlib
import sys
import traceback
from pathlib import Path

import pytest
import torch

import typeddev as td
from typeddev._cli.main import main
from typeddev._simulator import standins
from typeddev._simulator.core import patching
from typeddev._simulator.core.machine import machines
from typeddev._simulator.dispatch import mode
from typeddev._simulator.standins import features

OURS = Path(td.__file__).parent
FEATURES = (*features.OF_EVERY_BACKEND, *features.OF_CUDA)


def train(device):
    model = torch.nn.Linear(2, 2).to(device)
    optimizer, before = torch.optim.Adam(model.parameters()), model.bias.tolist()
    model(torch.ones(3, 2, device=device)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    assert model.bias.device.type == device and model.bias.tolist() != before


def train_and_mismatch(device):
    train(device)
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=device) + torch.ones(2)


def patched_names(backend):
    """Each attribute of torch that a simulation replaces, as its owner and its name."""
    names, real = {}, patching.Patches.set

    def spy(patches, owner, name, value):
        found = patching.find(owner)
        home = getattr(found, "__module__", None) or getattr(found, "__name__", "")
        if home.partition(".")[0] == "torch" and name in vars(found):
            names[id(found), name] = found, name
        real(patches, owner, name, value)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(patching.Patches, "set", spy)
        with td.simulate(backend=backend):
            pass
    return [(owner, name) for owner, name in names.values() if name in vars(owner)]


@pytest.mark.parametrize("backend", ["cuda", "mps"])
def test_a_step_runs_without_each_patched_name_in_turn(backend):
    train("cpu")  # loads what is loaded lazily
    names = patched_names(backend)
    assert len(names) > 80 and (torch.autograd, "_engine_run_backward") in names
    for owner, name in names:
        value = vars(owner)[name]
        delattr(owner, name)
        try:
            with td.simulate(backend=backend):
                try:
                    train_and_mismatch(backend)
                except (AttributeError, NameError) as error:
                    # The step itself calls it. After a renaming it would call the new name, which is unpatched.
                    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if name in frame.line]
                    assert not Path(frames[-1].filename).is_relative_to(OURS)
                    setattr(owner, name, value)
                    train_and_mismatch(backend)
        except Exception as error:
            error.add_note(f"without {owner.__name__}.{name}")
            raise
        finally:
            setattr(owner, name, value)


def test_a_name_that_torch_has_dropped_is_not_brought_back(monkeypatch):
    monkeypatch.delattr(torch.cuda, "make_graphed_callables")
    monkeypatch.delattr(torch.jit, "script", raising=False)
    with td.simulate():
        assert not hasattr(torch.cuda, "make_graphed_callables") and not hasattr(torch.jit, "script")


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.module)
def test_every_feature_fits_this_torch(feature):
    with patching.Patches() as patches:
        importlib.import_module(f"{standins.__name__}.{feature.module}").install(patches)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.module)
def test_a_feature_that_does_not_fit_is_undone_and_refuses_at_its_entrances(feature, monkeypatch):
    def install(patches):
        patches.set(torch, "half_installed", True)
        patches.set(torch._C.renamed, "name", None)

    monkeypatch.setattr(importlib.import_module(f"{standins.__name__}.{feature.module}"), "install", install)
    with td.simulate():
        assert not hasattr(torch, "half_installed")
        train_and_mismatch("cuda")
        for entrance in filter(patching.find, feature.entrances):
            with pytest.raises(td.SimulationError, match=rf"no attribute 'renamed'.*{entrance}.*Install a torch"):
                patching.find(entrance)()


def test_a_feature_whose_module_cannot_be_imported_fails_alone(monkeypatch):
    monkeypatch.delitem(sys.modules, f"{standins.__name__}.storage", raising=False)
    monkeypatch.delattr(torch._C, "StorageBase")
    with td.simulate():
        train_and_mismatch("cuda")
        with pytest.raises(td.SimulationError, match=r'StorageBase.*"torch\.save" cannot be simulated'):
            torch.save(torch.ones(1, device="cuda"), "unwritten.pt")


def test_a_patch_that_does_not_fit_a_late_import_only_warns(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "imported_late.py").touch()
    with patching.Patches() as patches, pytest.warns(td.UncheckedWarning, match='cannot adapt "imported_late"'):
        patches.after_import("imported_late", lambda module: module.Renamed)
        importlib.import_module("imported_late")


def test_the_lack_of_what_every_simulation_needs_is_named_in_a_sentence(monkeypatch, tmp_path, capsys):
    monkeypatch.delattr(torch._C, "Stream")
    with pytest.raises(td.SimulationError, match=r"does not work with torch .*Stream"), td.simulate():
        pass
    assert not machines and not mode.is_on()
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "main.py").touch()
    assert main(["run", str(tmp_path / "main.py")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
