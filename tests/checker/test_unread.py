"""A contract is read wherever Python or a type checker would find it, or else the proof says that it was not."""

import ast
import sys

import pytest

from typeddev._checker.interpreter import expressions, walker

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


OVERLOADED = f"""{HEAD}from typing import Literal, overload
from typeddev import Cpu
@overload
def f(x: None, to_host: bool = ...) -> None: ...
@overload
def f(x: Tensor[Dev], to_host: Literal[True]) -> Tensor[Cpu]: ...
@overload
def f(x: Tensor[Dev]) -> Tensor[Dev]: ...
def f(x, to_host=False):
    if x is None:
        return None
    return x.cpu() if to_host else x.relu()
"""


def test_an_implementation_that_keeps_to_its_overloads_is_proved(report):
    result = report(OVERLOADED)
    assert (result.findings, result.annotated, result.proved, result.unannotated) == ([], 1, 1, 0)


@pytest.mark.parametrize(("right", "wrong"), [("x.relu()", "x.cpu()"), ("x.cpu()", "x"), ("x.relu()", "x @ load()")])
def test_an_implementation_that_breaks_an_overload_is_not(report, right, wrong):
    result = report(OVERLOADED.replace(right, wrong))
    assert {(each.span.line, each.code) for each in result.findings} == {(14, "device-unproved")}
    assert (result.annotated, result.proved) == (1, 0)


def test_a_call_is_held_to_the_overload_that_it_matches(expect):
    expect(
        f"""{HEAD}from typing import overload
class A:
    @overload
    def add(self, x: Tensor[Dev], y: Tensor[Dev]) -> Tensor[Dev]: ...
    @overload
    def add(self, x: Tensor[Dev], y: list[int]) -> Tensor[Dev]: ...
    def add(self, x, y):
        return unknown(x, y)
def good(x: Tensor[Dev]) -> Tensor[Dev]:
    return A().add(x, x) + A().add(x, y=[1])
def argument(x: Tensor[Dev]) -> None:
    A().add(x, torch.ones(3))  # error
def result(x: Tensor[Dev]) -> None:
    A().add(x, [1]) + torch.ones(3)  # error
"""
    )


def test_a_literal_picks_the_overload(report):
    calls = "def g(x: Tensor[Dev]) -> tuple[Tensor[Dev], Tensor[Cpu]]:\n    return f(x), f(x, to_host=True)\n"
    assert not report(OVERLOADED + calls).findings


def test_an_overload_that_the_implementation_does_not_spell_out_is_a_gap(report):
    [gap] = gaps(report(f"{HEAD}@overload\ndef f(x: Tensor[Dev]) -> Tensor[Dev]: ...\ndef f(*args):\n    return 1\n"))
    assert '"f" is not held to this overload' in gap


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs template strings")
def test_a_template_string_is_read(expect, report):
    expect(HEAD + 'def f(x: Tensor[Dev]) -> None:\n    t"{x + torch.ones(3)}"  # error\n')
    assert not report(HEAD + 'def f(x: Tensor[Dev]) -> None:\n    t"{x + 1:>{3}}"\n').findings


def test_syntax_without_a_handler_is_read_and_is_a_gap(expect, report, monkeypatch):
    monkeypatch.delitem(expressions.HANDLERS.by_kind, ast.Set)
    expect(HEAD + "def f(x: Tensor[Dev]) -> None:\n    {x + torch.ones(3)}  # error\n")
    found = gaps(report(HEAD + "def f(x: Tensor[Dev]) -> None:\n    {x + 1}\n"))
    assert found == ['Not proved: typeddev does not know this syntax ("Set")']


def test_only_newer_syntax_lacks_a_handler():
    lacking = [kind.__name__ for kind, handler in walker.handlers().items() if "unknown" in handler.__name__]
    # The first stands only inside an f-string, and the others are old names of ast.Constant.
    assert set(lacking) <= {"FormattedValue", "Num", "Str", "Bytes", "NameConstant", "Ellipsis"}


def test_an_implementation_calls_annotated_functions_as_its_overloads_allow(report):
    source = f"""{HEAD}
@overload
def double(x: Tensor[Dev]) -> Tensor[Dev]: ...
@overload
def double(x: list[Tensor[Dev]]) -> list[Tensor[Dev]]: ...
def double(x):
    return [double(each) for each in x] if isinstance(x, list) else add(x, x)
def add(x: Tensor[Dev], y: Tensor[Dev]) -> Tensor[Dev]:
    return x + y
"""
    assert not report(source).findings
    assert gaps(report(source.replace("add(x, x)", "add(x, load())")))


def test_an_annotated_function_that_is_never_reached_is_a_gap(report):
    result = report(
        f"{HEAD}def outer():\n    mode = None\n    if mode:\n        def f(x: Tensor[Dev]):\n            pass\n"
    )
    assert gaps(result) == ['Not proved: "f" is not checked, since no path that was followed defines it']
    assert (result.annotated, result.proved) == (1, 0)
