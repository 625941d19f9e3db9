"""Flows between files, and what a report says of itself."""

import pytest

from typeddev._checker.project import Project
from typeddev._checker.pytorch import operations

MASKS = """
import torch

def masked(x):
    return x * torch.ones(x.shape[-1])
"""


@pytest.mark.parametrize(
    "imports",
    [
        "from lib.masks import masked",
        "from lib import masked",
        "from lib import *",
        "import lib.masks as m; masked = m.masked",
    ],
)
def test_a_callers_fault_is_shown_at_the_call_and_names_the_helper(imports, expect):
    source = f"import torch\n{imports}\nmasked(torch.ones(3))\nmasked(torch.ones(3).cuda())  # error\n"
    (finding,) = expect(source, lib____init__="from .masks import *", lib__masks=MASKS)
    assert ("masks.py", 5) in {(note.place.path[-8:], note.place.line) for note in finding.notes if note.place}


def test_a_fault_that_the_helper_shows_itself_is_not_repeated(expect):
    model = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return x + torch.ones(3)\n"
    expect("import torch\nfrom model import Net\nNet()(torch.ones(3).cuda())\n", model=model)


def test_one_omission_is_one_error(expect):
    source = """
    import torch
    class Net(torch.nn.Module):
        def forward(self, x):
            bias = torch.ones(3)
            first = x + bias  # error
            return first, x * bias
    """
    (finding,) = expect(source)
    assert finding.scope == "Net.forward"


def test_an_installed_package_gives_its_annotations_and_not_its_body(expect, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "plain.py").write_text(MASKS)
    (site / "typed.py").write_text("from typeddev import Cpu, Tensor\ndef show(x: Tensor[Cpu]): ...\n")
    source = "import torch, plain, typed\nx = torch.ones(3).cuda()\nplain.masked(x)\ntyped.show(x)  # error\n"
    expect(source, installed=[site])


def test_an_installed_packages_ordinary_types_are_trusted(tmp_path):
    site, main = tmp_path / "site", tmp_path / "main.py"
    site.mkdir()
    main.write_text(
        "import sizes\nfrom typeddev import Dev, Tensor\n"
        "def f(x: Tensor[Dev], box: sizes.Box) -> Tensor[Dev]:\n    return x * sizes.count() * box.width()\n"
    )

    def gaps(count, width):
        (site / "sizes.py").write_text(
            f"def count() -> {count}: ...\nclass Box:\n    def width(self) -> {width}: ...\n"
        )
        report = Project(installed=[str(site)]).check(str(main))
        assert str(site / "sizes.py") in report.dependencies and "sizes.py" not in str(report.uses)
        return [found.code for found in report.findings]

    assert gaps("int", "float") == []
    assert gaps("Any", "float") == gaps("int", "Any") == ["device-unproved"]


def test_a_report_does_not_depend_on_what_was_checked_before(tmp_path):
    (tmp_path / "masks.py").write_text(MASKS)
    (tmp_path / "main.py").write_text("import torch, masks\nmasks.masked(torch.ones(3).cuda())\n")
    paths = [str(tmp_path / name) for name in ("main.py", "masks.py")]
    shared = Project()
    assert [shared.check(path) for path in paths * 2] == [Project().check(path) for path in paths * 2]
    assert paths[1] in shared.check(paths[0]).dependencies


@pytest.mark.parametrize(
    "placed",
    [
        "model, loader = accelerate.Accelerator().prepare(model, loader)",
        "lightning.Trainer().fit(model, loader)",
        "transformers.Trainer(model=model).train()",
    ],
)
def test_a_framework_may_have_placed_what_it_was_given(placed, expect):
    source = "import accelerate, lightning, torch, transformers\nmodel, loader = torch.nn.Linear(3, 3), []\n"
    expect(f"{source}model(torch.ones(3).cuda())  # error\n")
    expect(f"{source}{placed}\nmodel(torch.ones(3).cuda())\n")


def test_lightning_moves_the_batch_and_not_a_plain_attribute(expect):
    expect("""
    import lightning, torch
    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.fc, self.shift = torch.nn.Linear(3, 3), torch.ones(3)
        def training_step(self, batch, index):
            x, y = batch
            out = self.fc(x) + torch.zeros(3, device=self.device) - y
            return out + self.shift  # error
    """)


def test_a_default_device_set_elsewhere(expect):
    source = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return x + torch.ones(3)"
    expect(f"{source}  # error")
    expect(source, default_device_known=False)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("torch.zeros(3)", "device-required"),
        ("torch.load('weights.pt')", "device-required"),
        ("def f(x):\n    return x.cuda()", "device-hard-coded"),
        ("def _f(x):\n    return x.detach().numpy()\n_f(torch.ones(1, device='cpu'))", "device-assumes-cpu"),
    ],
)
def test_opt_in_codes(source, code, report):
    assert [(finding.code, finding.opt_in) for finding in report(f"import torch\n{source}\n").findings] == [
        (code, True)
    ]


def test_unknown_devices_are_counted_and_blamed(report):
    result = report("import torch\ndef f():\n    x, y = torch.load('x'), torch.ones(3)\n    return y + y, x.relu()\n")
    assert (result.checked, result.operations) == (1, 2)
    assert [source.subject for source in result.unknown_sources] == ['result of "torch.load"']


def test_an_operation_that_the_table_lacks_is_unknown(expect):
    expect("import torch\ntorch.brand_new(torch.ones(3).cuda(), torch.ones(3)) + torch.ones(3)\n")


def test_a_fault_of_our_own_costs_one_function(tmp_path, monkeypatch):
    apply = operations.apply
    monkeypatch.setattr(
        operations, "apply", lambda run, name, *rest: 1 / 0 if "relu" in name else apply(run, name, *rest)
    )
    file = tmp_path / "main.py"
    file.write_text("import torch\ndef f(x):\n    x.relu()\ndef g(x):\n    x.cuda() + torch.from_numpy(x)\n")
    result = Project().check(str(file))
    assert [(fault.line, '"f"' in fault.message) for fault in result.internal_errors] == [(2, True)]
    assert [finding.span.line for finding in result.findings if not finding.opt_in] == [5]


@pytest.mark.parametrize("name", ["net.py", "test_net.py", "datasets/net.py"])
def test_a_file_s_name_changes_no_verdict(name, tmp_path):
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    (file.parent / "__init__.py").touch()
    file.write_text(
        "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return x + torch.ones(3)\n"
        "def test_ranked(s):\n    return s.softmax(-1) * torch.arange(4)\n"
    )
    found = [(each.span.line, each.code) for each in Project().check(str(file)).findings]
    assert [each for each in found if each[1] != "device-required"] == [
        (4, "device-mismatch"),
        (6, "device-assumes-cpu"),
    ]
