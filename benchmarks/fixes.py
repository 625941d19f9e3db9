"""Run real libraries' own tests on the CPU, before and after `typeddev check --fix`, and compare each test's result.

    python benchmarks/fixes.py [NAME ...]             the safe fixes
    python benchmarks/fixes.py --unsafe [NAME ...]    all fixes
    python benchmarks/fixes.py --strip [NAME ...]     first delete the factories' `device=`, to have many more findings

The findings of `device-assumes-cpu` are fixed too. A change counts as exercised if the tests ran its statement.
"""

from __future__ import annotations

import argparse
import ast
import difflib
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import mutants
from gpu_user import Suite, fetch, pip

HERE = Path(__file__).resolve().parent
SEEDING = """\
import random, numpy, torch

def pytest_runtest_setup():
    random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
"""


def strip(package: Path) -> None:
    for file in package.rglob("*.py"):
        while found := mutants.sites(source := file.read_bytes()):
            file.write_bytes(mutants.without(source, found[0][1]).encode())


def results(folder: Path, environment: dict[str, str], suite: Suite, *launcher: str) -> dict[str, str]:
    """Each test's result, by its name."""
    options = ["-q", "--tb=no", "-W", "ignore", "-o", "addopts=", "-p", "seeding", "--junitxml=results.xml"]
    command = [sys.executable, *launcher, "-m", "pytest", *options, *suite["tests"].split()]
    (written := folder / "results.xml").unlink(missing_ok=True)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not written.exists():
        raise SystemExit(f"The tests of {suite['pin']} did not run:\n{done.stdout[-2000:]}{done.stderr}")
    cases = ElementTree.parse(written).iter("testcase")
    return {f"{case.get('classname')}.{case.get('name')}": case[0].tag if len(case) else "passed" for case in cases}


def changed_statements(old: bytes, new: bytes) -> list[range]:
    """The lines of each innermost statement that was edited."""
    edits = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines(), autojunk=False).get_opcodes()
    lines = [line + 1 for tag, _, _, start, end in edits if tag != "equal" for line in range(start, end)]
    statements = [node for node in ast.walk(ast.parse(new)) if isinstance(node, ast.stmt)]
    extents = [range(node.lineno, (node.end_lineno or 0) + 1) for node in statements]
    return list({min((extent for extent in extents if line in extent), key=len) for line in lines})


def compare(name: str, suite: Suite, folder: Path, args: argparse.Namespace) -> bool:
    original, environment = fetch(suite)
    for unwanted in original.glob(suite["without"]) if "without" in suite else ():
        unwanted.unlink()
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns(".needs"))
    environment["PYTHONPATH"] = environment["PYTHONPATH"].replace(str(original), str(folder), 2)
    pip("install", "--target", str(folder), "coverage")
    (folder / "seeding.py").write_text(SEEDING, encoding="utf-8")
    if args.strip:
        strip(folder / name)
    old = {file: file.read_bytes() for file in (folder / name).rglob("*.py")}
    before = results(folder, environment, suite)
    if "passed" not in before.values():
        raise SystemExit(f"No test of {suite['pin']} passes, so there is nothing to compare")

    command = [sys.executable, "-m", "typeddev", "check", "--fix", "--no-cache", "--jobs=1", "--format=json", name]
    command += ["--select=device-assumes-cpu"]
    fixing = subprocess.run(command + ["--unsafe-fixes"] * args.unsafe, cwd=folder, stdout=subprocess.PIPE)
    report = json.loads(fixing.stdout)
    changes = {file: changed_statements(text, new) for file, text in old.items() if (new := file.read_bytes()) != text}
    watch = f"--include={','.join(map(str, changes)) or name}"
    after = results(folder, environment, suite, "-m", "coverage", "run", "--rcfile=/dev/null", watch)
    export = [sys.executable, "-m", "coverage", "json", "--rcfile=/dev/null", "--quiet", "-o", "-"]
    exported = subprocess.run(export, cwd=folder, env=environment, stdout=subprocess.PIPE)
    covered = {} if exported.returncode else json.loads(exported.stdout)  # it fails if no watched file ran
    ran = {folder / path: set(each["executed_lines"]) for path, each in covered.get("files", {}).items()}
    exercised = [not ran.get(file, set()).isdisjoint(lines) for file, edited in changes.items() for lines in edited]

    differing = sorted(test for test in before.keys() | after.keys() if before.get(test) != after.get(test))
    fixed, passing = report["summary"]["fixed"], list(before.values()).count("passed")
    print(f"{suite['pin']}: {fixed} fixed and {len(report['findings'])} left;", end=" ")
    print(f"{sum(exercised)} of {len(exercised)} changes exercised;", end=" ")
    print(f"{len(differing)} of {len(before)} results differ ({passing} passed before)", flush=True)
    for test in differing:
        print(f"  {test}: {before.get(test)} -> {after.get(test)}")
    return not differing


def main() -> int:
    suites = tomllib.loads((HERE / "fixes.toml").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(suites)} (default: all)")
    parser.add_argument("--unsafe", action="store_true")
    parser.add_argument("--strip", action="store_true")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in suites]:
        parser.error(f"fixes.toml has no suite named {unknown[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        same = [compare(name, suites[name], Path(scratch, name).resolve(), args) for name in args.names or suites]
    return int(not all(same))


if __name__ == "__main__":
    sys.exit(main())
