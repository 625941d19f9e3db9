"""What the data says that MPS lacks, against what torch says of it elsewhere."""

import builtins
import subprocess
import sys
from pathlib import Path

import pytest

from tools.backends.kernels import expected_failures, missing_operators
from tools.releases import MEASURED, installed_release
from typeddev._cli.main import main
from typeddev._rules import backends, table

ROOT = Path(__file__).resolve().parents[2]
on_a_measured_torch = pytest.mark.skipif(installed_release() not in MEASURED, reason="The data describes another torch")


def test_cuda_lacks_nothing():
    cuda = backends.get("cuda")
    assert not cuda.missing_dtypes and not cuda.missing_operators
    assert cuda.missing_kernel("torch.linalg.eig") is None


def test_an_unknown_backend_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=r'"rocm"\. Choose from cuda, mps'):
        backends.get("rocm")


@pytest.mark.parametrize(
    ("version", "release"),
    [(None, "2.16"), ("2.6.0", "2.13"), ("2.13.0+cpu", "2.13"), ("2.14.1", "2.14"), ("3.0.0a0+git", "2.16")],
)
def test_the_nearest_release_answers(version, release):
    assert backends.get("mps", version).release == release


@pytest.mark.parametrize("release", MEASURED)
def test_mps(release):
    mps = backends.get("mps", release)
    assert mps.missing_dtypes == {"float64", "complex128"}
    assert mps.missing_kernel("torch.mode") == "aten::mode"
    assert mps.missing_kernel("torch.special.ndtri") == "aten::special_ndtri.out"
    assert mps.missing_dtype("torch.float_power") == "float64"
    assert (mps.autocast["aten::linear"], mps.autocast["aten::exp"]) == ("lower_precision_fp", "fp32")
    assert mps.missing_kernel("FractionalMaxPool2d") == "aten::fractional_max_pool2d.output"
    assert {*mps.kernels_lacked, *mps.dtypes_lacked} <= {*table.operation_names(), *table.layer_names()}
    assert all(issubclass(getattr(builtins, message.type), Exception) for message in mps.messages.values())


@pytest.mark.parametrize("release", MEASURED)
@pytest.mark.parametrize(
    "name",
    [
        "torch.nn.functional.conv3d",  # has an operator of its own on MPS
        "torch.nn.functional.scaled_dot_product_attention",
        "torch.nn.functional.adaptive_avg_pool3d",  # is a mean if the size is 1
        "AdaptiveAvgPool3d",
        "torch.linalg.svd",  # falls back on the CPU unasked, until it gains a kernel
        "torch.linalg.cond",  # needs only an inverse for some norms
        "torch.quantile",  # widens to float64 on other devices
    ],
)
def test_what_may_run_is_not_listed(name, release):
    mps = backends.get("mps", release)
    assert table.operation(name) or table.layer(name)
    assert (mps.missing_kernel(name), mps.missing_dtype(name)) == (None, None)


def test_a_kernel_that_torch_gained_is_missing_only_before():
    assert backends.get("mps", "2.13").missing_kernel("torch.linalg.eigh")
    assert backends.get("mps", "2.14").missing_kernel("torch.linalg.eigh") is None


def test_the_checker_follows_the_projects_own_torch_even_from_its_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    (tmp_path / "a.py").write_text('import torch\n\ntorch.linalg.eigh(torch.ones(2, 2, device="mps"))\n')
    installed = tmp_path / "env/lib/python3.11/site-packages/torch"
    installed.mkdir(parents=True)
    statuses = []
    for text in (None, "__version__ = '2.13.0+cpu'", "__version__ = '2.16.0'", "__version__ = '2.6.0'", "broken"):
        if text:
            (installed / "version.py").write_text(text)
        statuses.append(main(["check", "--backend", "mps", "--python", "env", "a.py"]))
    assert statuses == [0, 1, 0, 1, 0]


@on_a_measured_torch
def test_the_operators_are_those_of_the_installed_wheel():
    assert backends.get("mps", installed_release()).missing_operators == missing_operators()


@on_a_measured_torch
def test_what_torchs_tests_expect_to_fail_is_listed():
    mps = backends.get("mps", installed_release())
    expected = {f"torch.{name}" for name in expected_failures()} & table.operation_names()
    special = {name for name in expected if name.startswith(("torch.special.", "torch.linalg.ldl"))}
    assert len(special) > 3
    assert special <= mps.kernels_lacked.keys()


def test_it_loads_no_torch():
    program = "import sys; from typeddev._rules import backends; backends.get('mps'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
