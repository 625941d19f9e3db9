"""Run libraries' own CPU-only tests under `pytest --as-gpu-user`, beside the same tests on the CPU.

    python benchmarks/gpu_user.py [NAME ...]              the findings, and the CPU time as a ratio
    python benchmarks/gpu_user.py --confirm [NAME ...]    run the programs of gpu_user.toml on the oracle

A finding counts as real if gpu_user.toml has a program for its cause that passes on the CPU and fails on the oracle.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from corpus import HOME, install

HERE = Path(__file__).resolve().parent
ORACLE = HERE.parent / "conformance/oracle/python"
NEEDS = HERE / "gpu_user.txt"
Suite = dict[str, Any]


def pip(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", *words, "--quiet", "--no-deps"], check=True)


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Give an empty folder that takes the place of `folder` once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (unfinished := Path(scratch, "unfinished")).mkdir()
        yield unfinished
        unfinished.rename(folder)


def unpack(suite: Suite) -> Path:
    """Unpack a suite's source distribution, with its `needs` in the folder `.needs`."""
    name, _, version = suite["pin"].partition("==")
    folder = HOME / "suites" / f"{name}-{version}"
    if not folder.is_dir():
        with filling(folder) as top, tempfile.TemporaryDirectory() as scratch:
            pip("download", "--no-binary", name, "--dest", scratch, suite["pin"])
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(f"{scratch}/unpacked", filter="data")
            shutil.copytree(next(Path(scratch, "unpacked").iterdir()), top, dirs_exist_ok=True)
            if suite.get("needs"):
                pip("install", "--target", str(top / ".needs"), *suite["needs"])
    return folder


def check_out(suite: Suite) -> Path:
    """Check out a suite's commit or tag from GitHub, or only its `paths`."""
    repository, _, revision = suite["commit"].partition("@")
    folder = HOME / "suites" / f"{repository.replace('/', '+')}@{revision}"
    if not folder.is_dir():
        with filling(folder) as top, tempfile.TemporaryDirectory() as store:
            git = ["git", f"--git-dir={store}", f"--work-tree={top}"]
            for words in (
                ["init", "--quiet"],
                ["fetch", "--quiet", "--depth=1", f"https://github.com/{repository}", revision],
                ["checkout", "--quiet", "FETCH_HEAD", "--", *suite.get("paths", ["."])],
            ):
                subprocess.run([*git, *words], cwd=top, check=True)
    return folder


def shared_needs() -> Path:
    """Install gpu_user.txt, once for each version of that file."""
    folder = HOME / "suites" / f"needs-{zlib.crc32(NEEDS.read_bytes()):08x}"
    if not folder.is_dir():
        with filling(folder) as top:
            pip("install", "--no-compile", "--target", str(top), "--requirement", str(NEEDS))
    return folder


def fetch(suite: Suite) -> tuple[Path, dict[str, str]]:
    """Return the folder of a suite, and an environment in which its tests run."""
    if "commit" in suite:
        folder = check_out(suite)
        needs = [*map(install, suite.get("needs", ())), shared_needs()]
    else:
        folder = unpack(suite)
        needs = [folder / ".needs"]
    path = os.pathsep.join(map(str, (folder, folder / "src", *needs, HERE.parent)))
    settings = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    return folder, {**os.environ, **settings, "PYTHONHASHSEED": "0"}


def run_tests(suite: Suite, *options: str, launcher: Sequence[str] = ()) -> tuple[float, list[str]]:
    """Return the CPU seconds that a suite takes, and the lines that it prints."""
    folder, environment = fetch(suite)
    command = [sys.executable, "-P", *launcher, str(HERE / "run_suite.py"), json.dumps(suite)]
    command += ["-q", "--tb=no", "-W", "ignore", "-o", "addopts=", "-p", "no:cacheprovider", f"--rootdir={folder}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*command, *shlex.split(suite["tests"]), *options], cwd=folder, env=environment, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1) or not done.stdout:
        raise SystemExit(f"The tests in {folder} did not run:\n{done.stdout[-2000:]}{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout.splitlines()


def run_as_user(suite: Suite, package: str, *options: str) -> tuple[float, list[str], list[dict[str, Any]]]:
    """Return the CPU seconds that a suite takes as a GPU user, the lines from its report on, and its findings."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        output = "--gpu-user-format=json", f"--gpu-user-output={report}"
        seconds, lines = run_tests(suite, f"--as-gpu-user={package}", *output, *options)
        findings = json.loads(report.read_text(encoding="utf-8"))["findings"]
    return seconds, list(itertools.dropwhile(lambda line: " as a GPU user =" not in line, lines)), findings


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
        as_user, user_lines, findings = run_as_user(suite, name, *verbosity)
        print(f"{name}: {as_user:.1f} s against {on_cpu:.1f} s, {as_user / on_cpu:.2f} times")
        print(f"  on the CPU:    {cpu_lines[-1]}\n  as a GPU user: {user_lines[-1]}")
        for line in user_lines:
            if verbose or line.startswith("Unsure of") or " on the GPU, with " in line or " the scenarios" in line:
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
        if "confirm" in suite:
            folder, environment = fetch(suite)
            command = [str(ORACLE), "--values", str(HERE / "confirm_findings.py"), json.dumps(suite)]
            failures += subprocess.run(command, cwd=folder, env=environment).returncode
    return int(bool(failures))


def main() -> int:
    suites = tomllib.loads((HERE / "gpu_user.toml").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(suites)} (default: all but the tuned)")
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
