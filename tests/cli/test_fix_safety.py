"""Which fixes are safe, which are unsafe, and which are never made."""

import json
import re
import textwrap

import pytest

from tests.checker import casebook
from typeddev._checker.fixes import proposals

IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import Tensor, nn\n"


def layer(forward, init="pass", takes="x", fields="pass"):
    init, forward = (textwrap.indent(body, " " * 8) for body in (init, forward))
    head = f"class Layer(nn.Module):\n    {fields}\n    def __init__(self):\n        super().__init__()\n{init}\n"
    return f"{IMPORTS}{head}    def forward(self, {takes}):\n{forward}\n"


def after_fix(project, program, *options):
    project.write("a.py", program)
    assert project.check().status == 1
    project.check("--fix", *options)
    return project.read("a.py")


def added(before, after):
    return "\n".join(line.strip() for line in after.splitlines() if line not in before.splitlines())


SAFE = {
    "annotated": (layer("x + torch.ones(3)", takes="x: Tensor"), "x + torch.ones(3, device=x.device)"),
    "used as a tensor": (layer("n = x.size(0)\nx + torch.ones(n)"), "x + torch.ones(n, device=x.device)"),
    "demanded": (layer("torch.cat([x, torch.ones(3)])"), "torch.cat([x, torch.ones(3, device=x.device)])"),
    "a variable": (layer("t = torch.ones(3)\nx + t", takes="x: Tensor"), "t = torch.ones(3, device=x.device)"),
    "demanded attribute": (layer("F.linear(x, self.w)", "self.w = torch.eye(3)"), "F.linear(x, self.w.to(x.device))"),
    "declared attribute": (
        layer("x * self.w", "self.w = torch.ones(3)", "x: Tensor", "w: Tensor"),
        "x * self.w.to(x.device)",
    ),
    "tested as a tensor": (
        layer("if x.numel() == 0: return x\nx + torch.ones(3)"),
        "x + torch.ones(3, device=x.device)",
    ),
    "demanded later": (layer("t = torch.ones(3)\ntorch.cat([x, t])"), "t = torch.ones(3, device=x.device)"),
    "written to": (layer("t = torch.zeros(3)\nt += x", takes="x: Tensor"), "t = torch.zeros(3, device=x.device)"),
    "a device is at hand": (
        layer("device = x.device\nx + torch.ones(3)", takes="x: Tensor"),
        "x + torch.ones(3, device=device)",
    ),
    "the operation's own tensor": (
        layer("y = x.relu()\ny + torch.ones(3)", takes="x: Tensor"),
        "y + torch.ones(3, device=y.device)",
    ),
    "two factories": (
        layer("a, b = torch.meshgrid(torch.arange(4), torch.arange(4))\nx * b", takes="x: Tensor"),
        "a, b = torch.meshgrid(torch.arange(4, device=x.device), torch.arange(4, device=x.device))",
    ),
    "pinned": (
        layer("x + torch.ones(3, pin_memory=True)", takes="x: Tensor"),
        "x + torch.ones(3, pin_memory=True).to(x.device)",
    ),
    "to the host": (layer("x.cuda().detach().numpy()"), "x.cuda().detach().cpu().numpy()"),
}
UNSAFE = {
    "any attribute may be a number": (layer("x * self.w", "self.w = torch.ones(3)"), "x * self.w.to(x.device)"),
    "a tensor is written to": (layer("t = torch.zeros(3)\nt += x"), "t = torch.zeros(3, device=x.device)"),
    "later code sees the move": (layer("x.to('cuda')\nreturn x", takes="x: Tensor"), "x = x.to('cuda')"),
    "the variable is rebound": (
        layer("torch.ones(3) + (x := x.relu()) * x"),
        "torch.ones(3, device=x.device) + (x := x.relu()) * x",
    ),
    "one branch binds a variable": (
        layer("if v: s = self.p * 2\nt = torch.zeros(3)\nt += self.p", "self.p = nn.Parameter(torch.ones(3))", "v"),
        "t = torch.zeros(3, device=self.p.device)",
    ),
    "the input is a size": (
        layer("t = torch.zeros(n)\nt += self.p", "self.p = nn.Parameter(torch.ones(3))", "n"),
        "t = torch.zeros(n, device=self.p.device)",
    ),
    "the object keeps a device": (
        layer("torch.eye(3).cuda() + torch.ones(3)", "self.device = 'cuda'"),
        "torch.eye(3).cuda() + torch.ones(3, device=self.device)",
    ),
    "maybe a number": (layer("x + torch.ones(3)"), "x + torch.ones(3, device=x.device)"),
    "used on one path": (
        layer("if n: n = x.size(0)\nx + torch.ones(n)", takes="x, n"),
        "x + torch.ones(n, device=x.device)",
    ),
    "it may return before the demand": (
        layer("t = torch.ones(3)\nif x is None: return t\ntorch.cat([x, t])"),
        "t = torch.ones(3, device=x.device)",
    ),
    "the operation is in one branch": (
        layer("t = torch.ones(3)\nif a: x + t", takes="x: Tensor, a"),
        "t = torch.ones(3, device=x.device)",
    ),
}
NEVER = {
    "float64 factory": layer("x * torch.ones(3, dtype=torch.float64)"),
    "float64 cast": layer("x * torch.ones(3).double()"),
    "float64 attribute": layer("x * self.w", "self.w = torch.ones(3, dtype=torch.double)"),
    "float64 from NumPy": layer("x * torch.from_numpy(np.ones(3))"),
    "float64 by promotion": layer("x * (torch.ones(3) * np.ones(3))", takes="x: Tensor"),
    "float64 by name": layer("x * torch.ones(3).type('torch.DoubleTensor')"),
    "float64 by default": layer("x * torch.ones(3)") + "torch.set_default_dtype(torch.float64)\n",
    "float64 in one branch": layer("x * torch.ones(3, dtype=torch.float64 if a else torch.float32)", takes="x, a"),
    "float64 dropped move": layer("t = torch.ones(3).double()\nt.to(x.device)\nreturn t + x"),
    "float64 where CUDA is one choice": IMPORTS
    + 'x = torch.ones(3, device="cuda" if torch.cuda.is_available() else "mps")\nx * torch.ones(3).double()\n',
    "the CPU is chosen": layer("x.cuda() + torch.ones(3).cpu()"),
    "an attribute is written to": layer("self.w += x", "self.w = torch.ones(3)"),
    "running statistics": layer("F.batch_norm(x, self.m, self.m, training=True)", "self.m = torch.ones(3)"),
    "a write through the array": layer("x.cuda().numpy()[0] = 1"),
    "an f-string that prints itself": layer("f'{x + torch.ones(3)=}'"),
    "nothing reads the result": layer("t = torch.ones(3)\nt.to('cuda')"),
    "a loop's variable": layer("for t in (torch.ones(3), torch.ones(3)): t.to('cuda')\nreturn t"),
}


@pytest.mark.parametrize("name", SAFE)
def test_safe(project, name):
    program, line = SAFE[name]
    assert added(program, after_fix(project, program)) == line


@pytest.mark.parametrize("name", UNSAFE)
def test_unsafe(project, name):
    program, line = UNSAFE[name]
    assert after_fix(project, program) == program
    assert added(program, after_fix(project, program, "--unsafe-fixes")) == line


@pytest.mark.parametrize("name", NEVER)
def test_never(project, name):
    assert after_fix(project, NEVER[name], "--unsafe-fixes") == NEVER[name]


def test_a_variable_is_not_moved_if_float64_is_made_from_it(project):
    program = layer("t = torch.zeros(3)\nt += x\nreturn t.double()")
    assert "torch.zeros(3)\n" in after_fix(project, program, "--unsafe-fixes")


SCALING = layer("return x * self.w", "self.w = torch.tensor([1.0, 1.001, 3.0])")
DECLARED = SCALING.replace("self.w = ", "self.w: Tensor = ")
ADDING = layer("return x + torch.ones(3)")
# Each has a finding, and a use that some fix of that finding would break.
USES = {
    "half() rounds a buffer": DECLARED + "result = Layer().half()(torch.ones(3)).tolist()",
    "a loader empties buffers": DECLARED
    + "model = Layer()\nfor each in model.buffers(): each.zero_()\nresult = model(torch.ones(3)).tolist()",
    "a cast replaces a leaf": DECLARED
    + "model = Layer()\nmodel.w.requires_grad_()\nmodel.double()(torch.ones(3)).sum().backward()\n"
    "result = model.w.grad.tolist()",
    "a cast unties an array": DECLARED
    + "model = Layer()\narray = model.w.numpy()\nmodel.double()\narray += 1\nresult = model(torch.ones(3)).tolist()",
    "the attribute is deleted": DECLARED + "result = vars(Layer()).pop('w').tolist()",
    "a parameter takes its place": DECLARED
    + "model = Layer()\nsetattr(model, 'W'.lower(), nn.Parameter(torch.ones(3)))\nresult = list(model.state_dict())",
    "a number takes its place": SCALING + "model = Layer()\nsetattr(model, 'w', 2)\nresult = model(3)",
    "a parent has the name": DECLARED.replace(
        "class Layer(nn.Module)", "class Base(nn.Module):\n    w = None\nclass Layer(Base)"
    )
    + "result = Layer()(torch.ones(3)).tolist()",
    "the input is a number": ADDING + "result = Layer()(2).tolist()",
    "the input is optional": layer("t = torch.ones(3)\nreturn t if x is None else x + t", takes="x=None")
    + "result = Layer()().tolist()",
    "a property draws numbers": layer("return self.noisy + torch.ones(3)", "self.p = nn.Parameter(torch.ones(3))")
    + "    @property\n    def noisy(self):\n        return self.p + torch.rand_like(self.p)\n"
    "torch.manual_seed(0)\nresult = Layer()(0).tolist()",
    "a helper is given an array": IMPORTS + "def total(values):\n    return np.asarray(values).sum()\n"
    "def on_gpu():\n    return total(torch.ones(3, device='cuda'))\nresult = total(np.ones(3))",
    "an annotation is too narrow": IMPORTS + "def total(values: Tensor):\n    return np.sum(np.asarray(values))\n"
    "def on_gpu():\n    return total(torch.ones(3, device='cuda'))\nresult = total(np.ones(3))",
    "the module is traced": ADDING + "result = torch.fx.symbolic_trace(Layer())(torch.ones(3)).tolist()",
}


@pytest.mark.parametrize("name", USES)
def test_a_run_on_the_cpu_stays_as_it_was(project, name):
    before, after = {}, {}
    exec(USES[name], before)
    exec(after_fix(project, USES[name]), after)
    assert after["result"] == before["result"]


@pytest.mark.parametrize("name", [*SAFE, *UNSAFE])
def test_a_fix_passes_the_device_that_its_note_names(project, name):
    program, line = (SAFE | UNSAFE)[name]
    project.write("a.py", program)
    assert set(re.findall(r'Pass "(device=.*)" there', project.check().out)) == set(re.findall(r"device=[\w.]+", line))


@pytest.mark.parametrize("made", ["torch.ones(2)", "torch.Tensor([1, 2])"])
def test_a_hint_says_in_words_what_to_do_if_no_device_is_in_scope(project, made):
    project.write("a.py", f"import torch\ntorch.nn.Linear(2, 2).cuda()({made})\n")
    assert "the device of the tensor that it meets" in project.check().out


def test_a_plain_check_works_out_no_fix(project, monkeypatch):
    asked = []
    monkeypatch.setattr(proposals, "propose", asked.append)
    project.write("a.py", project.bug + "torch.ones(3).cuda().numpy()  # typeddev: ignore\n")
    assert project.check().status == 1
    assert asked == []
    project.json()
    assert len(asked) == 1


def test_a_finding_of_an_opt_in_code_is_fixed_if_that_code_is_selected(project):
    program = f"{IMPORTS}def ranked(s: Tensor):\n    return s * torch.arange(4)\n"
    project.write("a.py", program)
    project.write("pyproject.toml", '[tool.typeddev]\noutside-tensors = "unknown"')
    project.check("--fix")
    assert project.read("a.py") == program
    assert project.check("--fix", "--select", "device-assumes-cpu").status == 0
    assert "torch.arange(4, device=s.device)" in project.read("a.py")


def test_the_output_tells_safe_fixes_from_unsafe_ones(project):
    project.write("a.py", project.bug)
    project.write("b.py", SCALING)
    for options, expected in ([], [True, False]), (["--unsafe-fixes"], [True, True]):
        findings = project.json(*options)["findings"]
        assert [each["fix_applicability"] for each in findings] == ["safe", "unsafe"]
        assert [each["fixable"] for each in findings] == expected
    assert "(--unsafe-fixes would fix 1 more)" in project.check("--diff").err
    assert "Fixed 1 error\nFound 1 error in 1 file (--fix --unsafe-fixes would repair 1)" in project.check("--fix").out


def test_a_note_that_suggests_a_buffer_names_its_hazards(project):
    project.write("a.py", SCALING)
    out = project.check().out
    assert all(words in out for words in ("register_buffer", '".half()"', "from_pretrained"))


RUN_ALL = """
import glob, json, runpy
failures = {}
for path in glob.glob("*/*.py"):
    try:
        runpy.run_path(path, run_name="__main__")
    except Exception as error:
        failures[path] = repr(error)
print(json.dumps(failures))
"""


def test_the_repaired_public_reports_run_on_the_cuda_build(project, oracle):
    bugs = [case for case in casebook.load() if case.name.startswith("public_reports") and case.errors]
    repaired = {}
    for folder, options in ("safe", []), ("unsafe", ["--unsafe-fixes"]):
        paths = [project.write(f"{folder}/bug{number}.py", case.text) for number, case in enumerate(bugs)]
        left = {project.root / each["path"] for each in project.json("--fix", folder, *options)["findings"]}
        for path in left:
            path.unlink()
        repaired[folder] = len(paths) - len(left)
    done = oracle(project.write("run_all.py", RUN_ALL), values=True, cwd=project.root)
    assert json.loads(done.stdout.splitlines()[-1]) == {}
    assert repaired["safe"] >= 6 and repaired["unsafe"] >= 20
    print(f"Of {len(bugs)} programs, --fix repairs {repaired['safe']}, and {repaired['unsafe']} with --unsafe-fixes")
