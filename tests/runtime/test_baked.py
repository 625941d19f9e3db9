import io

import pytest
import torch
from torch import nn

import typeddev as td

pytestmark = pytest.mark.filterwarnings("ignore")
x = torch.ones(3)


def offsets(x):
    return torch.arange(x.shape[0], device=x.device)  # baked


class Baked(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.ones(3)
        self.register_buffer("scale", torch.ones(3))

    def forward(self, x):
        x = x * self.scale + 2
        for _ in range(2):
            x = x + offsets(x)  # baked (non-strict export records only the lines of `forward`)
        x = x + torch.tensor([1.0, 2.0, 3.0]).to(x.device)  # baked
        x = x + x.new_tensor([1.0, 2.0, 3.0])  # baked
        x = x + self.table  # baked
        x = x + torch.ones(3)  # baked
        x = x + td.move_like(torch.arange(x.shape[0]) * 2 + self.table, x)
        return x * torch.tensor(2.0) + td.arange(3, device=x)


def saved_and_loaded(module):
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, x), buffer)
    buffer.seek(0)
    return torch.jit.load(buffer)


RECORDERS = {
    "trace": lambda module: torch.jit.trace(module, x),
    "saved trace": saved_and_loaded,
    "export": lambda module: torch.export.export(module, (x,)),
    "export's module": lambda module: torch.export.export(module, (x,)).module(),
    "strict export": lambda module: torch.export.export(module, (x,), strict=True),
}
if not hasattr(torch.jit, "trace"):
    del RECORDERS["trace"], RECORDERS["saved trace"]


@pytest.mark.parametrize("recorder", RECORDERS)
def test_each_baked_line_is_reported_once(recorder):
    findings = td.baked_devices(RECORDERS[recorder](nn.Sequential(Baked())))
    assert [finding.source for finding in findings if "# baked" not in finding.source] == []
    assert len(findings) == 5
    assert {(finding.file, finding.device) for finding in findings} == {(__file__, td.cpu())}


@pytest.mark.torchscript
def test_a_finding_reads_as_a_message():
    [finding] = td.baked_devices(torch.jit.trace(offsets, x))
    assert str(finding).startswith(f'{__file__}:{offsets.__code__.co_firstlineno + 1}: "arange" is fixed to "cpu". Use')


@pytest.mark.torchscript
def test_a_script_bakes_only_what_it_names():
    @torch.jit.script
    def scripted(x, fast: bool):
        if x.device == torch.device("cpu") and fast:
            x = x.to("cuda:1")
        return x + torch.ones(3, device=x.device)

    [finding] = td.baked_devices(scripted)
    assert (finding.device, finding.source) == (td.cuda(1), 'x = x.to("cuda:1")')


def test_the_branches_of_an_exported_program_are_read():
    class Branching(nn.Module):
        def forward(self, x):
            x = x + 1
            with torch.no_grad():
                return x + torch.ones(3, device=x.device)

    assert [finding.operation for finding in td.baked_devices(torch.export.export(Branching(), (x,)))] == ["ones"]


def test_a_module_that_was_not_recorded_is_refused():
    with pytest.raises(TypeError, match=r'torch\.export\.export, .* not "Linear"'):
        td.baked_devices(nn.Linear(1, 1))
