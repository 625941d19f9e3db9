"""Write a program from a seed. Each defines `main`, or a module `Model`, with device annotations."""

import random
import re
import textwrap
import tomllib
from pathlib import Path

GRAMMAR = tomllib.loads(Path(__file__).with_name("grammar.toml").read_text(encoding="utf-8"))
RULES: dict[str, list[str]] = GRAMMAR["rules"] | GRAMMAR["words"]
TOPICS: dict[str, list[str]] = GRAMMAR["topics"]
IMPORTS = """\
import contextlib, copy, dataclasses, functools, itertools, math
from typing import Any, Generic, Literal
import torch, torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
import typeddev as td
from typeddev import Cpu, Cuda, Dev, Device, Scalar, Tensor
from conformance.proofs.parts import Box, Built, Net, Other, Pair, fail_if, follow, make, mix, pick, push, run, same
from conformance.proofs.parts import scale, send, total, twice
"""
RISK = 0.07  # of each choice, until a program has taken as many risks as it may
MAX_NESTING = 2
MAX_DEPTH = 3


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.risks = self.random.choice((1, 1, 2, 3))
        topics = self.random.sample(sorted(TOPICS.keys() - {"basic", "state"}), self.random.choice((1, 1, 2)))
        self.topics = ["basic", *topics, *topics]

    def expand(self, text: str, depth: int = 0, nesting: int = 0) -> str:
        def choose(hole: re.Match[str]) -> str:
            name = hole[1]
            if name == "block":
                return textwrap.indent(self.block(1, 2, nesting + 1), "    ")
            if self.risks and f"{name}!" in RULES and self.random.random() < RISK * (2 if depth < 1 else 1):
                self.risks, name = self.risks - 1, f"{name}!"
            choices = RULES[name]
            if depth >= MAX_DEPTH or (name == "t" and self.random.random() < 0.3 * (1 + depth)):
                choices = choices[:1]
            return self.expand(self.random.choice(choices), depth + 1)

        return re.sub(r"<([a-z][a-z !]*)>", choose, text)

    def block(self, least: int, most: int, nesting: int = 0) -> str:
        statements = []
        for _ in range(self.random.randint(least, most)):
            choices = TOPICS[self.random.choice(self.topics)]
            allowed = [each for each in choices if nesting < MAX_NESTING or "<block>" not in each]
            statements.append(self.expand(self.random.choice(allowed), nesting=nesting))
        return "\n".join(statements)

    def function(self, name: str, most: int, is_annotated: bool = True, call: str = "") -> tuple[str, list[str]]:
        """Its source, and its parameters."""
        body = "\n".join(filter(None, (self.block(1, most), call)))
        used = {name: each for name, each in GRAMMAR["locals"].items() if name in _words(body)}
        starts = [f"{name} = {self.expand(start)}" for name, (start, _) in used.items()]
        body = "\n".join([*starts, body, "return " + " + ".join(["x", *(end for _, end in used.values() if end)])])
        words = _words(body)
        parameters = [each for each in GRAMMAR["parameters"] if each in words]
        listed = [f"{each}: {GRAMMAR['parameters'][each]}" if is_annotated else each for each in parameters]
        heading = f"def {name}({', '.join(['self'] * (name == 'forward') + listed)}){' -> Tensor[Dev]' * is_annotated}:"
        return f"{heading}\n{textwrap.indent(body, '    ')}\n", parameters

    def program(self) -> str:
        shape = self.random.random()
        if shape < 0.6:
            return self.function("main", 4)[0]
        if shape < 0.85:
            helper, parameters = self.function("helper", 2, is_annotated=self.random.random() < 0.5)
            after = "\na = a + net(x)" * ("net" in parameters) + "\nb = sum(items)" * ("items" in parameters)
            return helper + self.function("main", 1, call=f"a = helper({', '.join(parameters)}){after}")[0]
        self.topics += ["state"] * 3
        init = self.expand("super().__init__()\n<kept>\nself.part = <part>\n<seen>")
        members = f"def __init__(self) -> None:\n{textwrap.indent(init, '    ')}\n{self.function('forward', 3)[0]}"
        return f"class Model(nn.Module, Generic[Dev]):\n{textwrap.indent(members, '    ')}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"(?<![.'\w])\w+\b(?!=)", text))


def write(seed: int) -> str:
    """Without its imports."""
    return _Writer(seed).program()
