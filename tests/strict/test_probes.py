"""The stubs against CUDA PyTorch's own verdicts, which they were not generated from. `-s` prints the counts."""

import re

# What docs/strict.md lists as missed.
GENERATORS = r"generator="
SCALARS_EXCUSED_FOR_SOME_SHAPES = r"^(F\.linear|F\.mse_loss|torch\.logical_\w+)\(.*\bcm?0\b"
BY_TY = r"^\w+ [=!]= |^torch\.\w+\([\[(]"


def test_probes_that_fail_on_cuda_are_type_errors(errors, checker, probe_program):
    failing = {line: code for line, (code, verdict) in probe_program[1].items() if verdict.endswith("Error")}
    missed = [code for line, code in failing.items() if line not in errors["probes.py"]]
    print(f"{checker} refuses {len(failing) - len(missed)} of {len(failing)} failing probes")
    known = "|".join([GENERATORS, SCALARS_EXCUSED_FOR_SOME_SHAPES, *[BY_TY] * (checker == "ty")])
    assert len(failing) > 100
    assert [code for code in missed if not re.search(known, code)] == []


def test_accepted_probes_have_the_device_that_cuda_gives(errors, checker, probe_program):
    reported = errors["probes.py"]
    legal = {line: code for line, (code, verdict) in probe_program[1].items() if verdict.startswith(("cpu", "cuda"))}
    accepted = {line: code for line, code in legal.items() if line not in reported}
    print(f"{checker} accepts {len(accepted)} of {len(legal)} legal probes")
    assert len(accepted) > len(legal) * 2 / 3
    # A generator's state is a plain tensor.
    assert [code for line, code in accepted.items() if line + 1 in reported and "Generator" not in code] == []
