"""The programs that these tests check: those on disk, and those made from the example and the probes."""

import ast
import csv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).with_name("programs")
EXAMPLE = ROOT / "examples/strict_transformer.py"


def marked(path):
    """`{line: text}` for the lines that must be reported."""
    return {number: line for number, line in enumerate(path.read_text().splitlines(), start=1) if "# error" in line}


def mutants():
    """The example once for each move and each `device=`, without it: `{file name: (what was deleted, source)}`."""
    source = EXAMPLE.read_text()
    found = {}
    for position, node in enumerate(ast.walk(ast.parse(source))):
        if not isinstance(node, ast.Call):
            continue
        whole = ast.get_source_segment(source, node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "cpu", "cuda"):
            shorter = ast.get_source_segment(source, node.func.value)
            if shorter == "ts":  # a device, not a move
                continue
        elif any(keyword.arg == "device" for keyword in node.keywords):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "device"]
            shorter = ast.unparse(node)
        else:
            continue
        lines = source.splitlines(keepends=True)
        lines[node.lineno - 1] = lines[node.lineno - 1].replace(whole, shorter)
        found[f"mutant_{position}.py"] = f"line {node.lineno}: {whole}", "".join(lines)
    return found


def probe_program():
    """The probes that are one expression over tensors, as a strict program, and `{line: (code, verdict)}`.

    The line after a legal probe assigns it to the type of the device that CUDA PyTorch gave.
    """
    types = {"cpu": "Cpu", "cuda:0": "Cuda", "cuda:1": "Cuda[Literal[1]]"}
    places = {"c": ("cpu", "CPU"), "g": ("cuda:0", "D0"), "h": ("cuda:1", "D1")}
    declared = {}
    for prefix, (device, constant) in places.items():
        declared[constant] = f"Device[{types[device]}]"
        declared |= {prefix + suffix: f"Tensor[{types[device]}]" for suffix in ("", *"v1eiInm")}
        declared |= {prefix + suffix: f"Scalar[{types[device]}]" for suffix in ("0", "i0", "m0")}
    lines = [
        "from typing import Literal",
        "import typeddev.strict as torch",
        "import typeddev.strict.nn.functional as F",
        "from typeddev.strict import Cpu, Cuda, Device, Scalar, Tensor",
    ]
    parameters = ", ".join(f"{name}: {annotation}" for name, annotation in declared.items())
    probes = {}
    with open(ROOT / "conformance/probes.tsv", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    lines.append(f"def probes({parameters}) -> None:")
    for _, code, verdict, *_ in rows:
        (first, *more) = ast.parse(code).body
        names = {node.id for node in ast.walk(first) if isinstance(node, ast.Name)}
        if not more and isinstance(first, ast.Expr) and names <= {*declared, "torch", "F"}:
            lines.append(f"    {code}")
            probes[len(lines)] = code, verdict
            if verdict in types:
                lines.append(f"    result_{len(lines)}: Tensor[{types[verdict]}] = {code}")
    return "\n".join(lines) + "\n", probes
