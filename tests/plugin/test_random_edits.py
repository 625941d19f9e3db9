"""After any edits, renames and deletions, each cache gives what a cold run gives."""

import os
import random
import shutil

import pytest

from typeddev._checker.project import Project
from typeddev._cli.workspace import batch
from typeddev._cli.workspace.scope import ProjectKey

HEAD = "import torch\nfrom torch import nn\n"
TYPED = HEAD + "from typeddev import Cpu, Cuda, Dev, Tensor\n"
# For each file, its parts in order, and for each part the texts that it may have.
FILES = {
    "top/__init__.py": [["", "from .lib.makers import make\n", "from .lib.others import *\n"]],
    "top/lib/__init__.py": [["", "from .makers import *\n", "from .others import make\n"]],
    "top/lib/makers.py": [
        [HEAD, HEAD + "torch.set_default_device('cuda')\n", "import other as torch\n"],
        ["WHERE = 'cpu'\n", "WHERE = 'cuda'\n", "from .others import WHERE\n"],
        ["def inner():\n    return torch.ones(3, device=WHERE)\n", "def inner():\n    return torch.ones(3)\n"],
        ["def make():\n    return inner()\n", "def make():\n    return inner().cuda()\n", "make = inner\n", ""],
        ["def mix(x):\n    return x.relu() + inner()\n", "def mix(x):\n    return x.relu()\n"],
        ["", "def unused():\n    return 1\n", "__all__ = ['mix']\n", "", "", "def (\n"],
    ],
    "top/lib/others.py": [
        [HEAD],
        ["WHERE = 'cpu'\n", "WHERE = 'cuda'\n"],
        ["def make():\n    return torch.zeros(3, device=WHERE)\n", "from .makers import make\n"],
    ],
    "top/lib/others.pyi": [[TYPED, HEAD], ["def make() -> Tensor[Cpu]: ...\n", "def make() -> Tensor[Cuda]: ...\n"]],
    "top/lib/near.py": [
        [HEAD],
        ["from top.lib.makers import make\n", "from lib.makers import make\n", "from . import make\n"],
        ["def near():\n    return torch.ones(3).cuda() + make()\n"],
    ],
    "bases.py": [
        [TYPED],
        ["Input = Tensor[Cuda]\n", "Input = Tensor[Cpu]\n", "Input = torch.Tensor\n", "Input = int\n"],
        ["Where = Cuda\n", "Where = int\n"],
        ["class Base(nn.Module):\n    def __init__(self):\n        super().__init__()\n"],
        ["        self.scale = torch.ones(3)\n", "        self.register_buffer('scale', torch.ones(3))\n"],
        [
            "    def step(self, x: Input) -> Input:\n        return x\n",
            "    def step(self, x):\n        return x\n",
            "",
        ],
    ],
    "nets.py": [
        [TYPED + "from bases import Base, Input, Where\n"],
        ["class Net(Base):\n    def forward(self, x):\n        return x * self.scale\n"],
        ["    def step(self, x):\n        return x + torch.ones(3)\n"],
        ["def shift(x: Input):\n    return x + torch.ones(3)\n"],
        ["def placed(x: Tensor[Where]):\n    return x\n"],
    ],
    "tables.py": [
        [TYPED],
        ["SEEN = {}\n"],
        [
            "def seen(x):\n    if x.device not in SEEN:\n"
            "        SEEN[x.device] = x.new_ones(3)\n    return SEEN[x.device]\n"
        ],
        ["", "def fill():\n    SEEN.update(other())\n"],
    ],
    "proved.py": [
        [TYPED + "from tables import seen\n"],
        ["def scaled(x: Tensor[Dev]) -> Tensor[Dev]:\n    return x * seen(x)\n"],
    ],
    "train.py": [
        [HEAD + "from nets import shift\n"],
        ["from top import make\n", "from top.lib import make\n", "from top.lib.others import make\n"],
        ["from top.lib.makers import mix\n", "from top.lib import mix\n"],
        ["def first():\n    return torch.ones(3).cuda() + make()\n"],
        ["def second():\n    return shift(make())\n"],
        ["class Mixer(nn.Module):\n    def forward(self, x):\n        return mix(x)\n"],
    ],
}
SCOPE = ProjectKey((), (), True, (), ("cuda",))


class Editor:
    def __init__(self, folder, seed):
        self.folder = folder
        self.random = random.Random(seed)
        self.parts = {name: [texts[0] for texts in parts] for name, parts in FILES.items()}
        self.time = 1_000_000_000
        for name in FILES:
            self.write(name)

    def write(self, name):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(self.parts[name]))
        self.time += 2  # mypy compares whole seconds
        os.utime(path, (self.time, self.time))

    def files(self):
        return {str(path): path.read_text() for path in sorted(self.folder.glob("**/*.py*")) if path.is_file()}

    def change(self):
        """Make one change, and return the paths that it touched."""
        before, name, kind = self.files(), self.random.choice(list(FILES)), self.random.random()
        path, parts = self.folder / name, self.parts[name]
        if missing := [each for each in FILES if not (self.folder / each).exists() and self.random.random() < 0.4]:
            for each in missing:
                self.write(each)
        elif kind < 0.08:
            path.unlink(missing_ok=True)
        elif kind < 0.16 and path.exists():
            path.replace(path.with_stem(self.random.choice(["makers", "others", "bases", "moved"])))
        elif kind < 0.18:
            shutil.rmtree(self.folder / "top/lib", ignore_errors=True)
        else:
            index = self.random.choice([index for index, texts in enumerate(FILES[name]) if texts[1:]] or [0])
            parts[index] = self.random.choice(["", "", "# A remark\n"]) + self.random.choice(FILES[name][index])
            self.write(name)
        return sorted({path for path, _ in before.items() ^ self.files().items()})


@pytest.mark.parametrize("seed", range(2))
def test_the_command_and_a_lasting_project(tmp_path, seed):
    editor, lasting, said = Editor(tmp_path / "code", seed), Project(remembers=True), set()
    for _ in range(80):
        for path in editor.change():
            lasting.forget(path)
        paths = [path for path in editor.files() if editor.random.random() < 0.8]
        kept = {each.path: each for each in batch.check(SCOPE, paths, jobs=1, cache_folder=str(tmp_path / "cache"))}
        cold = Project()
        for path in paths:
            expected = told(cold.check(path))
            assert told(kept[path]) == expected
            assert told(lasting.check(path)) == expected
            said.update(each.message for each in expected["findings"])
    assert len(said) > 5


def told(report):
    return {name: value for name, value in vars(report).items() if name not in ("uses", "fingerprint")}


def test_mypy(project):
    editor, said = Editor(project.folder, 1), set()

    def output(*flags):
        lines = project.mypy("train.py", *flags).stdout.splitlines()
        return sorted(line for line in lines if "[device" in line)

    for step in range(8):
        for _ in range(3):
            editor.change()
        # Without our entries, mypy checks each of these modules afresh, but need not read the standard library again.
        for ours in project.folder.glob(".cold/*/@typeddev"):
            shutil.rmtree(ours)
        found = output()
        assert found == output("--cache-dir=.cold"), step
        said.add(tuple(found))
    assert len(said) > 2


@pytest.mark.parametrize("name", FILES)
def test_each_text_of_each_part_and_each_deletion(tmp_path, name):
    editor, lasting = Editor(tmp_path, 0), Project(remembers=True)

    def compare():
        lasting.forget(str(tmp_path / name))
        cold = Project()
        for path in editor.files():
            assert told(lasting.check(path)) == told(cold.check(path))

    compare()
    for index, texts in enumerate(FILES[name]):
        for text in [*texts[1:], texts[0]] if texts[1:] else ():
            editor.parts[name][index] = text
            editor.write(name)
            compare()
    (tmp_path / name).unlink()
    compare()
