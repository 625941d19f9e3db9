"""Both tiers under four type checkers, with no plugin. `-s` prints the counts of the probes.

These tests share one run of each checker, since reading torch's stubs is slow. They stay in one file because the
suite gives each file to one worker.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import torch

from tests.strict.sources import EXAMPLE, PROGRAMS, ROOT, marked, mutants, probe_program

MARKED_PROGRAMS = sorted([*PROGRAMS.glob("*/*.py"), *ROOT.glob("tests/runtime/programs/typed/*.py")])
MUTANTS = mutants()
# CUDA PyTorch's own verdicts, which the stubs were not generated from.
PROBE_SOURCE, PROBES = probe_program()

# A line must fail for its devices or its arguments, not because a name is missing from the stubs.
UNRESOLVED = re.compile(
    r"(name-defined|attr-defined|import-\w+|reportUndefinedVariable|reportMissingImports|unknown-name"
    r"|missing-import|missing-module-attribute|unresolved-reference|unresolved-import):"
)

# What docs/strict.md lists as missed.
GENERATORS = r"generator="
SCALARS_EXCUSED_FOR_SOME_SHAPES = r"^(F\.linear|F\.mse_loss|torch\.logical_\w+)\(.*\bcm?0\b"
BY_TY = r"^\w+ [=!]= |^torch\.\w+\([\[(]"

FROM_A_WHEEL = """\
from typeddev.strict import cpu, cuda, nn, ones
from typeddev.strict.nn import functional as F

layer = nn.Linear(2, 2, device=cuda())
F.relu(layer(ones(2, device=cuda()))) + ones(2, device=cpu())
"""


@pytest.fixture(scope="session")
def errors(check, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for path in [*MARKED_PROGRAMS, EXAMPLE]:
        shutil.copy(path, folder)
    for name, (_, source) in MUTANTS.items():
        (folder / name).write_text(source)
    (folder / "probes.py").write_text(PROBE_SOURCE)
    return check(folder)


@pytest.mark.parametrize("path", MARKED_PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_errors_are_on_the_marked_lines(errors, checker, path):
    reported, expected = errors[path.name], marked(path)
    assert {line: messages for line, messages in reported.items() if line not in expected} == {}
    missed = [text for line, text in expected.items() if line not in reported]
    assert [text for text in missed if f"which {checker} misses" not in text] == []
    assert [
        line
        for line, messages in reported.items()
        if "==" not in expected[line] and any(map(UNRESOLVED.match, messages))
    ] == []


def test_the_example_passes(errors):
    assert errors[EXAMPLE.name] == {}


def test_deleting_any_one_move_or_device_is_a_type_error(errors):
    source = EXAMPLE.read_text().partition("from dataclasses")[2]
    assert len(MUTANTS) == len(re.findall(r"(?<!\bts)\.(?:to|cpu|cuda)\(|device=", source))
    assert [deleted for name, (deleted, _) in MUTANTS.items() if not errors[name]] == []


def test_probes_that_fail_on_cuda_are_type_errors(errors, checker):
    failing = {line: code for line, (code, verdict) in PROBES.items() if verdict.endswith("Error")}
    missed = [code for line, code in failing.items() if line not in errors["probes.py"]]
    print(f"{checker} refuses {len(failing) - len(missed)} of {len(failing)} failing probes")
    known = "|".join([GENERATORS, SCALARS_EXCUSED_FOR_SOME_SHAPES, *[BY_TY] * (checker == "ty")])
    assert len(failing) > 100
    assert [code for code in missed if not re.search(known, code)] == []


def test_accepted_probes_have_the_device_that_cuda_gives(errors, checker):
    reported = errors["probes.py"]
    legal = {line: code for line, (code, verdict) in PROBES.items() if verdict.startswith(("cpu", "cuda"))}
    accepted = {line: code for line, code in legal.items() if line not in reported}
    print(f"{checker} accepts {len(accepted)} of {len(legal)} legal probes")
    assert len(accepted) > len(legal) * 2 / 3
    # A generator's state is a plain tensor.
    assert [code for line, code in accepted.items() if line + 1 in reported and "Generator" not in code] == []


@pytest.fixture(scope="session")
def python_with_wheel(tmp_path_factory):
    """The other tests use the install that they run in, an editable one as a rule."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    venv.create(folder / "venv")
    paths = sysconfig.get_paths("venv", vars={"base": folder / "venv", "platbase": folder / "venv"})
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(paths["purelib"])
    # This lends torch. The editable install stays out, as path files in a lent folder are not read.
    Path(paths["purelib"], "lent.pth").write_text(str(Path(torch.__file__).parents[1]))
    return str(Path(paths["scripts"], "python"))


def test_stubs_resolve_from_a_wheel(check, python_with_wheel, tmp_path):
    (tmp_path / "program.py").write_text(FROM_A_WHEEL)
    reported = check(tmp_path, python_with_wheel)["program.py"]
    assert list(reported) == [5]
    assert "[Cpu]" in reported[5][0]
