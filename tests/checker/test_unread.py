"""A contract is read wherever Python or a type checker would find it, or else the proof says that it was not."""

import sys

import pytest

HEAD = "import torch\nfrom typeddev import Dev, Tensor\n"
WRONG = "def f(x: Tensor[Dev]) -> Tensor[Dev]:\n    return x.cpu()  # error\n"
OURS = "from typeddev import Dev, Tensor\n"
THEIRS = "from torch import Tensor\n"


def gaps(result):
    return [finding.message for finding in result.findings if finding.code == "device-unproved"]


@pytest.mark.parametrize(
    "imports",
    [
        THEIRS + OURS,
        THEIRS + "from typeddev import *\n",
        THEIRS + "from shared import *\n",
        THEIRS + "import typeddev as td\nDev = td.Dev\nTensor = td.Tensor\n",
        OURS + "from hiding import *\n",
        "Tensor = None\n" + OURS,
        f"{THEIRS}if TYPE_CHECKING:\n    {OURS}",
        f"if TYPE_CHECKING:\n    {OURS}else:\n    {THEIRS}",
        f"if not TYPE_CHECKING:\n    Dev = Tensor = None\nelse:\n    {OURS}",
        f"if sys.version_info < (3, 11):\n    {THEIRS}else:\n    {OURS}",
        f"try:\n    {OURS}except ImportError:\n    {THEIRS}    Dev = None\n",
        f"try:\n    {OURS}except ImportError:\n    class Tensor: ...\n    class Dev: ...\n",
        "if has_types:\n    from shared import Dev, Tensor\nelse:\n    class Tensor: ...\n",
    ],
)
def test_the_binding_that_holds_is_read(expect, imports):
    [finding] = expect(imports + WRONG, shared=OURS, hiding=THEIRS + "__all__ = ['other']\nother = 1\n")
    assert finding.code == "device-mismatch"


@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + "from typeddev import Dev\n"])
def test_a_device_on_torchs_own_tensor_is_an_error(expect, imports):
    [finding] = expect(imports + "def f(x: Tensor[Dev]):  # error\n    return x\n")
    assert finding.message == '"torch.Tensor" takes no device; import "Tensor" from typeddev'


def test_a_type_variable_on_torchs_tensor_means_nothing_without_typeddev(report):
    source = "import torch, typing\nT = typing.TypeVar('T')\ndef f(x: 'torch.Tensor[T]'):\n    return x\n"
    assert not report(source).findings


@pytest.mark.parametrize(
    "source",
    [
        "class A:\n    X = Tensor[Dev]\n    def f(self, x: X) -> X:\n        return x.cpu()  # error\n",
        "class A:\n    X = Tensor[Dev]\nclass B(A): ...\ndef f(x: B.X) -> B.X:\n    return x.cpu()  # error\n",
        "X = Tensor[Dev]\nclass A:\n    X = X\n    def f(self, x: X) -> X:\n        return x.cpu()  # error\n",
        "class A:\n    from typeddev import Cuda\n    def f(self) -> Tensor[Cuda]:\n"
        "        return torch.ones(3)  # error\n",
        "def f(x: Tensor[Dev]) -> None:\n    X = Tensor[Dev]\n    y: X = torch.ones(3)  # error\n",
        "X = int\nclass A:\n    X = Tensor[Dev]\n    def f(self, x: X) -> None:\n        y: X = torch.ones(3)\n",
    ],
)
def test_an_alias_is_read_in_its_own_scope(expect, source):
    expect(HEAD + source)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_a_local_type_statement_is_read(expect):
    expect(HEAD + "def f[D](x: Tensor[D]) -> None:\n    type X = Tensor[D]\n    y: X = torch.ones(3)  # error\n")


@pytest.mark.parametrize(
    ("imports", "annotation"),
    [
        ("from absent import Dev, Tensor\n", "Tensor[Dev]"),
        ("from broken import Dev, Tensor\n", "list[Tensor[Dev]]"),
        (OURS + "from absent import Batch\n", "Batch[Dev]"),
        (OURS + "from absent import D\n", "Tensor[D]"),
        (OURS + "import queue\n", "queue.Queue[Tensor[Dev]]"),
        (OURS, "'Tensor[Dev'"),
        ("from aliases import Batch\n", "Batch"),
    ],
)
def test_an_annotation_that_is_not_read_is_a_gap_and_no_error(report, imports, annotation):
    others = {"broken": OURS + "def half(:\n", "aliases": OURS + "import absent\nBatch = absent.Batch[Dev]\n"}
    [finding] = report(f"{imports}def f(x: {annotation}) -> None: ...\n", **others).findings
    assert (finding.code, finding.opt_in, finding.scope) == ("device-unproved", True, "f")
    assert finding.message.startswith("Not proved: this annotation is not read, since ")


@pytest.mark.parametrize(
    "annotation", ["absent.Series[float]", "absent.Array[absent.float32]", "absent.Box[T]", "Tensor[typing.Any]"]
)
def test_an_annotation_without_a_device_is_no_gap(report, annotation):
    source = f"{HEAD}import absent, typing\nT = typing.TypeVar('T')\ndef f(x: {annotation}) -> None: ...\n"
    assert not gaps(report(source))
