import tomllib
from pathlib import Path

import pytest

import typeddev as td


def test_every_public_name_loads():
    assert [name for name in [*td.__all__, "range"] if getattr(td, name, None) is None] == []
    assert set(td.__all__) < set(dir(td))


def test_errors_and_warnings_go_by_their_public_names():
    names = [name for name in td.__all__ if name.endswith(("Error", "Warning"))]
    assert {getattr(td, name).__module__ for name in names} == {"typeddev"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="zeroes"):
        _ = td.zeroes


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert td.__version__ == project["version"]


def test_importing_the_package_and_its_pytest_plugin_imports_no_torch(python):
    assert python("import sys, typeddev, typeddev._pytest.checks; print('torch' in sys.modules)") == "False\n"


def test_without_torch_the_extra_is_named(python):
    printed = python("""
import sys
sys.modules["torch"] = None
try:
    from typeddev import Tensor
except ImportError as error:
    print(error)
""")
    assert "typeddev.Tensor needs PyTorch" in printed
    assert '".[torch]"' in printed


def test_a_torch_that_lacks_something_spoils_only_what_uses_it(python):
    printed = python("""
import torch

del torch.range, torch.jit._builtins, torch.jit._state, torch._C.ScriptFunction, torch.serialization.MAGIC_NUMBER
if hasattr(torch.compiler, "is_exporting"):  # before that, torch itself asks these
    del torch.jit.is_tracing, torch.jit.is_scripting
import typeddev as td

@td.checked
def ones(device: td.Device[td.Dev]) -> td.Tensor[td.Dev]:
    return td.ones(1, device=device)

print(td.move_like(td.ones(1, device=ones(td.cpu())), torch.ones(1)))
for use in (lambda: td.range(0, 1, device="cpu"), lambda: td.baked_devices(None), lambda: td.load):
    try:
        use()
    except ImportError as error:
        print(error.__suppress_context__, str(error).replace(torch.__version__, "N"))
""")
    advice = "so install an earlier torch or a newer typeddev"
    assert printed.splitlines() == [
        "tensor([1.])",
        f"True td.range() does not work with torch N (module 'torch' has no attribute 'range'), {advice}",
        "True td.baked_devices() does not work with torch N "
        f"(module 'torch._C' has no attribute 'ScriptFunction'), {advice}",
        "True typeddev.load does not work with torch N "
        f"(cannot import name 'MAGIC_NUMBER' from 'torch.serialization'), {advice}",
    ]
