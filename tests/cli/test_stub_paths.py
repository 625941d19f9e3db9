"""Device stubs of the user's own, through the command."""

import pytest

STUB = "from typeddev import Cpu, Tensor\n\ndef features() -> Tensor[Cpu]: ...\n"
USER = "import torch, vendor\n\ny = torch.ones(3, device='cuda') + vendor.features()\n"
SETTINGS = ['[tool.typeddev]\nstub-paths = ["described"]', '[tool.mypy]\nmypy_path = "described"']


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", ["vendor.pyi", "vendor/__init__.pyi"])
def test_the_cache_follows_a_stub_that_is_added_edited_and_removed(project, setting, name):
    project.write("pyproject.toml", setting)
    project.write("described/other.pyi", "")
    project.write("train.py", USER)
    assert project.check().errors == []
    stub = project.write(f"described/{name}", STUB)
    assert project.check().errors == ["train.py:3"]
    project.write(stub, STUB.replace("Cpu", "Cuda"))
    assert project.check().errors == []
    project.write(stub, STUB)
    assert project.check().errors == ["train.py:3"]
    stub.unlink()
    assert project.check().errors == []


def test_the_cache_follows_the_setting(project):
    project.write("described/vendor.pyi", STUB)
    project.write("train.py", USER)
    assert project.check().errors == []
    project.write("pyproject.toml", SETTINGS[0])
    assert project.check().errors == ["train.py:3"]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("content", [STUB + "def broken(\n", STUB.encode() + b"# caf\xe9\nx = '\xe9'\n"])
def test_a_stub_that_cannot_be_read_is_one_error_also_from_the_cache(project, setting, content):
    project.write("pyproject.toml", setting)
    project.write("described/vendor.pyi", content)
    project.write("train.py", USER)
    project.write("test.py", USER)
    for _ in range(2):
        status, out, _ = project.check("train.py", "test.py")
        assert status == 2
        assert out.count("error: This device stub is not used.") == 1
        assert out.startswith("described/vendor.pyi:")
    project.write("described/vendor.pyi", STUB)
    assert project.check().errors == ["test.py:3", "train.py:3"]


def test_a_stub_as_a_windows_editor_saves_it(project):
    project.write("pyproject.toml", SETTINGS[0])
    project.write("described/vendor.pyi", STUB.replace("\n", "\r\n").encode("utf-8-sig"))
    project.write("train.py", USER)
    assert project.check().errors == ["train.py:3"]
