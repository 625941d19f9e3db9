import sys

import pytest
import torch

import typeddev as td

IPython = pytest.importorskip("IPython")
DEFINE = "import torch, typeddev as td\ndef add(a: td.Tensor[td.Dev], b: td.Tensor[td.Cpu]): return a"
MIX = "import torch\ntorch.ones(2, device='cuda') + torch.ones(2)"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell puts its own there
    shell = InteractiveShell.instance(
        config=Config(HistoryManager={"enabled": False}, InteractiveShell={"xmode": "Minimal"})
    )
    shell.run_cell("%load_ext typeddev").raise_error()
    yield shell
    shell.run_cell("%typeddev simulate off").raise_error()
    shell.cleanup()
    InteractiveShell.clear_instance()


def test_functions_are_checked_until_checks_are_switched_off(shell):
    wrong = "add(torch.ones(2), torch.ones(2, device='meta'))"
    shell.run_cell(DEFINE).raise_error()
    assert shell.run_cell("add(torch.ones(2), torch.ones(2)).sum().item()").result == 2
    assert isinstance(shell.run_cell(wrong).error_in_exec, td.DeviceError)
    assert shell.run_cell("'only a string'").result == "only a string"
    shell.run_cell("%typeddev checks off\n").raise_error()
    shell.run_cell(DEFINE)
    assert shell.run_cell(wrong).success


def test_a_simulation_lasts_across_cells_and_reloads(shell, capsys):
    real = torch.cuda.device_count()
    for cell in ("%typeddev simulate 3", "%reload_ext typeddev", "%typeddev simulate 3", "%typeddev"):
        shell.run_cell(cell).raise_error()
    assert "Runtime checks: on. Simulated GPUs: 3." in capsys.readouterr().out
    assert "same device" in str(shell.run_cell(MIX).error_in_exec)
    assert torch.cuda.device_count() == 3
    shell.run_cell("%typeddev simulate off")
    assert torch.cuda.device_count() == real


def test_one_cell_is_simulated_and_its_error_or_value_comes_out(shell):
    real = torch.cuda.device_count()
    assert "same device" in str(shell.run_cell(f"%%typeddev simulate\n{MIX}").error_in_exec)
    assert shell.run_cell("%%typeddev simulate 5\nn = torch.cuda.device_count()\nn + 1").result == 6
    assert (shell.user_ns["n"], torch.cuda.device_count()) == (5, real)


@pytest.mark.parametrize("cell", ["%typeddev simulate many", "%typeddev simulate 0", "%%typeddev checks on\npass"])
def test_a_wrong_use_gets_a_message_and_no_traceback(shell, cell):
    assert isinstance(shell.run_cell(cell).error_in_exec, IPython.core.error.UsageError)
