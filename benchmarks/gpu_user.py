"""Run libraries' own CPU-only tests under `pytest --as-gpu-user`, beside the same tests on the CPU.

    python benchmarks/gpu_user.py [NAME ...]              the findings, and the CPU time as a ratio
    python benchmarks/gpu_user.py --confirm [NAME ...]    run the programs of gpu_user.toml on the oracle

A finding counts as real if gpu_user.toml has a program for it that passes on the CPU and fails on the oracle's GPU.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from corpus import HOME

HERE = Path(__file__).resolve().parent
ORACLE = HERE.parent / "conformance/oracle/python"
Suite = dict[str, Any]


def pip(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", *words, "--quiet", "--no-deps"], check=True)


def fetch(suite: Suite) -> tuple[Path, dict[str, str]]:
    """The unpacked source distribution, and an environment in which its tests run."""
    name, _, version = suite["pin"].partition("==")
    folder = HOME / "suites" / f"{name}-{version}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            pip("download", "--no-binary", name, "--dest", scratch, suite["pin"])
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(f"{scratch}/unpacked", filter="data")
            top = next(Path(scratch, "unpacked").iterdir())
            if suite.get("needs"):
                pip("install", "--target", str(top / ".needs"), *suite["needs"])
            top.rename(folder)
    path = os.pathsep.join(str(folder / part) for part in ("", "src", ".needs"))
    settings = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    return folder, {**os.environ, **settings}


def run_tests(suite: Suite, *options: str) -> tuple[float, list[str]]:
    """The CPU seconds, and the lines printed."""
    folder, environment = fetch(suite)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-W", "ignore", "-o", "addopts="]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*command, *suite["tests"].split(), *options], cwd=folder, env=environment, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1):
        raise SystemExit(f"The tests of {suite['pin']} did not run:\n{done.stdout[-2000:]}{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout.splitlines()


def cause(finding: dict[str, Any]) -> str:
    """Where the tensor was made, or for a finding without such a place, where the call fails."""
    first = finding["notes"][0]
    place = first["place"] if first["place"] and not first["message"].startswith("It also") else finding
    return f"{place['path']}:{place['line']}"


def measure(suites: dict[str, Suite], *, verbose: bool) -> None:
    real = found = 0
    cpu_total = user_total = 0.0
    verbosity = ["-vv"] if verbose else []
    for name, suite in suites.items():
        run_tests(suite, "--collect-only", f"--as-gpu-user={name}")  # so that neither run pays for compiling
        on_cpu, cpu_lines = run_tests(suite, *verbosity)
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            options = "--gpu-user-format=json", f"--gpu-user-output={report}"
            as_user, user_lines = run_tests(suite, f"--as-gpu-user={name}", *options, *verbosity)
            findings = json.loads(report.read_text(encoding="utf-8"))["findings"]
        print(f"{suite['pin']}: {as_user:.1f} s against {on_cpu:.1f} s, {as_user / on_cpu:.2f} times")
        print(f"  on the CPU:    {cpu_lines[-1]}\n  as a GPU user: {user_lines[-1]}")
        for line in itertools.dropwhile(lambda line: " as a GPU user =" not in line, user_lines):
            if verbose or line.startswith("Unsure of") or " on the GPU, with " in line:
                print(f"  {line}")
        for finding in findings:
            is_real = cause(finding) in suite.get("confirm", {})
            real += is_real
            print(f"  {'real' if is_real else 'unconfirmed'} {cause(finding)} -> {finding['path']}:{finding['line']}")
        found, cpu_total, user_total = found + len(findings), cpu_total + on_cpu, user_total + as_user
        sys.stdout.flush()
    print(f"{real} of {found} findings are confirmed, at {user_total / cpu_total:.2f} times the suites' time")


def confirm(suites: dict[str, Suite]) -> int:
    failures = 0
    for suite in suites.values():
        if programs := suite.get("confirm"):
            folder, environment = fetch(suite)
            with tempfile.NamedTemporaryFile("w", suffix=".toml", encoding="utf-8") as file:
                for place, entry in programs.items():
                    file.write(f"{json.dumps(entry.get('fails', place))} = {json.dumps(entry['program'])}\n")
                file.flush()
                command = [str(ORACLE), "--values", str(HERE / "reproduce.py"), file.name]
                failures += subprocess.run(command, cwd=folder, env=environment).returncode
    return int(bool(failures))


def main() -> int:
    suites = tomllib.loads((HERE / "gpu_user.toml").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(suites)} (default: all but nflows)")
    parser.add_argument("--confirm", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each report, with its unsure cases")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in suites]:
        parser.error(f"gpu_user.toml has no suite named {unknown[0]}")
    chosen = {name: suites[name] for name in args.names or suites if args.names or not suites[name].get("tuned")}
    if args.confirm:
        return confirm(chosen)
    measure(chosen, verbose=args.verbose)
    return 0


if __name__ == "__main__":
    sys.exit(main())
