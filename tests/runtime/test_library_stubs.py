"""The libraries' device stubs. Those whose library is in the `dev` extra are run against it."""

import inspect
from pathlib import Path

from conformance.libraries.stubs import Stubs

ROOT = Path(__file__).parents[2]
STUBS = ROOT / "stubs/typeddev_stubs/libraries"


def test_every_signature_resolves():
    signatures = [promise for _, promise in Stubs(STUBS).promises() if inspect.isfunction(promise)]
    results = [inspect.signature(function, eval_str=True).return_annotation for function in signatures]
    assert results and inspect.Signature.empty not in results


def test_the_stubs_agree_with_their_libraries(oracle):
    done = oracle("-m", "conformance.libraries", "numpy", "einops", "safetensors", values=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_wrong_stub_is_caught(oracle, tmp_path):
    (tmp_path / "einops.pyi").write_text(
        "from typeddev import Cpu, Dev, Tensor\n"
        "def rearrange(tensor: Tensor[Cpu], pattern: str) -> None: ...\n"
        "def repeat(tensor: Tensor[Dev], pattern: str) -> Tensor[Cpu]: ...\n"
    )
    examples = ("einops", "--stubs", tmp_path)
    done = oracle("-m", "conformance.libraries", *examples, values=True, cwd=ROOT)
    assert done.returncode == 1
    assert 'false alarm: "tensor" is on "cuda:1", but it must be on "cpu"' in done.stdout
    assert '"the result" is on "cuda:1", but it must be on "cpu"' in done.stdout
