import argparse
import functools
import io
import os
import pickle
import sys
import zipfile

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import typeddev as td

pytestmark = pytest.mark.filterwarnings("ignore")
x = torch.ones(2)
DISTRUSTS_OLD_FORMAT = torch.__version__ >= "2.16"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)

    def forward(self, x):
        return self.layer(x).double() + torch.arange(2, device=x.device)


net = Net()
STATES = {
    "zip": lambda path: torch.save(net.state_dict(), path),
    "legacy": lambda path: torch.save(net.state_dict(), path, _use_new_zipfile_serialization=False),
    "safetensors": lambda path: save_file(net.state_dict(), path),
}
PROGRAMS = {
    "torchscript": lambda path: torch.jit.save(torch.jit.trace(net, x), path),
    "exported": lambda path: torch.export.save(torch.export.export(net, (x,)), path),
}
if not hasattr(torch.jit, "load"):
    del PROGRAMS["torchscript"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    # One suffix for all: the kind is told from the contents.
    paths = {kind: tmp_path_factory.mktemp(kind) / "model.pt2" for kind in STATES | PROGRAMS}
    for kind, save in (STATES | PROGRAMS).items():
        save(paths[kind])
    return paths


@pytest.mark.parametrize("kind", STATES)
def test_state_dicts(kind, files):
    load = functools.partial(td.load, weights_only=not (kind == "legacy" and DISTRUSTS_OLD_FORMAT))
    for source in (files[kind], str(files[kind]), io.BytesIO(files[kind].read_bytes())):
        torch.testing.assert_close(dict(load(source, device="cpu")), dict(net.state_dict()))
    assert all(tensor.is_meta for tensor in load(files[kind], device=x.to("meta")).values())


def test_mmap(files):
    torch.testing.assert_close(td.load(files["zip"], device="cpu", mmap=True), net.state_dict())


@pytest.mark.parametrize("kind", PROGRAMS)
def test_programs_run_on_the_device_with_their_baked_devices_moved(kind, files):
    def run(device):
        program = td.load(files[kind], device=device, weights_only=False)
        assert [finding.device for finding in td.baked_devices(program)] == [device]
        return (program.module() if kind == "exported" else program)(x.to(device))

    torch.testing.assert_close(run(td.cpu()), net(x))
    assert run(td.meta()).is_meta


@pytest.mark.torchscript
def test_a_traces_arithmetic_on_sizes_stays_on_the_host(tmp_path):
    table = torch.ones(1)
    torch.jit.trace(lambda x: x.view(x.shape[0] // 2, 2) * table, x).save(str(tmp_path / "halves.pt"))
    loaded = td.load(tmp_path / "halves.pt", device="meta", weights_only=False)
    assert loaded(torch.ones(6, device="meta")).shape == (3, 2)


@pytest.mark.torchscript
def test_a_scripts_plain_attributes_move_and_its_strings_do_not(tmp_path):
    module = Net()
    module.label, module.scale, module.parts, module.again = "cpu", torch.tensor(2.0), [torch.ones(2)], "cpu"
    torch.jit.script(module).save(tmp_path / "net.pt")
    loaded = td.load(tmp_path / "net.pt", device="meta", weights_only=False)
    assert loaded.scale.is_meta and loaded.parts[0].is_meta and loaded.layer.bias.is_meta
    assert loaded.label == loaded.again == "cpu"


def test_objects_are_refused_unless_trusted(tmp_path):
    torch.save({"args": argparse.Namespace(lr=1)}, tmp_path / "run.pt")
    with pytest.raises(pickle.UnpicklingError, match=r'holds "argparse\.Namespace".*weights_only=False'):
        td.load(tmp_path / "run.pt", device="cpu")
    assert td.load(tmp_path / "run.pt", device="cpu", weights_only=False)["args"].lr == 1


@pytest.mark.parametrize("options", [{}, {"weights_only": True}, {"weights_only": None}])
@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_program_is_refused_unless_trusted_as_by_torch(kind, options, files):
    with pytest.raises(RuntimeError):
        torch.load(files[kind], **options)
    with pytest.raises(pickle.UnpicklingError, match=r"it is an? (TorchScript|exported) .*weights_only=False"):
        td.load(files[kind], device="cpu", **options)


def test_a_torch_without_torchscript_says_so(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "net.pt", "w") as archive:
        archive.writestr("net/constants.pkl", pickle.dumps(()))
    monkeypatch.delattr(torch.jit, "load", raising=False)
    with pytest.raises(ImportError, match=r"TorchScript file.*has no torch\.jit\.load.*torch\.export"):
        td.load(tmp_path / "net.pt", device="cpu", weights_only=False)


@pytest.mark.parametrize("kind", STATES | PROGRAMS)
def test_a_truncated_file_is_named(kind, files, tmp_path):
    data = files[kind].read_bytes()
    (tmp_path / "cut.pt").write_bytes(data[: len(data) // 2])
    with pytest.raises(ValueError, match=r'Cannot load ".*cut\.pt": it is .*corrupt'):
        td.load(tmp_path / "cut.pt", device="cpu")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"some notes", "was not written by torch.save"),
    ],
)
def test_a_file_of_another_kind_is_named(content, cause):
    with pytest.raises(ValueError, match=cause):
        td.load(io.BytesIO(content), device="cpu")


def test_a_missing_file_device_or_package_is_named(files, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.pt"):
        td.load("nowhere.pt", device="cpu")
    with pytest.raises(td.DeviceError, match='"cuda:99" is absent'):
        td.load(files["zip"], device="cuda:99")
    with pytest.raises(TypeError, match="binary file"):
        td.load(io.StringIO("text"), device="cpu")
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "safetensors'):
        td.load(files["safetensors"], device="cpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("extra", "protocol", "cause"),
    [
        (os.terminal_size((80, 24)), 2, r'it holds "os\.terminal_size"'),
        (argparse.Namespace(rate=0.1), 4, "pickle_protocol"),
        (None, 1, "pickle_protocol"),
        (2**3000, 2, "holds a value"),
    ],
    ids=["blocked-module", "protocol-4", "protocol-1", "long-integer"],
)
def test_an_intact_file_that_weights_only_refuses_is_not_called_corrupt(extra, protocol, cause, zipped, tmp_path):
    path = tmp_path / "run.pt"
    torch.save([torch.ones(1), extra], path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    if DISTRUSTS_OLD_FORMAT and not zipped:
        cause = "torch's old format"
    with pytest.raises(pickle.UnpicklingError, match=f"{cause}.*weights_only=False"):
        td.load(path, device="cpu")
    assert td.load(path, device="cpu", weights_only=False)[1] == extra


@pytest.mark.parametrize("zipped", [True, False])
def test_a_damaged_pickle_is_not_blamed_on_weights_only(zipped, tmp_path):
    path = tmp_path / "run.pt"
    torch.save({"key": 1}, path, _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes().replace(b"X\x03\x00\x00\x00key", b"\xff\x03\x00\x00\x00key"))
    with pytest.raises(ValueError, match="it is corrupt"):
        td.load(path, device="cpu")


def test_a_class_that_is_gone_is_named(tmp_path, monkeypatch):
    torch.save(argparse.Namespace(), tmp_path / "run.pt")
    monkeypatch.delattr(argparse, "Namespace")
    with pytest.raises(ValueError, match=r"that this program lacks.*Namespace"):
        td.load(tmp_path / "run.pt", device="cpu", weights_only=False)


def test_mmap_says_what_it_needs(tmp_path):
    torch.save(torch.ones(1), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(torch.ones(1), tmp_path / "new.pt")
    with pytest.raises(ValueError, match="mmap=True, which needs the zip format"):
        td.load(tmp_path / "old.pt", device="cpu", mmap=True)
    with (tmp_path / "new.pt").open("rb") as file, pytest.raises(ValueError, match="mmap=True, which needs a path"):
        td.load(file, device="cpu", mmap=True)
