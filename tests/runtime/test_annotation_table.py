"""The runtime checks' reading of the table of annotations, and that each annotation runs under torch's compilers."""

import importlib.util
import sys

import pytest
import torch

import typeddev as td
from tests.annotation_table import ROWS, definitions

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
EVERY_ROW = pytest.mark.parametrize("number", range(len(ROWS)), ids=[row["annotation"] for row in ROWS])


def imported(folder, name, source):
    path = folder / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


@pytest.fixture(scope="module", params=["", "from __future__ import annotations\n"], ids=["evaluated", "postponed"])
def simulated(request, tmp_path_factory):
    with td.simulate():
        return imported(tmp_path_factory.mktemp("table"), "simulated_table", request.param + definitions())


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    """The simulator runs the compilers eagerly, so for them the CPU stands in for the GPU."""
    source = definitions().replace("device=cuda(0)", "device=cpu()")
    return imported(tmp_path_factory.mktemp("table"), "cpu_table", source)


@EVERY_ROW
@pytest.mark.filterwarnings("error::typeddev.DeviceWarning")
def test_just_the_values_that_fit_pass(simulated, number):
    take, row = td.checked(simulated[f"take_{number}"]), ROWS[number]
    with td.simulate():
        gpu = simulated["gpu"] = torch.ones(2, device="cuda")
        for value in row["fits"] * 2:  # the first call and later ones run different code
            take(gpu, eval(value, simulated))
        for value in row["misfits"]:
            with pytest.raises(td.DeviceError, match='argument "value'):
                take(gpu, eval(value, simulated))


@EVERY_ROW
def test_it_compiles_with_its_checks(on_cpu, number):
    if ROWS[number]["annotation"] == "Tensor[Cuda]":
        pytest.skip("Nothing on the CPU fits it")
    torch.compiler.reset()
    take = torch.compile(td.checked(on_cpu[f"take_{number}"]), backend="eager", fullgraph=True)
    assert take(on_cpu["host"], eval(ROWS[number]["fits"][-1], on_cpu)).tolist() == [2, 2]


@pytest.mark.torchscript
@pytest.mark.parametrize("number", [number for number, row in enumerate(ROWS) if row.get("script")])
def test_it_scripts(on_cpu, number):
    take = torch.jit.script(td.checked(on_cpu[f"take_{number}"]))
    assert take(on_cpu["host"], eval(ROWS[number]["fits"][-1], on_cpu)).tolist() == [2, 2]
