"""The libraries' device stubs. Those whose library is in the `dev` extra are run against it."""

import inspect
from pathlib import Path

from conformance.libraries import verdicts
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
        "from typeddev import Cpu, Dev, Tensor\ndef repeat(tensor: Tensor[Dev], pattern: str) -> Tensor[Cpu]: ...\n"
    )
    examples = ("einops", "--stubs", tmp_path)
    done = oracle("-m", "conformance.libraries", *examples, values=True, cwd=ROOT)
    assert done.returncode == 1
    assert '"the result" is on "cuda:1", but it must be on "cpu"' in done.stdout


def test_a_verdict_that_contradicts_the_run_is_caught():
    on_gpu = {"x": "Tensor[Dev]"}
    said_to_run = verdicts.Call("numpy.asarray(x)", on_gpu, None, None)
    said_to_fail = verdicts.Call("einops.rearrange(x, 'a b -> b a')", on_gpu, None, "RuntimeError()")
    alarm, hole = (each.fault for each in verdicts.of([said_to_run, said_to_fail]))
    assert alarm.startswith("it runs, but is reported")
    assert hole.startswith("it is proved, but fails")
