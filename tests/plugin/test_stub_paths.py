"""Device stubs under mypy."""

STUB = "from typeddev import Cpu, Tensor\n\ndef features() -> Tensor[Cpu]: ...\n"
USER = "import torch, vendor\n\ny = torch.ones(3, device='cuda') + vendor.features()\n"
MISMATCH = [("train.py", 3, "device-mismatch")]


def test_the_cache_follows_a_stub_and_a_broken_one_is_an_error(project):
    project.configure("[typeddev]\nstub_paths = described\n")
    project.write("train.py", USER)
    project.write("described/vendor.pyi", STUB + "def broken(\n")
    done = project.mypy("train.py")
    assert done.returncode == 1
    assert "vendor.pyi is not used. Line 4: " in done.stdout
    for text, errors in ((STUB, MISMATCH), (STUB.replace("Cpu", "Cuda"), [])):
        project.write("described/vendor.pyi", text)
        assert project.mypy("train.py").errors == errors


def test_mypy_path_counts(project):
    project.configure("mypy_path = described\n")
    project.write("train.py", USER)
    project.write("described/vendor.pyi", STUB)
    assert project.mypy("train.py").errors == MISMATCH


def test_a_device_stub_does_not_shadow_the_library_s_own_types(project):
    """einops has a shipped stub, which lacks `EinopsError`, and here one of the user's too."""
    project.configure("[typeddev]\nstub_paths = described\n", base="[mypy-torch.*,numpy.*]\nfollow_imports = skip\n")
    project.write("described/einops.pyi", STUB)
    project.write("train.py", "import einops\n\nreveal_type(einops.EinopsError())\neinops.features()\n")
    done = project.mypy("train.py")
    assert 'Revealed type is "einops.EinopsError"' in done.stdout
    assert done.errors == [("train.py", 4, "attr-defined")]
