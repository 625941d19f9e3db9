"""The table and the probes against CUDA PyTorch. These run only where the oracle is set up."""

import shutil
from pathlib import Path

import pytest

from conformance.probes import NEED_VALUES

ROOT = Path(__file__).resolve().parents[2]
# One of each kind of rule, which a random sample might lack.
VARIED = "torch.add Tensor.where torch.clamp_min torch.randn torch.linalg.solve Tensor.index_put_ LSTM BatchNorm1d"


def passed(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture
def altered(tmp_path):
    """A copy of the project whose table wrongly lets `mm` take a matrix from anywhere."""
    for folder in ("typeddev", "conformance", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = tmp_path / "typeddev/_rules/operations.txt"
    path.write_text(path.read_text().replace("torch.mm(input: same, mat2: same", "torch.mm(input: same, mat2: free"))
    return tmp_path


def test_the_probes_hold(oracle):
    passed(oracle("-m", "conformance.probes", cwd=ROOT))
    passed(oracle("-m", "conformance.probes", *NEED_VALUES, values=True, cwd=ROOT))


def test_regenerating_a_sample_changes_nothing(oracle):
    process = oracle("-m", "tools.rules.regenerate", "--check", "--sample=120", *VARIED.split(), cwd=ROOT)
    assert "no change" in passed(process)


def test_random_calls_agree_with_the_table(oracle):
    # The known misses cluster in a few operations, and in a smaller sample one of those can use up the whole limit.
    passed(oracle("-m", "conformance.differential", "--sample=600", cwd=ROOT))


def test_a_wrong_rule_fails_both_checks(oracle, altered):
    regenerated = oracle("-m", "tools.rules.regenerate", "--check", "torch.mm", cwd=altered)
    assert regenerated.returncode == 1
    assert "+torch.mm(input: same, mat2: same" in regenerated.stdout
    compared = oracle("-m", "conformance.differential", "torch.mm", cwd=altered)
    assert compared.returncode == 1
    assert "miss: torch.mm(" in compared.stdout
