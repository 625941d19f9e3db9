"""No input may hang or exhaust the checker. Work is counted in expressions, so that nothing here is timed."""

import pytest

from typeddev._checker import source
from typeddev._checker.engine.run import Run
from typeddev._checker.source import bindings

HEAD = "import torch\nfrom torch import nn\nx, y = torch.ones(3).cuda(), torch.ones(3)\n"
BUG = "torch.ones(3).cuda() + torch.ones(3)  # error\n"


def nested(template, depth, innermost):
    return "".join(" " * level + template.format(level) + "\n" for level in range(depth)) + " " * depth + innermost


PROGRAMS = {
    "100 branches in a row": "".join(f"if flag({i}):\n    x = x + 1\nelse:\n    y = y * 2\n" for i in range(100)),
    "an elif chain": "if f(0):\n    x = x + 1\n" + "".join(f"elif f({i}):\n    x = x + 1\n" for i in range(300)),
    "nested branches": nested("if flag({}):", 90, "x = x + 1\n"),
    "nested loops": nested("for i{} in (1, 2, 3, 4, 5, 6):", 19, "x = x + 1\n"),
    "nested loops that change a device": nested("while flag({}):", 19, "x, y = y, x\n"),
    "nested functions": nested("def f{}(x):", 90, "return x + 1\n"),
    "a nested comprehension": "z = [x " + " ".join(f"for i{i} in (1, 2, 3, 4, 5, 6)" for i in range(19)) + "]\n",
    "nested lists": "z = " + "[" * 90 + "x" + "]" * 90 + "\ntorch.stack(z), torch.tensor(z)\n",
    "1,000 terms": "z = " + " + ".join(["x"] * 1000) + "\n",
    "mutual recursion": "def a(x):\n    return b(x) + b(x)\ndef b(x):\n    return a(x) + a(x)\na(x)\n",
    "a tree of calls": "".join(f"def f{i}(x):\n    return f{i + 1}(x) + f{i + 1}(x) + f{i + 1}(x)\n" for i in range(40))
    + "f0(x)\n",
    "a tree of modules": "".join(
        f"class M{i}(nn.Module):\n    def __init__(self):\n        self.parts = [M{i + 1}() for _ in 'abc']\n"
        f"        self.a, self.b = M{i + 1}(), M{i + 1}()\n"
        for i in range(40)
    )
    + "M0().cuda()\n",
    "a list that doubles": "z = [x]\n" + "z = [z, z]\n" * 200 + "import copy\nunknown(copy.deepcopy(z))\n",
    "lists that double in branches": "z = [x]\n" + "if f():\n    z = [z, z, z]\nelse:\n    z = [z, y, z]\n" * 100,
    "a list inside itself": "z = []\nz.append(z)\ntorch.cat(z), torch.tensor(z), unknown(z)\n",
    "a module inside itself": "m = nn.Sequential()\nm.append(m)\nm.append(m)\nm.cuda()(x)\n",
    "a partial of itself": "import functools\nf = print\n" + "f = functools.partial(f, f)\n" * 200 + "f(x)\n",
    "a class that is its own base": "class A(B): pass\nclass B(A):\n    def f(self): return self.g()\nB().f()\n",
    "an alias of itself": "A = list[B]\nB = dict[A, A] | tuple[A, A, A]\ndef f(a: A, b: B): ...\n",
    "a record that takes itself": "from typing import Callable, TypedDict\nfrom typeddev import Cpu, Tensor\n"
    "class R(TypedDict):\n    t: Tensor[Cpu]\n    then: Callable[['R'], None]\n"
    "def f(r: R) -> None:\n    r['then'](r)\n",
    "huge constants": "n = 10**9\nz = [x] * n\ns = 'a' * n\nfor i in range(n):\n    n = n + n\n",
}


@pytest.fixture(autouse=True)
def bounded_work(monkeypatch):
    evaluate, budget = Run.eval, iter(range(400_000))

    def counted(run, node):
        if next(budget, None) is None:
            pytest.fail("The checker did not stop")
        return evaluate(run, node)

    monkeypatch.setattr(Run, "eval", counted)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_checker_gets_to_the_end(name, expect):
    expect(HEAD + PROGRAMS[name] + BUG)


def test_an_import_cycle(expect):
    expect(HEAD + "from a import *\nf(g)\n" + BUG, a="from b import *\nfrom b import g as f", b="from a import f as g")


def test_a_catalogue_of_star_imports_is_not_read(report):
    parts = {f"part{i}": "" for i in range(bindings.MAX_STAR_IMPORTS + 1)}
    result = report("from catalogue import f\nf()\n", catalogue="".join(f"from {p} import *\n" for p in parts), **parts)
    assert not any("part" in path.rpartition("/")[2] for path in result.dependencies)


def test_10_000_terms_are_refused_with_the_cure(report):
    assert "split the longest expression" in report(HEAD + "z = " + " + ".join(["x"] * 10_000)).unreadable.message


def test_a_huge_file_is_refused_with_the_limit(report):
    assert "5,000,000 bytes" in report("#" * (source.MAX_BYTES + 1)).unreadable.message
