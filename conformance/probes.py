"""Run the probes on CUDA PyTorch: conformance/oracle/python -m conformance.probes

A probe is one line of Python over the names in prelude.py. Its verdict is the device of its value, `ok` if that is
no tensor, or the exception that it raises.
"""

import ast
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

HERE = Path(__file__).parent
PRELUDE = HERE / "prelude.py"
# Their verdicts depend on what a kernel computes, so on the oracle they hold only under --values.
NEED_VALUES = ("getitem-012", "setitem-027", "setitem-030", "setitem-033")


class Probe(NamedTuple):
    id: str
    code: str
    verdict: str


def read_probes() -> list[Probe]:
    return [Probe(*row.split("\t")[:3]) for row in (HERE / "probes.tsv").read_text().splitlines()[1:]]


def compiled(prelude: str, line: str) -> Callable[[], Any]:
    """Run the prelude, and give a function that runs the line and returns the value of its last expression."""
    names: dict[str, Any] = {}
    exec(prelude, names)
    *statements, last = ast.parse(line).body
    assert isinstance(last, ast.Expr)
    body = compile(ast.Module(statements, []), "<probe>", "exec")
    value = compile(ast.Expression(last.value), "<probe>", "eval")

    def run() -> Any:
        exec(body, names)
        return eval(value, names)

    return run


def prepared(probe: Probe, gpus: int = 2) -> Callable[[], Any]:
    """With one GPU, the prelude takes it for both."""
    return compiled(PRELUDE.read_text().replace("cuda:1", f"cuda:{min(gpus, 2) - 1}"), probe.code)


def outcome(probe: Probe, gpus: int = 2) -> str:
    run = prepared(probe, gpus)
    try:
        value = run()
    except Exception as error:
        return type(error).__name__
    return str(value.device) if isinstance(value, torch.Tensor) else "ok"


def main(ids: list[str]) -> int:
    warnings.simplefilter("ignore")
    probes = [probe for probe in read_probes() if (probe.id in ids if ids else probe.id not in NEED_VALUES)]
    if unknown := set(ids) - {probe.id for probe in probes}:
        raise SystemExit(f"No such probe in probes.tsv: {', '.join(sorted(unknown))}")
    differing = [(probe, actual) for probe in probes if (actual := outcome(probe)) != probe.verdict]
    for probe, actual in differing:
        print(f"{probe.id}: {probe.code}: expected {probe.verdict}, got {actual}")
    print(f"{len(probes) - len(differing)} of {len(probes)} probes agree")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
