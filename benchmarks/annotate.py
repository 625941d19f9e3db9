"""Run `typeddev annotate` on copies of real libraries, and measure whether it did harm, how far it got, and its speed.

python benchmarks/annotate.py LIBRARIES.tsv [NAME ...] [--tests N] [--seconds S]

Each row of the table has a library's `name`, the `pythonpath` that holds its `package`, and the folder of its `tests`.
Its dependencies must be installed. The tests are an evenly spread subset, of which as many run as fit in the time.
"""

from __future__ import annotations

import argparse
import ast
import csv
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# A pytest plugin. It records each test's outcome, and the functions of the package that were given a tensor.
PLUGIN = """\
import json, os, random, sys, time, numpy, pytest, torch
asked = json.loads(os.environ["ASKED"])
outcomes, given, calls, deadline = {}, set(), {}, []
def watch(frame, event, argument):
    code = frame.f_code
    if code.co_filename.startswith(asked["package"]) and calls.setdefault(code, 0) < 20:
        calls[code] += 1
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if any(isinstance(frame.f_locals.get(name), torch.Tensor) for name in names if name != "self"):
            given.add((code.co_filename, code.co_qualname))
def pytest_collection_modifyitems(items):
    spread = items[:: max(len(items) // asked["tests"], 1)]
    random.Random(0).shuffle(spread)
    items[:] = spread[: asked["tests"]] if asked["only"] is None else spread[: asked["only"]]
    deadline.append(time.process_time() + asked["seconds"] * (1 if asked["only"] is None else 3))
@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
    sys.settrace(watch if asked["only"] is None else None)
    try:
        return (yield)
    finally:
        sys.settrace(None)
        item.session.shouldstop = time.process_time() > deadline[0] and "out of time"
def pytest_runtest_logreport(report):
    outcomes.setdefault(str(len(outcomes) - (report.when != "setup")), []).append(report.outcome)
def pytest_unconfigure():
    with open(asked["output"], "w") as file:
        json.dump([outcomes, sorted(given), asked["module"] in sys.modules], file)
"""
Name = tuple[str, str]  # a file, and a function's qualified name


class Copy:
    def __init__(self, row: dict[str, str], scratch: Path) -> None:
        top = Path(os.path.commonpath([row["pythonpath"], row["tests"]]))
        self.root = shutil.copytree(top, scratch / top.name, ignore=shutil.ignore_patterns(".git", "__pycache__"))
        self.path, self.tests = (self.root / Path(row[key]).relative_to(top) for key in ("pythonpath", "tests"))
        self.module, self.scratch = row["package"], scratch
        self.package = self.path.joinpath(*self.module.split("."))
        (scratch / "recording.py").write_text(PLUGIN, encoding="utf-8")

    def python(self, *words: str, **variables: str) -> tuple[str, float]:
        """Return a command's output and its CPU time."""
        folders = [str(self.path), str(self.root), str(self.scratch), os.environ.get("PYTHONPATH", "")]
        variables["PYTHONPATH"] = os.pathsep.join(folders)
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(
            [sys.executable, *words], cwd=self.root, env=os.environ | variables, capture_output=True, text=True
        )
        return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start

    def test(self, tests: int, seconds: float, only: int | None = None) -> tuple[dict[str, list[str]], set[Name], bool]:
        """Return the outcomes, the functions that got a tensor, and whether the package was imported."""
        output = self.scratch / f"{only}.json"
        asked = {"tests": tests, "seconds": seconds, "only": only, "output": str(output)}
        asked |= {"package": str(self.package), "module": self.module}
        options = ("-p", "recording", "-o", "addopts=", "--continue-on-collection-errors", "--assert=plain", "--tb=no")
        self.python("-m", "pytest", *options, str(self.tests), ASKED=json.dumps(asked))
        outcomes, given, is_imported = json.loads(output.read_text("utf-8")) if output.exists() else ({}, [], False)
        return outcomes, {(file, name) for file, name in given}, is_imported

    def check(self) -> tuple[Counter[tuple[str, str]], float]:
        """Count the findings by file and code, and time a cold check."""
        options = ("-j1", "--no-cache", "--format=json", "--select=device-assumes-cpu,device-unproved")
        output, seconds = self.python("-m", "typeddev", "check", *options, str(self.package))
        return Counter((each["path"], each["code"]) for each in json.loads(output)["findings"]), seconds

    def takers(self, given: set[Name]) -> dict[Name, bool]:
        """Tell for each public function that takes a tensor whether it names a device. This does not ask the command.

        A function takes one if an annotation says so, if it got one in the tests, or if it is a `forward`.
        Constructors are left out, since a module is moved after it is built.
        """
        found = {}
        for file in (each for each in self.package.rglob("*.py") if "test" not in str(each.relative_to(self.package))):
            for name, function in _functions(ast.parse(file.read_bytes())):
                parameters = [each for each in ast.iter_child_nodes(function.args) if isinstance(each, ast.arg)]
                written = " ".join(ast.unparse(each.annotation) for each in parameters if each.annotation)
                is_forward = function.name == "forward" and len(parameters) > 1
                is_public = not function.name.startswith("_") or function.name == "__call__"
                if is_public and (re.search(r"Tensor\b", written) or (str(file), name) in given or is_forward):
                    result = ast.unparse(function.returns) if function.returns else ""
                    found[str(file), name] = re.search(r"\b(Dev|Cpu|Cuda)\]", f"{written} {result}") is not None
        return found


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        else:
            yield from _functions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)


def measure(name: str, copy: Copy, tests: int, seconds: float) -> bool:
    outcomes, given, _ = copy.test(tests, seconds)
    (before, check_time), takers = copy.check(), copy.takers(given)
    _, annotate_time = copy.python("-m", "typeddev", "annotate", "--no-mypy", str(copy.package))
    (after, _), annotated = copy.check(), copy.takers(given)
    again, _, is_imported = copy.test(tests, seconds, len(outcomes))
    gaps = sum(after.pop(key) for key in list(after) if key[1] == "device-unproved")
    in_files = [Counter(path for path, _ in each.elements()) for each in (before, after)]
    lost, signed = (in_files[0] - in_files[1]).total(), sum(annotated[each] for each in takers)
    passed = sum(each == ["passed"] * 3 for each in outcomes.values())
    print(
        f"{name}: imports {is_imported}; same outcomes {again == outcomes} ({passed} of {len(outcomes)} tests pass); "
        f"findings {before.total()} to {after.total()}, {lost} lost; signatures {signed} of {len(takers)}; "
        f"{gaps} gaps; {annotate_time:.1f} s, {annotate_time / check_time:.1f} times a check",
        *(f"  Without a signature: {each[1]}" for each in takers if not annotated[each]),
        sep="\n",
        flush=True,
    )
    is_harmless = is_imported and again == outcomes and not lost
    return is_harmless and signed >= 0.9 * len(takers) and annotate_time <= 5 * check_time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("names", nargs="*", help="only these libraries")
    parser.add_argument("--tests", type=int, default=60, help="the most tests of each library")
    parser.add_argument("--seconds", type=float, default=20, help="start no test after this much CPU time")
    args = parser.parse_args()
    passed = True
    for row in csv.DictReader(args.table.read_text("utf-8").splitlines(), delimiter="\t"):
        if row["name"] in args.names or not args.names:
            with tempfile.TemporaryDirectory() as scratch:
                passed &= measure(row["name"], Copy(row, Path(scratch).resolve()), args.tests, args.seconds)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
