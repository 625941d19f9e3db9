"""A verdict depends on the function and on what it calls, never on what else stands in the file."""

import ast
import random
import re

import pytest

from tests.checker import casebook
from typeddev._checker.domain import devices
from typeddev._checker.project import Project

# These change the whole process, so they bear on every function beside them.
PROCESS_WIDE = re.compile(r"set_default_|set_device|init_process_group")
CASES = [case for case in casebook.load() if not case.settings.get("backends")]
ROUNDS = 300


def definitions(case):
    tree = ast.parse(case.text)
    found = [node for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    return [] if PROCESS_WIDE.search(case.text) else found


def unrelated(node, suffix):
    """Its source under a new name. It keeps its attributes' and methods' names, and sees only torch of the rest."""
    known = {"torch", "nn", "F", "np", "self", "super", *dir(__import__("builtins"))}
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and each.id not in known:
            each.id += suffix
        elif isinstance(each, ast.arg) and each.arg not in known:
            each.arg += suffix
    node.name += suffix
    return ast.unparse(node)


def told(findings, lines):
    return [(f.span.line, f.span.column, f.code, f.message) for f in findings if f.span.line <= lines]


@pytest.mark.parametrize("seed", range(3))
def test_an_unrelated_definition_changes_no_finding(seed, report):
    chance = random.Random(seed)
    changed = 0
    for case in chance.sample(CASES, ROUNDS // 3):
        donors = [case, *chance.sample(CASES, 5)]  # a second copy of a bug is the likeliest to interfere
        added = [
            unrelated(chance.choice(found), f"_{n}") for n, each in enumerate(donors) if (found := definitions(each))
        ]
        lines = case.text.count("\n") + 1
        before, after = report(case.text).findings, report("\n".join([case.text, *added])).findings
        assert told(after, lines) == told(before, lines), "\n".join([case.text, *added])
        changed += len(after) > len(before)
    assert changed > ROUNDS // 6


MODULE = """
import torch
TABLE = load()
class Net(torch.nn.Module):
    def __init__(self, prior):
        super().__init__()
        self.prior = prior
    def other(self):
        return {}
    def score(self):
        return self.prior.unsqueeze(0) + torch.ones(1, 3), TABLE.unsqueeze(0) + torch.ones(1, 3)
"""


def test_what_one_method_shows_of_an_attribute_or_a_global_is_not_told_to_the_next(report):
    quiet, telling = (report(MODULE.format(body)).findings for body in ("0", "self.prior.device, TABLE.device"))
    assert told(telling, 99) == told(quiet, 99)
    assert [found.code for found in quiet if found.code != "device-required"] == ["device-assumes-cpu"]


SETTINGS = """
import torch
PLACE = read_config()
def use_gpu(x):
    global PLACE
    PLACE = torch.device("cuda")
    return torch.relu(x)
def table():
    return torch.ones(3, device=PLACE)
"""


def test_a_global_that_one_file_sets_is_not_set_for_the_next(tmp_path):
    (tmp_path / "settings.py").write_text(SETTINGS)
    (tmp_path / "first.py").write_text("import settings\ndef start(x):\n    return settings.use_gpu(x)\n")
    (tmp_path / "second.py").write_text("import settings, torch\nsettings.table() + torch.ones(3)\n")
    alone = Project().check(str(tmp_path / "second.py")).findings
    project = Project()
    project.check(str(tmp_path / "first.py"))
    assert project.check(str(tmp_path / "second.py")).findings == alone


def test_a_list_of_tensors_does_not_change_the_devices_that_all_checks_share(report):
    report("import torch\ndef many(n):\n    return [torch.ones(3) for _ in range(n)], [torch.ones(3).cuda()] * n\n")
    assert not devices.CPU.is_plural
    assert not devices.CUDA.is_plural
