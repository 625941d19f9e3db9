"""Comments, and the names of locals and functions, change no finding."""

import ast
import random

import pytest
import torch

from tests.checker import casebook

CASES = list(casebook.load())
WORDS = ["main", "test", "cpu", "gpu", "device", "collate", "load", "numpy", "dataset", "set_default_device"]
COMMENTS = ['torch.set_default_device("cuda")', "x.cpu()", "if torch.cuda.is_available():", "collate_fn=f", "__main__"]
# Python, torch or a framework gives these a meaning.
MEANINGFUL = {"collate_fn", "self", *dir(torch.nn.Module), *dir(torch.Tensor)}


def renamed(tree, chance):
    """Variables and plain functions get names that are made of misleading words."""
    nodes = list(ast.walk(tree))
    in_classes = [each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body]
    in_classes += [inner for each in in_classes if isinstance(each, ast.If) for inner in (*each.body, *each.orelse)]
    members = {node for each in in_classes for node in ([each] if hasattr(each, "body") else ast.walk(each))}
    bound = [(node, node.name) for node in nodes if isinstance(node, ast.FunctionDef)]
    bound += [(node, node.id) for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    kept = {name for node, name in bound if node in members} | MEANINGFUL
    kept |= {node.arg for node in nodes if isinstance(node, ast.arg)}  # callers may name a parameter
    kept |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    kept |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    kept |= {node.name for node in nodes if isinstance(node, (ast.ClassDef, ast.ExceptHandler, ast.MatchAs))}
    kept |= {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    kept |= {n.id for node in nodes if isinstance(node, ast.Constant) for n in _names_in(node.value)}
    new = {
        name: "_" * name.startswith("_") + "_".join(chance.sample(WORDS, 2)) + str(number)
        for number, name in enumerate(sorted({name for _, name in bound} - kept))
    }
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
        elif isinstance(node, ast.FunctionDef):
            node.name = new.get(node.name, node.name)
    return tree


def _names_in(annotation):
    try:
        return [node for node in ast.walk(ast.parse(annotation)) if isinstance(node, ast.Name)]
    except (SyntaxError, TypeError, ValueError):
        return []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_words_change_no_finding(case, report):
    def places(text):
        findings = report(text, backends=case.settings.get("backends", ["cuda"])).findings
        return sorted((finding.span.line, finding.code) for finding in findings)

    chance, plain = random.Random(case.name), ast.unparse(ast.parse(case.text))
    lines = ast.unparse(renamed(ast.parse(plain), chance)).split("\n")
    assert places("\n".join(f"{line}  # {chance.choice(COMMENTS)}" for line in lines)) == places(plain)


def test_renaming_renames():
    source = "def ranked(s):\n    order = s.argsort()\n    return order"
    names = ast.unparse(renamed(ast.parse(source), random.Random(0)))
    assert "ranked" not in names and "order" not in names and "argsort" in names
